/*
 * The runtime is built to use general registers alone, but libc is free to use any. So whatever a hook can
 * reach calls libc through KEEPING_VECTORS, which preserves the x87, SSE, AVX, AVX-512 and APX registers.
 */
#pragma once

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

/* Gives the value of `call`. */
#define KEEPING_VECTORS(call)                                                                                \
    ({                                                                                                       \
        struct vector_state saved_vectors;                                                                   \
        vectors_save(&saved_vectors);                                                                        \
        __typeof__(call) result_of_call = (call);                                                            \
        vectors_restore(&saved_vectors);                                                                     \
        result_of_call;                                                                                      \
    })
