/* Linux keeps the numbers of the CPU and of its node in a register, which RDPID and RDTSCP both read. */
#include "arch/hooks.h"
#include "arch/x86_64/runtime/state.h"

#include <cpuid.h>

#define EXTENDED_FEATURES_LEAF 0x80000001
#define HAS_RDTSCP (1U << 27)

bool arch_learn_cpu_tags(void)
{
    unsigned words[4];
    arch_state.has_rdpid =
        __get_cpuid_count(7, 0, &words[0], &words[1], &words[2], &words[3]) && (words[2] & bit_RDPID);
    return __get_cpuid(EXTENDED_FEATURES_LEAF, &words[0], &words[1], &words[2], &words[3]) &&
           (words[3] & HAS_RDTSCP);
}

uint32_t arch_cpu_tag(void)
{
    uint64_t tag;
    if (arch_state.has_rdpid)
        __asm__ volatile("rdpid %0" : "=r"(tag) : : "memory");
    else
        __asm__ volatile("rdtscp" : "=c"(tag) : : "rax", "rdx", "memory");
    return (uint32_t)tag;
}
