/*
 * A garbage collector stops a thread with a signal, and scans from the handler's stack pointer to the top of
 * the thread's stack. So the handler must find itself on that stack, whatever hook it interrupts.
 */
#include "program.h"

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/time.h>

#define SIGNALS 500

static char *stack;
static size_t stack_bytes;
static volatile int signals;

LEAF(leaf)

UNTRACED void scan(int number)
{
    if ((uintptr_t)&number - (uintptr_t)stack >= stack_bytes)
        abort();
    signals++;
}

UNTRACED void *mutate(void *alarm)
{
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&stack, &stack_bytes);
    pthread_sigmask(SIG_UNBLOCK, alarm, NULL);
    for (signals = 0; signals < SIGNALS;)
        leaf();
    pthread_sigmask(SIG_BLOCK, alarm, NULL);
    return NULL;
}

UNTRACED int main(void)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    signal(SIGALRM, scan);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    /* Hooks stay on the larger stack, and leave the smaller. */
    for (size_t size = 32768; size <= 1 << 20; size *= 32) {
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, size);
        CHECK(pthread_create(&thread, &attributes, mutate, &alarm) == 0);
        pthread_join(thread, NULL);
    }
    return 0;
}
