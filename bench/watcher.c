/*
 * watcher CPU calls a function in a loop until SIGTERM, then prints the longest gap between two calls in
 * microseconds, and how often it had to sleep. It is linked with 10,000 more functions, and says "ready" once
 * it watches.
 */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

int function_5000(void);

static volatile sig_atomic_t stopped;

static void stop(int number)
{
    stopped = number;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static long sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

int main(int argc, char **argv)
{
    /* Its control thread keeps the CPUs that it started with. */
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(argc > 1 ? strtol(argv[1], NULL, 10) : 0, &own);
    sched_setaffinity(0, sizeof own, &own);
    signal(SIGTERM, stop);
    puts("ready");
    fflush(stdout);
    long before = sleeps();
    double longest = 0;
    for (double last = now(); !stopped;) {
        function_5000();
        double time = now();
        longest = time - last > longest ? time - last : longest;
        last = time;
    }
    printf("%.0f %ld\n", longest, sleeps() - before);
    return 0;
}
