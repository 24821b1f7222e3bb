/*
 * stress [PID]: 64 threads call under a stream of signals, while KILLS children are forked and killed at
 * random moments. It goes on while process PID lives. Prints how many calls the threads and handlers made.
 */
#include "program.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 64
#ifndef KILLS
#define KILLS 1000
#endif
#define VICTIM_CALLS 2000

static volatile bool stop;
static long calls;

TRACED long leaf(long value)
{
    WORK();
    return value + 1;
}

TRACED long branch(long value)
{
    return leaf(leaf(value));
}

TRACED long in_victim(long value)
{
    WORK();
    return value + 1;
}

TRACED void handler(int number)
{
    __atomic_fetch_add(&calls, leaf(number) - number + 1, __ATOMIC_RELAXED);
}

UNTRACED static void mask_alarm(int how)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(how, &alarm, NULL);
}

UNTRACED static void *work(void *unused)
{
    mask_alarm(SIG_UNBLOCK);
    long turns = 0;
    long value = 0;
    for (; !stop; usleep(20000))
        for (int i = 0; i < 100; i++, turns++)
            value = branch(value);
    mask_alarm(SIG_BLOCK);
    CHECK(value == 2 * turns);
    __atomic_fetch_add(&calls, 3 * turns, __ATOMIC_RELAXED);
    return unused;
}

/* Returns how many calls the victims are known to have finished. */
UNTRACED static long kill_children(void)
{
    volatile long *finished =
        mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    srandom(1);
    for (int i = 0; i < KILLS; i++) {
        long before = *finished;
        pid_t pid = fork();
        for (int turn = 0; pid == 0 && turn <= VICTIM_CALLS; turn++) {
            *finished = in_victim(*finished);
            /* Most are killed in the middle of their calls. The rest must not flood the trace. */
            if (turn == VICTIM_CALLS)
                pause();
        }
        CHECK(pid > 0);
        for (long wanted = before + 1 + random() % (VICTIM_CALLS / 2); *finished < wanted;)
            sched_yield();
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
    return *finished;
}

UNTRACED int main(int argc, char **argv)
{
    mask_alarm(SIG_BLOCK);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    long victim_calls = kill_children();
    while (argc > 1 && kill((pid_t)strtol(argv[1], NULL, 10), 0) == 0)
        usleep(10000);
    stop = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%ld %ld\n", calls, victim_calls);
    return 0;
}
