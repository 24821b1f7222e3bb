#include "arch/x86_64/runtime/trampoline.h"

#include "arch/x86_64/runtime/dwarf.h"

#include <string.h>

#define GATE_BYTES 2
#define TRAMPOLINE_OFFSET (GATE_BYTES + RELOCATED_CODE_MAX_BYTES)
#define RESUME_OFFSET (WIDE_TRAMPOLINE_BYTES - sizeof(uintptr_t))
#define GATE_ON 0xeb  /* jmp */
#define GATE_OFF 0xa8 /* test, which changes only the flags */

_Static_assert(TRAMPOLINE_OFFSET + TRAMPOLINE_CODE_BYTES == RESUME_OFFSET, "a slot is full");

bool wide_trampoline_write(uint8_t *slot, uint8_t *places, const struct decoder *decoder,
                           const uint8_t *original, struct site *site)
{
    uintptr_t resume = (uintptr_t)site->patch + site->covered;
    slot[0] = site->choice ? GATE_ON : GATE_OFF;
    slot[1] = TRAMPOLINE_OFFSET - GATE_BYTES;
    arch_write_trampoline(site->trampoline = slot + TRAMPOLINE_OFFSET, site);
    memcpy(slot + RESUME_OFFSET, &resume, sizeof resume);
    /* The trampoline's first byte is a push. */
    memset(places, site->covered, TRAMPOLINE_OFFSET + 1);
    memset(places + TRAMPOLINE_OFFSET + 1, site->covered | 1 << PLACE_WORDS_SHIFT, TRAMPOLINE_CODE_BYTES - 1);
    if (!site->is_moved) {
        arch_spell_jump(slot + GATE_BYTES, slot + GATE_BYTES, (const uint8_t *)resume);
        return true;
    }
    site->body = (uintptr_t)slot + GATE_BYTES;
    struct move move = {original, site->covered, (uintptr_t)site->patch, site->body,
                        (uintptr_t)slot + RESUME_OFFSET};
    return relocation_copy(decoder, &move, slot + GATE_BYTES, places + GATE_BYTES);
}

void wide_trampoline_switch(uint8_t *slot, bool on)
{
    STORE(slot[0], on ? GATE_ON : GATE_OFF);
}

bool wide_trampoline_is_on(const uint8_t *slot)
{
    return slot[0] == GATE_ON;
}

#define WORD(value)                                                                                          \
    (uint8_t)(value), (uint8_t)((value) >> 8), (uint8_t)((value) >> 16), (uint8_t)((value) >> 24)
#define READ_PLACE(size) DW_OP_breg(RIP), 0, DW_OP_const4u, WORD(size), DW_OP_plus, DW_OP_deref_size, 1
#define STACK_POINTER(size)                                                                                  \
    READ_PLACE(size), DW_OP_lit(PLACE_WORDS_SHIFT), DW_OP_shr, DW_OP_lit(3), DW_OP_shl, DW_OP_breg(RSP), 0,  \
        DW_OP_plus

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
        READ_PLACE(size), DW_OP_const1s, PLACE_DISTANCE_MASK, DW_OP_and, DW_OP_minus, DW_OP_plus_uconst, 1,
    };
    // clang-format on
    _Static_assert(sizeof bytes <= WIDE_TRAMPOLINE_TABLES_BYTES, "the tables fit");
    return memcpy(tables, bytes, sizeof bytes);
}
