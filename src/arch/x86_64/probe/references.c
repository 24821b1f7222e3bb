/* Finds the instructions that lead to an address by their bytes, without a decoder. */
#include "arch/data_flow.h"
#include "base/cursor.h"

#include <string.h>

#define CALL_OPCODE 0xe8

/* Whether the bytes start a lea of an address relative to %rip into a 64-bit register. */
static bool is_lea(const uint8_t *bytes)
{
    return (bytes[0] & ~4) == 0x48 && bytes[1] == 0x8d && (bytes[2] & 0xc7) == 5;
}

/* Bytes that only look like such an instruction have one chance in four billion to lead to a given function.
 */
void arch_find_references(struct cursor code, uint64_t address,
                          void (*note)(struct reference reference, void *context), void *context)
{
    for (size_t at = 1; at + sizeof(int32_t) <= cursor_left(&code); at++) {
        bool is_call = code.at[at - 1] == CALL_OPCODE;
        if (!is_call && (at < 3 || !is_lea(code.at + at - 3)))
            continue;
        int32_t distance;
        memcpy(&distance, code.at + at, sizeof distance);
        uint64_t next = address + at + sizeof distance;
        note((struct reference){next + (uint64_t)(int64_t)distance, is_call ? next : 0}, context);
    }
}

/* Bytes that only look like such a call or jump err on the safe side. */
void arch_find_branches(struct cursor code, uint64_t address,
                        void (*note)(uint64_t to, uint64_t from, void *context), void *context)
{
    for (size_t at = 0; at + JUMP_BYTES <= cursor_left(&code); at++) {
        const uint8_t *opcode = code.at + at;
        int32_t distance;
        memcpy(&distance, opcode + 1, sizeof distance);
        if (*opcode == 0xeb || (*opcode & 0xf0) == 0x70)
            note(address + at + 2 + (uint64_t)(int8_t)opcode[1], address + at, context);
        else if (*opcode == CALL_OPCODE || *opcode == 0xe9 || (*opcode & 0xf0) == 0x80)
            note(address + at + JUMP_BYTES + (uint64_t)distance, address + at, context);
    }
}
