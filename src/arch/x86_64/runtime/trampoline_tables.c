/*
 * The tables are an .eh_frame with one common entry, and an entry for each few hundred bytes of trampolines.
 * Their index follows them. No rule reads memory but the stack, so a profiler can apply them afterwards.
 */
#include "arch/x86_64/runtime/trampoline_tables.h"

#include "arch/x86_64/runtime/dwarf.h"
#include "base/base.h"

#include <string.h>

/* An unwinder runs through an entry's rows from its start, so entries are kept short. */
#define ENTRY_CODE_BYTES 256
#define POINTER_RELATIVE_4 0x1b
#define POINTER_UNSIGNED_4 0x03
#define POINTER_FROM_INDEX_4 0x3b

struct entry_head {
    uint32_t length;
    uint32_t to_common;
    int32_t to_code;
    uint32_t code_bytes;
};

/* Kept in the space's `port`. */
struct table_state {
    size_t entry;      /* the offset of the open entry in the tables; 0 before the first */
    size_t entry_code; /* the offset of its first instruction in the code */
    size_t row_code;
    struct unwind_row row;
} __attribute__((may_alias));

_Static_assert(sizeof(struct table_state) <= sizeof((struct trampoline_space *)NULL)->port, "the state fits");

static struct table_state *state_of(struct trampoline_space *space)
{
    return (struct table_state *)space->port;
}

static void put(struct trampoline_space *space, const void *bytes, size_t size)
{
    __builtin_memcpy(space->tables + space->tables_used, bytes, size);
    space->tables_used += size;
}

static void put_byte(struct trampoline_space *space, unsigned byte)
{
    space->tables[space->tables_used++] = (uint8_t)byte;
}

static void put_word(struct trampoline_space *space, ptrdiff_t value)
{
    put(space, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

/* A value that is not negative is valid as an unsigned number too. */
static void put_leb128(struct trampoline_space *space, int64_t value)
{
    for (; value < -64 || value >= 64; value >>= 7)
        put_byte(space, (value & 0x7f) | 0x80);
    put_byte(space, value & 0x7f);
}

static void end_entry(struct trampoline_space *space)
{
    const struct table_state *state = state_of(space);
    while (space->tables_used % sizeof(uint32_t))
        put_byte(space, DW_CFA_nop);
    struct entry_head *head = (struct entry_head *)(space->tables + state->entry);
    *head = (struct entry_head){(uint32_t)(space->tables_used - state->entry - sizeof head->length),
                                (uint32_t)(state->entry + sizeof head->length),
                                (int32_t)(space->code + state->entry_code - (uint8_t *)&head->to_code),
                                (uint32_t)(space->code_used - state->entry_code)};
}

void tables_begin_trampoline(struct trampoline_space *space)
{
    // clang-format off
    static const uint8_t common[] = {
        20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, MINUS_8, RIP, 1, POINTER_RELATIVE_4,
        DW_CFA_def_cfa, RSP, 8, DW_CFA_offset(RIP), 1, DW_CFA_nop, DW_CFA_nop,
    };
    // clang-format on
    struct table_state *state = state_of(space);
    if (state->entry && space->code_used - state->entry_code < ENTRY_CODE_BYTES)
        return;
    if (state->entry)
        end_entry(space);
    else
        put(space, common, sizeof common);
    *state = (struct table_state){.entry = space->tables_used, space->code_used, space->code_used};
    space->tables_used += sizeof(struct entry_head);
    put_byte(space, 0); /* the size of its augmentation */
}

static int32_t frame_bytes_of(struct unwind_row row)
{
    return row.pushed + (row.distance ? 0 : CALL_PUSHED_BYTES);
}

void tables_add_row(struct trampoline_space *space, size_t offset, struct unwind_row row)
{
    struct table_state *state = state_of(space);
    if (row.distance == state->row.distance && row.pushed == state->row.pushed)
        return;
    size_t step = offset - state->row_code;
    if (step >= DW_CFA_advance_loc(0))
        put(space, (uint8_t[]){DW_CFA_advance_loc2, (uint8_t)step, (uint8_t)(step >> 8)}, 3);
    else if (step)
        put_byte(space, DW_CFA_advance_loc(step));
    if (frame_bytes_of(row) != frame_bytes_of(state->row)) {
        int32_t bytes = frame_bytes_of(row);
        put_byte(space, bytes < 0 ? DW_CFA_def_cfa_offset_sf : DW_CFA_def_cfa_offset);
        put_leb128(space, bytes < 0 ? bytes / -(int32_t)sizeof(uintptr_t) : bytes);
    }
    /* Old versions of libgcc take DW_CFA_restore to mean that the register is not saved at all. */
    if (!row.distance && state->row.distance) {
        put(space, (uint8_t[]){DW_CFA_offset(RIP), 1}, 2);
    } else if (row.distance != state->row.distance) {
        put(space, (uint8_t[]){DW_CFA_val_expression, RIP, 0, DW_OP_breg(RIP)}, 4);
        size_t operand = space->tables_used;
        put_leb128(space, row.distance);
        space->tables[operand - 2] = (uint8_t)(1 + space->tables_used - operand);
    }
    state->row = row;
    state->row_code = offset;
}

const void *trampoline_end_tables(struct trampoline_space *space)
{
    if (state_of(space)->entry)
        end_entry(space);
    const uint8_t *end = space->tables + space->tables_used;
    put_word(space, 0);
    uint8_t *index = space->tables + space->tables_used;
    put(space, (uint8_t[]){1, POINTER_RELATIVE_4, POINTER_UNSIGNED_4, POINTER_FROM_INDEX_4}, 4);
    put_word(space, space->tables - (index + sizeof(uint32_t)));
    uint32_t *count = (uint32_t *)(space->tables + space->tables_used);
    put_word(space, 0);
    for (const uint8_t *entry = space->tables; entry < end;) {
        const struct entry_head *head = (const struct entry_head *)entry;
        if (head->to_common) {
            put_word(space, (const uint8_t *)&head->to_code + head->to_code - index);
            put_word(space, entry - index);
            ++*count;
        }
        entry += sizeof head->length + head->length;
    }
    return index;
}
