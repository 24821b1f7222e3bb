/*
 * Reads the unwind rules in .eh_frame, which say how to get from a frame to its caller's. "The frame's
 * address" is DWARF's canonical frame address (CFA). These functions are safe to call in a hook.
 */
#pragma once

#include "arch/arch.h"
#include "elf/elf_file.h"

enum rule_kind {
    RULE_SAME,
    RULE_UNDEFINED,
    RULE_AT_OFFSET, /* the register is saved at the frame's address plus `value` */
    RULE_IS_OFFSET,
    RULE_IN_REGISTER,   /* it is in register `number`; for the frame's address, add `value` */
    RULE_AT_EXPRESSION, /* it is saved where an expression says, which lies at `base` plus `value` */
    RULE_IS_EXPRESSION,
};

struct rule {
    uint8_t kind;
    uint8_t number;
    int32_t value;
};

struct rule_row {
    struct rule address;
    struct rule registers[DWARF_REGISTERS];
};

/* What an exception needs at this address. `personality` is valid only for tables that have been loaded. */
struct frame_handler {
    uintptr_t personality; /* 0 if the frame has none */
    bool is_indirect;      /* `personality` is where the routine's address is kept */
    uint32_t argument_bytes;
    uintptr_t language_data;
};

struct frame_rules {
    struct rule_row row;
    const uint8_t *base;
    uintptr_t valid_until; /* the next address that may have other rules */
    uintptr_t function_start;
    uintptr_t function_end;
    struct frame_handler handler;
    bool is_signal_frame; /* the caller was interrupted, and made no call */
};

/* One module's unwind tables, in memory or in its file. */
struct unwind_tables {
    const uint8_t *index; /* .eh_frame_hdr; may be NULL */
    struct cursor bounds; /* nothing outside this range is read */
    /* Added to a caller's address, it gives the address in the mapping that holds the tables. */
    uintptr_t bias;
};

struct unwind_tables unwind_tables_of(const struct elf_file *file);

/* The sorted table in .eh_frame_hdr, with a pair for each function that has rules. */
struct unwind_index {
    uintptr_t base; /* the address of .eh_frame_hdr, which the pairs are relative to */
    const struct unwind_pair {
        int32_t function;
        int32_t entry;
    } * pairs;
    size_t count;
};

/* It is empty if the module has no such table, or one that is not understood. */
struct unwind_index unwind_index_of(const struct unwind_tables *tables);
/* Returns the position of the first function that starts after `address`. */
size_t unwind_index_after(const struct unwind_index *index, uintptr_t address);

static inline uintptr_t unwind_index_start(const struct unwind_index *index, size_t at)
{
    return index->base + (uintptr_t)(intptr_t)index->pairs[at].function;
}

/* False if the instruction at `address` has no rules, or none that are understood. */
bool frame_rules_find(const struct unwind_tables *tables, uintptr_t address, struct frame_rules *rules);

/*
 * Returns the start of the function whose entry in .eh_frame is at `start`, or 0 if no function's entry is
 * there.
 */
uintptr_t frame_rules_function_of(const struct unwind_tables *tables, const uint8_t *start);

/*
 * Visits each address at which an exception can resume the function that has these rules, perhaps several
 * times. Returns false if its table of them is not understood.
 */
bool frame_rules_visit_landing_pads(const struct elf_file *file, const struct frame_rules *rules,
                                    void (*visit)(uint64_t pad, void *context), void *context);

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        cursor_read(cursor, sizeof byte, &byte);
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte >= 0x80 && shift < 64);
    return is_signed && shift < 64 && (byte & 0x40) ? value | UINT64_MAX << shift : value;
}

/* `size` is 8 at most. */
static inline uint64_t cursor_integer(struct cursor *cursor, size_t size, bool is_signed)
{
    const uint8_t *bytes = cursor_take(cursor, size);
    uint64_t value = bytes && is_signed && (int8_t)bytes[size - 1] < 0 ? UINT64_MAX : 0;
    while (bytes && size--)
        value = value << 8 | bytes[size];
    return value;
}
