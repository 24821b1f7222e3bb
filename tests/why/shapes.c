/* Slow calls of three shapes, of which the argument chooses one: recursion, a coroutine, and long work. */
#include "program.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static volatile long steps;
static ucontext_t own;
static ucontext_t other;

TRACED void walk(int depth)
{
    for (int i = 0; depth && i < 2; i++)
        walk(depth - 1);
    steps++;
}

TRACED void nap(void)
{
    usleep(10000);
    steps++;
}

TRACED void run_other(void)
{
    for (;;) {
        nap();
        swapcontext(&other, &own);
    }
}

static long cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

TRACED void rebuild(void)
{
    for (long end = cpu_ns() + 20000000; cpu_ns() < end;)
        for (int i = 0; i < 10000; i++)
            steps++;
}

TRACED void serve(const char *shape, int is_slow)
{
    if (strcmp(shape, "recursion") == 0)
        walk(is_slow ? 13 : 1);
    else if (is_slow && strcmp(shape, "coroutine") == 0)
        swapcontext(&own, &other);
    else if (is_slow)
        rebuild();
    steps++;
}

int main(int argc, char **argv)
{
    static char stack[1 << 18];
    getcontext(&other);
    other.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&other, run_other, 0);
    for (int i = 0; i < 200; i++)
        serve(argv[argc - 1], i % 50 == 7);
}
