/* Recognises fixed sequences of instructions by their bytes, without a decoder. */
#include "arch/patch.h"
#include "base/cursor.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define PREFIX_BND 0xf2

/* How many bytes follow this ModRM byte, in the forms of NOP that are long enough for a jump; else 0. */
static size_t operand_bytes(uint8_t modrm)
{
    switch (modrm) {
    case 0x44:
        return 2;
    case 0x80:
        return 4;
    case 0x84:
        return 5;
    default:
        return 0;
    }
}

/* The length of the multi-byte NOP that starts `code`, if it has room for a jump; else 0. */
static uint8_t long_nop_bytes(struct cursor code)
{
    enum {
        MOST_PREFIXES = 7
    };
    const uint8_t *start = code.at;
    if (!start)
        return 0;
    while (cursor_left(&code) && code.at - start < MOST_PREFIXES && (*code.at == 0x66 || *code.at == 0x2e))
        code.at++;
    const uint8_t *opcode = cursor_take(&code, 3);
    if (!opcode || opcode[0] != 0x0f || opcode[1] != 0x1f)
        return 0;
    size_t operand = operand_bytes(opcode[2]);
    return operand && cursor_take(&code, operand) ? (uint8_t)(code.at - start) : 0;
}

static bool starts_with(struct cursor code, const uint8_t *bytes, size_t size)
{
    const uint8_t *start = cursor_take(&code, size);
    return start && memcmp(start, bytes, size) == 0;
}

uint8_t arch_site_offset(struct cursor code)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    return starts_with(code, endbr64, sizeof endbr64) ? sizeof endbr64 : 0;
}

/* GCC leaves five NOPs of one byte, and Clang one long NOP. */
uint8_t arch_site_bytes(struct cursor code)
{
    static const uint8_t five_nops[JUMP_BYTES] = {0x90, 0x90, 0x90, 0x90, 0x90};
    return starts_with(code, five_nops, sizeof five_nops) ? sizeof five_nops : long_nop_bytes(code);
}

/* An entry is "[endbr64] [bnd] jmp *word(%rip)". */
struct plt_entry arch_read_plt_entry(struct cursor code, uint64_t address)
{
    struct plt_entry entry = {.site_offset = arch_site_offset(code)};
    cursor_take(&code, entry.site_offset);
    const uint8_t *site = code.at;
    cursor_take(&code, cursor_left(&code) && *code.at == PREFIX_BND);
    const uint8_t *opcode = cursor_take(&code, 2);
    int32_t distance = (int32_t)cursor_u32(&code);
    if (code.failed || opcode[0] != 0xff || opcode[1] != 0x25)
        return (struct plt_entry){0};
    entry.site_bytes = (uint8_t)(code.at - site);
    entry.got_word = address + entry.site_offset + entry.site_bytes + (uint64_t)(int64_t)distance;
    return entry;
}

/* It looks for an operand that is relative to %rip, and ends its instruction. */
bool arch_code_refers_to(struct cursor code, uint64_t start, uint64_t end, uint64_t target)
{
    for (uint64_t at = start; at + sizeof(int32_t) <= end && cursor_left(&code); at++, code.at++) {
        struct cursor operand = code;
        if (at + sizeof(int32_t) + (uint64_t)(int32_t)cursor_u32(&operand) == target)
            return true;
    }
    return false;
}

static bool loads_constant(const uint8_t *start, const uint8_t *end, uint8_t opcode, uint32_t constant)
{
    for (const uint8_t *at = start; at + 1 + sizeof constant <= end; at++)
        if (*at == opcode && memcmp(at + 1, &constant, sizeof constant) == 0)
            return true;
    return false;
}

bool arch_installs_filter(const uint8_t *code, size_t size)
{
    enum {
        OPCODE_LOAD_EAX = 0xb8,
        OPCODE_LOAD_EDI = 0xbf,
        /* A compiler may put the stores that build the filter between the loads and the call. */
        REACH_BYTES = 512,
    };
    for (size_t at = 1; at < size; at++) {
        if (code[at] != 0x05 || code[at - 1] != 0x0f)
            continue;
        const uint8_t *start = code + excess_over(at, REACH_BYTES);
        if (loads_constant(start, code + at, OPCODE_LOAD_EAX, SYS_seccomp) ||
            (loads_constant(start, code + at, OPCODE_LOAD_EAX, SYS_prctl) &&
             loads_constant(start, code + at, OPCODE_LOAD_EDI, PR_SET_SECCOMP)))
            return true;
    }
    return false;
}
