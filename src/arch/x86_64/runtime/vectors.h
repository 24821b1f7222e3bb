/*
 * The runtime is built to use general registers alone, but libc is free to use any. So whatever a hook can
 * reach calls libc through KEEPING_VECTORS, which preserves the x87, SSE, AVX, AVX-512 and APX registers.
 */
#pragma once

#include "arch/x86_64/registers.h"
#include "base/base.h"

/* Holds those components in XSAVE's standard layout. libc does not use AMX, whose tiles would take 8 KB more.
 */
struct vector_state {
    _Alignas(64) uint8_t legacy[512];
    uint64_t header[8];
    uint8_t extended[2112];
};

void vectors_save(struct vector_state *state);
void vectors_restore(const struct vector_state *state);

/* The low word of each register that carries arguments. In a hook they still hold the program's values. */
static inline void vectors_read_arguments(uint64_t words[VECTOR_ARGUMENT_COUNT])
{
    __asm__ volatile(".irp number, 0, 1, 2, 3, 4, 5, 6, 7\n"
                     "movq %%xmm\\number, \\number * 8(%1)\n"
                     ".endr"
                     : "=m"(*(uint64_t(*)[VECTOR_ARGUMENT_COUNT])words)
                     : "r"(words));
}

/* Gives the value of `call`. */
#define KEEPING_VECTORS(call)                                                                                \
    ({                                                                                                       \
        struct vector_state saved_vectors;                                                                   \
        vectors_save(&saved_vectors);                                                                        \
        __typeof__(call) result_of_call = (call);                                                            \
        vectors_restore(&saved_vectors);                                                                     \
        result_of_call;                                                                                      \
    })
