/* Copies records out of a ring that writers may be overwriting. It trusts none of the ring's bytes. */
#pragma once

#include "ring/ring.h"

/* Set the first two members and zero the rest. */
struct ring_reader {
    struct ring ring;
    bool consumes;         /* it stores to the cursor's `consumed`, which only one reader may do */
    uint64_t finished;     /* the last sub-buffer read to its end, or skipped */
    uint32_t bytes_read;   /* how much of the sub-buffer after `finished` has been read */
    uint32_t records_read; /* the same in records */
};

/* Whole records from one sub-buffer. */
struct ring_piece {
    uint64_t first_record; /* how many the stream had before it, overwritten ones included */
    uint32_t records;
    uint32_t size;
    uint8_t bytes[SUB_BUFFER_MAX_BYTES];
};

/* The number of the sub-buffer that writers are filling; 0 if there is none. */
uint64_t ring_newest(const struct ring *ring);

/* How many records the stream has ever had. Also gives ring_newest(). */
uint64_t ring_count(const struct ring *ring, uint64_t *newest);

/* Takes the oldest unread piece of sub-buffers up to number `last`. False if there is nothing new. */
bool ring_read(struct ring_reader *reader, uint64_t last, struct ring_piece *piece);
