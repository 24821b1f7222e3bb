/* A sampling profiler unwinds from wherever its signal lands, which is mostly inside a hook. */
#include "program.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

#define SAMPLES 3000

static void *above_main;
static volatile int samples;
static void *stopped_at[SAMPLES];

LEAF(leaf)

TRACED void tail_caller(void)
{
    leaf();
}

UNTRACED static void sample(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    if (samples == SAMPLES)
        return;
    void *addresses[64];
    int count = backtrace(addresses, 64);
    if (addresses[count - 1] != above_main)
        stopped_at[samples] = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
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

    /* Only the three instructions of a trampoline, which is in no module, have no unwind rule. */
    for (int i = 0; i < samples; i++) {
        Dl_info info;
        CHECK(!stopped_at[i] || !dladdr(stopped_at[i], &info));
    }
    EXPECT_CALLS(leaf, calls);
    EXPECT_DEPTH(leaf, 2);
    return 0;
}
