/*
 * The runtime is built to use general registers alone, but libc is free to use any. So whatever a hook can
 * reach calls libc through KEEPING_VECTORS, which preserves all the others. See arch/arch.h.
 */
#pragma once

#include "arch/cpu.h"

/* Has room for every register that libc may change and a hook does not save. It lies on a hook's stack. */
struct vector_state;

void vectors_save(struct vector_state *state);
void vectors_restore(const struct vector_state *state);

/* Reads the low word of each vector register that carries arguments. In a hook, those are the program's. */
PORT_INLINE void vectors_read_arguments(uint64_t words[VECTOR_ARGUMENT_COUNT]);
PORT_INLINE void vectors_read_all(uint64_t words[VECTOR_REGISTERS]);

#include "port/vectors.h"

/* Gives the value of `call`. */
#define KEEPING_VECTORS(call)                                                                                \
    ({                                                                                                       \
        struct vector_state saved_vectors;                                                                   \
        vectors_save(&saved_vectors);                                                                        \
        __typeof__(call) result_of_call = (call);                                                            \
        vectors_restore(&saved_vectors);                                                                     \
        result_of_call;                                                                                      \
    })
