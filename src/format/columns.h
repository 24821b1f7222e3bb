/*
 * Records as a file holds them. Split into columns, they are far smaller under zstd,
 * and quicker to compress:
 *
 *   struct column_sizes | a varint op for each record | a varint time step for each | other payloads
 */
#pragma once

#include "base/cursor.h"
#include "format/outline.h"
#include "format/packed_values.h"
#include "ring/record.h"
#include "ring/ring.h"

enum column_op {
    OP_EXIT,
    OP_WIDE,
    OP_SIZED,
    OP_FIRST_ENTRY, /* plus twice the function's id, plus 1 if the call is untimed */
};

struct column_sizes {
    uint32_t ops;
    uint32_t steps : 31;
    uint32_t doubles_ids : 1; /* 0 in version 1, whose entries' ops add just the id */
};

/* Added to `ops` if packed values (packed_values.h) follow the payloads, and then their size in 32 bits. */
#define COLUMNS_HAVE_PACKED (1U << 31)

/* The worst case is a 4-byte exit that becomes an op and a step. */
#define COLUMNS_MAX_BYTES (2 * SUB_BUFFER_MAX_BYTES)

struct column_encoder {
    uint8_t steps[COLUMNS_MAX_BYTES];
    uint8_t payloads[SUB_BUFFER_MAX_BYTES];
    uint8_t out[COLUMNS_MAX_BYTES];
    struct outline_builder *outline; /* if not NULL, it is given the records, and awaits outline_finish() */
    bool packs_values;               /* then only columns_expand() can read what it makes */
    uint8_t packed[COLUMNS_MAX_BYTES];
    struct packed_slots slots;
};

struct record_counts {
    uint32_t calls;
    uint32_t events;
};

/* Fills encoder->out, and returns its size. It stops at bytes that are not a whole record. */
size_t columns_encode(struct column_encoder *encoder, const uint8_t *records, size_t size,
                      struct record_counts *counts);

static inline bool columns_are_packed(const uint8_t *bytes, size_t size)
{
    return cursor_u32(&(struct cursor){bytes, bytes + size, false}) & COLUMNS_HAVE_PACKED;
}

/* Turns such columns into ordinary ones, and returns their size; or 0 if they are damaged. */
size_t columns_expand(const uint8_t *bytes, size_t size, uint8_t out[COLUMNS_MAX_BYTES]);

struct column_decoder {
    struct cursor ops;
    struct cursor steps;
    struct cursor payloads;
    uint32_t low_time; /* only its low RECORD_TIME_BITS count */
    uint32_t doubles_ids;
};

/* -EBADMSG if the columns do not fit in `size`. */
int columns_open(struct column_decoder *decoder, const uint8_t *bytes, size_t size);

/* Call while ops are left. For OP_WIDE and OP_SIZED, the payload is next in decoder->payloads. */
ALWAYS_INLINE uint32_t columns_next_op(struct column_decoder *decoder)
{
    decoder->low_time += cursor_varint(&decoder->steps);
    return cursor_varint(&decoder->ops);
}

ALWAYS_INLINE uint32_t op_of_entry(uint32_t function_word)
{
    return OP_FIRST_ENTRY + ((function_word << 1 | function_word >> 31) & (2 * FUNCTION_ID_MASK + 1));
}

ALWAYS_INLINE uint32_t columns_function(const struct column_decoder *decoder, uint32_t entry_op)
{
    return (entry_op - OP_FIRST_ENTRY) >> decoder->doubles_ids;
}

ALWAYS_INLINE bool columns_is_untimed(const struct column_decoder *decoder, uint32_t entry_op)
{
    return (entry_op - OP_FIRST_ENTRY) & decoder->doubles_ids;
}

/* The size of the first record in `records`, which are a ring's bytes. It never exceeds what is left. */
size_t record_size_at(const struct cursor *records);
