/* Each new thread's timer is set to go off at about its first traced call, while the runtime starts it. */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define THREADS 1500

static long handled;

LEAF(first)
LEAF(second)

TRACED void handler(int number)
{
    (void)number;
    handled++;
}

UNTRACED static void *work(void *delay)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM};
    event._sigev_un._tid = gettid();
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, (long)delay}}, NULL);
    first();
    timer_delete(timer);
    second();
    return NULL;
}

int main(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler}, NULL);
    for (long i = 0; i < THREADS; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, (void *)(1 + i * 8));
        pthread_join(thread, NULL);
    }
    EXPECT_CALLS(handler, handled);
    EXPECT_CALLS(first, THREADS);
    EXPECT_DEPTH(first, 0);
    EXPECT_DEPTH(second, 0);
    return 0;
}
