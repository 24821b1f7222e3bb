/* Traced handlers at a high rate, on the thread's stack and on an alternate one, also in new threads. */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#define THREADS 6
#define TURNS 8000

static long handled;

LEAF(in_handler)
LEAF(leaf)
LEAF(at_the_end)

TRACED void handler(int number)
{
    (void)number;
    in_handler();
    __atomic_fetch_add(&handled, 1, __ATOMIC_RELAXED);
}

TRACED void branch(void)
{
    leaf();
    leaf();
}

UNTRACED static void set_blocked(int how)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(how, &alarm, NULL);
}

UNTRACED static void *work(void *use_alternate)
{
    char stack[65536];
    if (use_alternate)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    set_blocked(SIG_UNBLOCK);
    for (int i = 0; i < TURNS; i++)
        branch();
    set_blocked(SIG_BLOCK);
    at_the_end();
    return NULL;
}

int main(void)
{
    set_blocked(SIG_BLOCK);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 15}, {0, 15}}, NULL);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, i % 2 ? threads : NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    EXPECT_CALLS(handler, handled);
    EXPECT_CALLS(in_handler, handled);
    EXPECT_CALLS(leaf, 2 * THREADS * TURNS);
    EXPECT_DEPTH(branch, 0);
    EXPECT_DEPTH(leaf, 1);
    EXPECT_DEPTH(at_the_end, 0);
    return 0;
}
