/*
 * Takes a signal after every instruction of some calls and a marker, and unwinds from there. It prints how
 * many of the instructions were the runtime's. With rseq, each signal would abort the sequence.
 */
#include "program.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <ftrail.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#define TRAP_FLAG 0x100

static void *above_main;
static volatile sig_atomic_t is_stepping;
static long runtime_steps;

LEAF(leaf)

TRACED void tail_caller(void)
{
    leaf();
}

TRACED void outer(void)
{
    tail_caller();
    trace_mark(step, "%d", 1);
    WORK();
}

UNTRACED static void step(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_EFL] = is_stepping ? registers[REG_EFL] | TRAP_FLAG : registers[REG_EFL] & ~TRAP_FLAG;
    Dl_info module;
    if (!dladdr((void *)registers[REG_RIP], &module) || !strstr(module.dli_fname, "libftrail"))
        return;
    void *addresses[64];
    CHECK(addresses[backtrace(addresses, 64) - 1] == above_main);
    runtime_steps++;
}

UNTRACED int main(void)
{
    void *addresses[64];
    above_main = addresses[backtrace(addresses, 64) - 1];
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = step, .sa_flags = SA_SIGINFO}, NULL);
    outer();
    is_stepping = 1;
    raise(SIGTRAP);
    outer();
    is_stepping = 0;
    printf("%ld\n", runtime_steps);
    return 0;
}
