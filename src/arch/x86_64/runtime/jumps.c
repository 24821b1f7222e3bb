/* Writes and switches the jumps in a program's code. */
#include "arch/patch.h"
#include "base/base.h"

#include <errno.h>

#define OPCODE_JUMP 0xe9
#define OPCODE_SHORT_JUMP 0xeb
#define OPCODE_TEST 0xa9 /* as long as the jump, and changes only the flags */
#define OPCODE_NOP 0x90
#define OPCODE_BREAKPOINT 0xcc

void arch_fuse_nops(uint8_t *site)
{
    static const uint8_t long_nop[JUMP_BYTES] = {0x0f, 0x1f, 0x44, 0x00, 0x00};
    for (size_t i = 0; i < JUMP_BYTES; i++)
        if (site[i] != OPCODE_NOP)
            return;
    __builtin_memcpy(site, long_nop, sizeof long_nop);
}

void arch_switch_jump(uint8_t *site, bool on)
{
    if (site[0] == (on ? OPCODE_TEST : OPCODE_JUMP))
        STORE(site[0], on ? OPCODE_JUMP : OPCODE_TEST);
}

bool arch_jump_is_on(const uint8_t *site)
{
    return site[0] == OPCODE_JUMP;
}

void arch_encode_jump(uint8_t bytes[JUMP_BYTES], const uint8_t *site, const uint8_t *target)
{
    int32_t distance = (int32_t)((intptr_t)target - (intptr_t)site - JUMP_BYTES);
    bytes[0] = OPCODE_JUMP;
    __builtin_memcpy(bytes + 1, &distance, sizeof distance);
}

void arch_encode_short_jump(uint8_t *bytes, const uint8_t *site, const uint8_t *target)
{
    bytes[0] = OPCODE_SHORT_JUMP;
    bytes[1] = (uint8_t)(target - site - SHORT_JUMP_BYTES);
}

uintptr_t arch_jump_target(const uint8_t *site)
{
    int32_t distance;
    __builtin_memcpy(&distance, site + 1, sizeof distance);
    /* A debugger's breakpoint may stand on the jump. */
    bool is_jump = site[0] == OPCODE_JUMP || site[0] == OPCODE_TEST || site[0] == OPCODE_BREAKPOINT;
    return is_jump ? (uintptr_t)site + JUMP_BYTES + (uintptr_t)(intptr_t)distance : 0;
}

/* One store replaces all five bytes at once. */
int arch_rewrite(uint8_t *site, const uint8_t bytes[JUMP_BYTES])
{
    size_t skew = excess_over((uintptr_t)site % REWRITE_BLOCK_BYTES + sizeof(uint64_t), REWRITE_BLOCK_BYTES);
    uint64_t word;
    if (site[0] == OPCODE_BREAKPOINT)
        return -EBUSY;
    __builtin_memcpy(&word, site - skew, sizeof word);
    __builtin_memcpy((uint8_t *)&word + skew, bytes, JUMP_BYTES);
    __asm__ volatile("xchg %0, (%1)" : "+r"(word) : "r"(site - skew) : "memory");
    return 0;
}

/* The CPU keeps its instruction cache coherent by itself. */
void arch_flush_code(void *start, size_t size)
{
    (void)start;
    (void)size;
}

uint8_t *arch_find_jump_through(uint8_t *code, size_t size, void **word)
{
    for (uint8_t *jump = code; jump + PLT_JUMP_BYTES <= code + size; jump++) {
        int32_t distance;
        __builtin_memcpy(&distance, jump + 2, sizeof distance);
        /* Within one block that the CPU fetches, a store is seen whole or not at all. */
        if (jump[0] == 0xff && jump[1] == 0x25 && jump + PLT_JUMP_BYTES + distance == (uint8_t *)word &&
            (uintptr_t)jump % 16 + PLT_JUMP_BYTES <= 16)
            return jump;
    }
    return NULL;
}

void arch_redirect_jump(uint8_t *jump, void **word)
{
    int32_t distance = (int32_t)((uint8_t *)word - (jump + PLT_JUMP_BYTES));
    __asm__ volatile("movl %1, 2(%0)" : : "r"(jump), "r"(distance) : "memory");
}
