/*
 * A trampoline pushes %rax, loads the address of its struct site there, and jumps to the site's hook. A wide
 * trampoline has this layout:
 *
 *    0  the gate: a short jump to the trampoline, or while that is off, an instruction that does nothing
 *    2  the relocated instructions, and a jump back to the function
 *   46  the trampoline
 *   56  the address after the original instructions
 *
 * From that address and a byte's origin (elf/relocated_code.h), one unwind rule finds the original
 * instruction.
 */
#include "arch/patch.h"
#include "arch/x86_64/elf/relocated_code.h"
#include "arch/x86_64/runtime/dwarf.h"
#include "runtime/hooks/site.h"

#include <string.h>

#define TRAMPOLINE_CODE_BYTES 10
#define GATE_BYTES 2
#define TRAMPOLINE_OFFSET (GATE_BYTES + RELOCATED_CODE_MAX_BYTES)
#define RESUME_OFFSET (WIDE_TRAMPOLINE_BYTES - sizeof(uintptr_t))
#define GATE_ON 0xeb  /* jmp */
#define GATE_OFF 0xa8 /* test, which changes only the flags */

_Static_assert(TRAMPOLINE_OFFSET + TRAMPOLINE_CODE_BYTES == RESUME_OFFSET, "a wide trampoline is full");

void arch_write_trampoline(uint8_t *code, const struct site *site)
{
    static const uint8_t template[TRAMPOLINE_CODE_BYTES] = {
        0x50,                         /* push %rax */
        0x48, 0x8d, 0x05, 0, 0, 0, 0, /* lea site(%rip), %rax */
        0xff, 0x20,                   /* jmp *(%rax) */
    };
    int32_t distance = (int32_t)((intptr_t)site - (intptr_t)(code + 8));
    __builtin_memcpy(code, template, sizeof template);
    __builtin_memcpy(code + 4, &distance, sizeof distance);
}

int wide_trampoline_write(uint8_t *code, uint8_t *origins, const struct decoder *decoder,
                          const uint8_t *original, struct site *site)
{
    uintptr_t resume = (uintptr_t)site->patch + site->covered;
    code[0] = site->choice ? GATE_ON : GATE_OFF;
    code[1] = TRAMPOLINE_OFFSET - GATE_BYTES;
    arch_write_trampoline(site->trampoline = code + TRAMPOLINE_OFFSET, site);
    memcpy(code + RESUME_OFFSET, &resume, sizeof resume);
    /* The trampoline's first byte is a push. */
    memset(origins, site->covered, TRAMPOLINE_OFFSET + 1);
    memset(origins + TRAMPOLINE_OFFSET + 1, site->covered | 1 << ORIGIN_WORDS_SHIFT,
           TRAMPOLINE_CODE_BYTES - 1);
    if (!site->is_relocated) {
        arch_encode_jump(code + GATE_BYTES, code + GATE_BYTES, (const uint8_t *)resume);
        return 0;
    }
    site->body = (uintptr_t)code + GATE_BYTES;
    struct relocation relocation = {original, site->covered, (uintptr_t)site->patch, site->body,
                                    (uintptr_t)code + RESUME_OFFSET};
    return relocation_copy(decoder, &relocation, code + GATE_BYTES, origins + GATE_BYTES);
}

void wide_trampoline_switch(uint8_t *code, bool on)
{
    STORE(code[0], on ? GATE_ON : GATE_OFF);
}

bool wide_trampoline_is_on(const uint8_t *code)
{
    return code[0] == GATE_ON;
}

#define WORD(value)                                                                                          \
    (uint8_t)(value), (uint8_t)((value) >> 8), (uint8_t)((value) >> 16), (uint8_t)((value) >> 24)
#define READ_ORIGIN(size) DW_OP_breg(RIP), 0, DW_OP_const4u, WORD(size), DW_OP_plus, DW_OP_deref_size, 1
#define STACK_POINTER(size)                                                                                  \
    READ_ORIGIN(size), DW_OP_lit(ORIGIN_WORDS_SHIFT), DW_OP_shr, DW_OP_lit(3), DW_OP_shl, DW_OP_breg(RSP),   \
        0, DW_OP_plus

const void *wide_trampoline_write_tables(uint8_t *tables, const uint8_t *code, size_t size)
{
    enum {
        COMMON = 20,
        ENTRY = COMMON + 20,
        END = ENTRY + 76,
    };
    uint32_t start = (uint32_t)(code - tables);
    // clang-format off
    const uint8_t bytes[END + 4] = {
        /* The index: its encodings, where the entries start, and its one pair. */
        1, 0x1b, 0x03, 0x3b, WORD(COMMON - 4), WORD(1), WORD(start), WORD(ENTRY),
        /* The common entry. */
        WORD(ENTRY - COMMON - 4), WORD(0), 1, 'z', 'R', 0, 1, MINUS_8, RIP, 1, 0x1b, 0, 0, 0,
        WORD(END - ENTRY - 4), WORD(ENTRY + 4 - COMMON), WORD(start - ENTRY - 8), WORD(size), 0,
        DW_CFA_def_cfa_expression, 17, STACK_POINTER(size),
        /* One byte into the original instruction, since a return address is looked up one byte earlier. */
        DW_CFA_val_expression, RIP, 24,
        DW_OP_breg(RIP), 0, DW_OP_const1s, (uint8_t)-WIDE_TRAMPOLINE_BYTES, DW_OP_and, DW_OP_plus_uconst, RESUME_OFFSET, DW_OP_deref,
        READ_ORIGIN(size), DW_OP_const1s, ORIGIN_DISTANCE_MASK, DW_OP_and, DW_OP_minus, DW_OP_plus_uconst, 1,
    };
    // clang-format on
    _Static_assert(sizeof bytes <= WIDE_TRAMPOLINE_TABLES_BYTES, "the tables fit");
    return memcpy(tables, bytes, sizeof bytes);
}
