/* The vector registers that carry floating-point arguments and results. */
#pragma once

#include "base/base.h"
#include "select/x86_64/registers.h"

/* The low word of each register that carries arguments. In a hook they still hold the program's values. */
static inline void vectors_read_arguments(uint64_t words[VECTOR_ARGUMENT_COUNT])
{
    __asm__ volatile(".irp number, 0, 1, 2, 3, 4, 5, 6, 7\n"
                     "movq %%xmm\\number, \\number * 8(%1)\n"
                     ".endr"
                     : "=m"(*(uint64_t(*)[VECTOR_ARGUMENT_COUNT])words)
                     : "r"(words));
}
