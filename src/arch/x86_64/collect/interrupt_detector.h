/*
 * Tells, without privileges, whether the kernel has interrupted this thread. A null segment selector may keep
 * its two low bits, but IRET makes it plain zero. Kernels that return with FRED, and emulators, may not.
 */
#pragma once

#include "base/base.h"

#define MSR_SMI_COUNT 0x34

ALWAYS_INLINE void interrupt_detector_arm(void)
{
    __asm__ volatile("mov %0, %%es" : : "r"(1) : "memory");
}

ALWAYS_INLINE bool interrupt_detector_is_disturbed(void)
{
    uint32_t selector;
    __asm__ volatile("mov %%es, %0" : "=r"(selector) : : "memory");
    return (uint16_t)selector != 1;
}
