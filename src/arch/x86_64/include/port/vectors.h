/* The type and the inline function of arch/vectors.h. */
#pragma once

/*
 * The x87, SSE, AVX, AVX-512 and APX registers, in XSAVE's standard layout. libc does not use AMX, whose
 * tiles would take 8 KB more.
 */
struct vector_state {
    _Alignas(64) uint8_t legacy[512];
    uint64_t header[8];
    uint8_t extended[2112];
};

PORT_INLINE void vectors_read_arguments(uint64_t words[VECTOR_ARGUMENT_COUNT])
{
    __asm__ volatile(".irp number, 0, 1, 2, 3, 4, 5, 6, 7\n"
                     "movq %%xmm\\number, \\number * 8(%1)\n"
                     ".endr"
                     : "=m"(*(uint64_t(*)[VECTOR_ARGUMENT_COUNT])words)
                     : "r"(words));
}

PORT_INLINE void vectors_read_all(uint64_t words[VECTOR_REGISTERS])
{
    __asm__ volatile(".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
                     "movq %%xmm\\number, \\number * 8(%1)\n"
                     ".endr"
                     : "=m"(*(uint64_t(*)[VECTOR_REGISTERS])words)
                     : "r"(words));
}
