/* A sampling profiler unwinds from wherever its signal lands, which is mostly inside a hook. */
#include "program.h"

#include <execinfo.h>
#include <signal.h>
#include <sys/time.h>

#define SAMPLES 3000

static void *above_main;
static volatile int samples;
static volatile int cut_stacks;

LEAF(leaf)

TRACED void tail_caller(void)
{
    leaf();
}

UNTRACED static void sample(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    if (samples == SAMPLES)
        return;
    void *addresses[64];
    int count = backtrace(addresses, 64);
    cut_stacks += addresses[count - 1] != above_main;
    samples++;
}

int main(void)
{
    void *addresses[64];
    above_main = addresses[backtrace(addresses, 64) - 1];
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = sample, .sa_flags = SA_SIGINFO}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 40}, {0, 40}}, NULL);
    long calls = 0;
    for (; samples < SAMPLES && calls < 150000; calls++)
        tail_caller();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);

    CHECK(!cut_stacks);
    EXPECT_CALLS(leaf, calls);
    EXPECT_DEPTH(leaf, 2);
    return 0;
}
