/*
 * Fires an event from frames of many shapes. Each time it prints what glibc's backtrace() finds, as addresses
 * from the program's start, for the trace's stacks to be compared with. Run it untraced for that: backtrace()
 * sees stubs.
 */
#include "program.h"

#define TRACE_SYSTEM test
#include <ftrail.h>

#include <alloca.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

// clang-format off
TRACE_EVENT(here, TP_PROTO(int shape), TP_ARGS(shape), TP_STRUCT__entry(__field(int, shape)),
    TP_fast_assign(__entry->shape = shape;), TP_printk("%d", __entry->shape));
// clang-format on

extern const char __executable_start[];
extern const char etext[];

TRACED void probe(int shape)
{
    void *frames[64];
    int count = backtrace(frames, 64);
    for (int i = 0; i < count; i++)
        if ((char *)frames[i] > __executable_start && (char *)frames[i] < etext)
            printf("%#tx\n", (char *)frames[i] - __executable_start - 1);
    if (shape % 2)
        trace_mark(marked, "shape %d", shape);
    else
        trace_here(shape);
}

TRACED void realigned(size_t size)
{
    _Alignas(64) volatile char fixed[64] = {0};
    memset(alloca(size), fixed[0], size);
    probe(fixed[1] + 2);
    WORK();
}

TRACED void with_a_large_frame(void)
{
    volatile char large[100000];
    large[0] = 1;
    realigned(large[0] + 100U);
    WORK();
}

TRACED int compare(const void *a, const void *b)
{
    probe(3);
    return *(const int *)a - *(const int *)b;
}

TRACED void handler(int number)
{
    probe(number); // NOLINT(bugprone-signal-handler): it was raised
    WORK();
}

TRACED void *on_a_thread(void *unused)
{
    static char signal_stack[1 << 16];
    with_a_large_frame();
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    raise(SIGUSR1);
    return unused;
}

TRACED void coroutine(void)
{
    probe(4);
    WORK();
}

TRACED void makes_a_tail_call(void)
{
    probe(5);
}

int main(void)
{
    with_a_large_frame();
    makes_a_tail_call();
    qsort((int[]){2, 1}, 2, sizeof(int), compare);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, on_a_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);

    static char stack[1 << 16];
    ucontext_t outer;
    ucontext_t inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, coroutine, 0);
    return swapcontext(&outer, &inner);
}
