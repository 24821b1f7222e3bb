/* counts TURNS: threads, a signal handler, a vfork child and a fork child fire events. Prints how many. */
#include "program.h"

#include "probe_events.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 3

static long turns;
static atomic_long handled;

static void handler(int number)
{
    trace_mark(alarm, "signal %d text %s", number, "from a handler");
    handled++;
}

static void *fire(void *unused)
{
    for (int turn = 0; turn < turns; turn++)
        trace_host_number(turn);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    turns = strtol(argv[1], NULL, 10);
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) {
        trace_host_number(0); // NOLINT(clang-analyzer-unix.Vfork)
        _exit(0);
    }
    if (fork() == 0)
        exit(fire(NULL) != NULL);
    while (wait(NULL) > 0)
        continue;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, fire, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    while (!handled)
        pause();
    signal(SIGALRM, SIG_IGN);
    printf("%ld %ld\n", (THREADS + 1) * turns + 1, (long)handled);
    return 0;
}
