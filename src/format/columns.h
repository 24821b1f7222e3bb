/*
 * Records as a file holds them. Split into columns, they are far smaller under zstd,
 * and quicker to compress:
 *
 *   struct column_sizes | a varint op for each record | a varint time step for each | other payloads
 */
#pragma once

#include "base/cursor.h"
#include "ring/record.h"
#include "ring/ring.h"

enum column_op {
    OP_EXIT,
    OP_WIDE,
    OP_SIZED,
    OP_FIRST_ENTRY, /* plus the function's id */
};

struct column_sizes {
    uint32_t ops;
    uint32_t steps;
};

/* The worst case is a 4-byte exit that becomes an op and a step. */
#define COLUMNS_MAX_BYTES (2 * SUB_BUFFER_MAX_BYTES)

struct column_encoder {
    uint8_t steps[COLUMNS_MAX_BYTES];
    uint8_t payloads[SUB_BUFFER_MAX_BYTES];
    uint8_t out[COLUMNS_MAX_BYTES];
};

struct record_counts {
    uint32_t calls;
    uint32_t events;
};

/* Fills encoder->out, and returns its size. It stops at bytes that are not a whole record. */
size_t columns_encode(struct column_encoder *encoder, const uint8_t *records, size_t size,
                      struct record_counts *counts);

struct column_decoder {
    struct cursor ops;
    struct cursor steps;
    struct cursor payloads;
    uint32_t low_time; /* only its low RECORD_TIME_BITS count */
};

/* -EBADMSG if the columns do not fit in `size`. */
int columns_open(struct column_decoder *decoder, const uint8_t *bytes, size_t size);

/* Call while ops are left. For OP_WIDE and OP_SIZED, the payload is next in decoder->payloads. */
ALWAYS_INLINE uint32_t columns_next_op(struct column_decoder *decoder)
{
    decoder->low_time += cursor_varint(&decoder->steps);
    return cursor_varint(&decoder->ops);
}

/* The size of the first record in `records`, which are a ring's bytes. It never exceeds what is left. */
size_t record_size_at(const struct cursor *records);
