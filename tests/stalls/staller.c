/*
 * staller spin CPU, or staller stop TID: takes 5 ms from a sampler, 30 times. For each it prints the
 * microseconds that it held the CPU or kept the process stopped, and when that began, in the nanoseconds of
 * CLOCK_MONOTONIC.
 */
#include "program.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define STALL_NS 5000000

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* A sampler that waits for a CPU stops only when it gets one, and not at all if SIGCONT comes first. */
static void stop(int tid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/stat", tid);
    CHECK(kill(tid, SIGSTOP) == 0);
    for (char state = 0; state != 'T';) {
        usleep(50);
        FILE *file = fopen(path, "r");
        CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
        fclose(file);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    int target = (int)strtol(argv[2], NULL, 10);
    int stops = strcmp(argv[1], "stop") == 0;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(stops ? 0 : target, &cpus);
    CHECK(stops || sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    /* Where it is allowed, so that nothing cuts the stall short or draws it out. */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
    for (int round = 0; round < 30; round++) {
        usleep(20000);
        if (stops)
            stop(target);
        long start = now();
        if (stops)
            usleep(STALL_NS / 1000);
        while (now() < start + STALL_NS)
            continue;
        long end = now();
        CHECK(!stops || kill(target, SIGCONT) == 0);
        printf("%ld %ld\n", (end - start) / 1000, start);
    }
    return 0;
}
