/* For one call the TSC runs ahead, as on a CPU whose counter is off. Then it steps back. */
#include "program.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <x86intrin.h>

#define AHEAD 4000000
#define CALLS 1000

static uint64_t false_time;

LEAF(ahead)
LEAF(behind)

/* Not through libc, where the runtime would hear of it and stop reading the clock. */
UNTRACED static long set_tsc(long mode)
{
    long result = SYS_prctl;
    __asm__ volatile("syscall" : "+a"(result) : "D"((long)PR_SET_TSC), "S"(mode) : "rcx", "r11", "memory");
    return result;
}

UNTRACED static void emulate_rdtsc(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    /* Inside a restartable sequence, the kernel has already moved on to its abort handler. */
    const unsigned char *code = (const unsigned char *)registers[REG_RIP];
    /* The vDSO has rdtscp, for when the runtime compares its clocks. */
    bool is_rdtscp = code[0] == 0x0f && code[1] == 0x01 && code[2] == 0xf9;
    if (!is_rdtscp && (code[0] != 0x0f || code[1] != 0x31))
        return;
    registers[REG_RAX] = (uint32_t)++false_time;
    registers[REG_RDX] = (greg_t)(false_time >> 32);
    registers[REG_RIP] += is_rdtscp ? 3 : 2;
}

int main(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = emulate_rdtsc, .sa_flags = SA_SIGINFO}, NULL);
    false_time = __rdtsc() + AHEAD;
    SKIP_UNLESS(set_tsc(PR_TSC_SIGSEGV) == 0);
    /* A new name starts a new run, as a move to another CPU does. */
    prctl(PR_SET_NAME, "moved");
    ahead();
    set_tsc(PR_TSC_ENABLE);
    for (int i = 0; i < CALLS; i++)
        behind();
    EXPECT_CALLS(behind, CALLS);
    EXPECT_DEPTH(behind, 1);
    return 0;
}
