#include "arch/vectors.h"

#include "arch/x86_64/runtime/state.h"

#include <cpuid.h>

/* The first eight components, which end with AVX-512's, and APX. XSAVE skips those that are not enabled. */
#define COMPONENTS (0xffU | 1U << 19)

enum save_instruction {
    SAVE_NOT_CHOSEN,
    SAVE_BY_FXSAVE,
    SAVE_BY_XSAVE,
};

/* Only the port knows this type, so runtime/core/variables.c cannot define it. */
struct arch_state arch_state;

static bool has_xsave(void)
{
    if (UNLIKELY(LOAD(arch_state.save_instruction) == SAVE_NOT_CHOSEN)) {
        unsigned words[4];
        __cpuid(1, words[0], words[1], words[2], words[3]);
        STORE(arch_state.save_instruction, words[2] & bit_OSXSAVE ? SAVE_BY_XSAVE : SAVE_BY_FXSAVE);
    }
    return LOAD(arch_state.save_instruction) == SAVE_BY_XSAVE;
}

void vectors_save(struct vector_state *state)
{
    /* XSAVE leaves most of the header as it finds it, and XRSTOR faults unless that is zero. */
    for (size_t i = 0; i < COUNT_OF(state->header); i++)
        state->header[i] = 0;
    if (has_xsave())
        __asm__ volatile("xsave64 %0" : "+m"(*state) : "a"(COMPONENTS), "d"(0) : "memory");
    else
        __asm__ volatile("fxsave64 %0" : "+m"(*state) : : "memory");
}

void vectors_restore(const struct vector_state *state)
{
    if (has_xsave())
        __asm__ volatile("xrstor64 %0" : : "m"(*state), "a"(COMPONENTS), "d"(0) : "memory");
    else
        __asm__ volatile("fxrstor64 %0" : : "m"(*state) : "memory");
}
