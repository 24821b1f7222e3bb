/*
 * A ring is a number of sub-buffers, which are filled one after another, and a cursor. The cursor's commit
 * word says how far the writing has come. Its fields, from the highest bit down, are:
 *
 *   lap:16 | break:1 | zero:1 | records in this sub-buffer:14 | offset of the next free byte:32
 *
 * A writer fills bytes past the commit word, then publishes them with one store to it. The offset counts from
 * the start of the trace buffer, so no two of its rings ever hold the same word. A thread that finds the word
 * that it last stored therefore knows that nobody has written here since, and that it has itself written
 * nowhere else. Its run can then go on. Otherwise it starts a new run with a sync record (see append.h).
 *
 * Sub-buffer number n (from 1) lives at index (n - 1) % count. A writer stores the new number before it
 * overwrites the records of a reused sub-buffer. A reader copies the records, and then checks the number
 * again.
 */
#pragma once

#define COMMIT_RECORDS_SHIFT 32
#define COMMIT_CLOSED_SHIFT 46
#define COMMIT_LAP_SHIFT 48

#ifndef __ASSEMBLER__

#include "base/base.h"

/* Makes the next writer start a run, since no writer stores a word that has it. */
#define COMMIT_BREAK (UINT64_C(1) << (COMMIT_CLOSED_SHIFT + 1))

#define SUB_BUFFER_MIN_BYTES (4 * KB)
#define SUB_BUFFER_MAX_BYTES (64 * KB)

struct stream_cursor {
    _Alignas(64) uint64_t commit; /* 0 until the first record */
    uint64_t closed; /* not 0 while nothing may be written; the fast paths add it to the commit word */
    uint64_t holder; /* a pool ring's lock: the writer's thread id << 32 | its owner mark, or 0 if free */
    /* The rest is on a cache line of its own, because readers store here. */
    _Alignas(64) uint64_t consumed; /* the last sub-buffer that the reader is done with */
    uint64_t records_read;          /* how many records trace_pipe has taken, or a clear has skipped */
    uint64_t records_cleared;       /* the stream's count at the last clear */
    uint64_t dropped_cleared;       /* the value of `dropped` at the last clear */
    uint64_t records_consumed;      /* how many records pipes have taken since the last clear */
    uint64_t dropped;               /* records that found no room here */
    uint64_t read_until;            /* see buffer_read_until() */
    uint32_t unready; /* how many sub-buffers at the ring's end have no memory; writers skip them */
};

struct sub_buffer {
    uint64_t number;
    uint64_t records_before; /* in all earlier sub-buffers of this stream */
    uint64_t final_commit;   /* the last commit word in it; valid once writers have left it */
};

_Static_assert(sizeof(struct stream_cursor) == 128 && sizeof(struct sub_buffer) == 24, "ring layout");

/* One process's private, checked view of a ring. */
struct ring {
    struct stream_cursor *cursor;
    uint8_t *buffer; /* the start of the trace buffer, from which offsets count */
    uint32_t offset; /* of the first sub-buffer, a multiple of sub_bytes */
    uint32_t sub_bytes;
    uint32_t sub_count;
};

static inline uint32_t commit_offset(uint64_t commit)
{
    return (uint32_t)commit;
}

static inline uint32_t commit_records(uint64_t commit)
{
    return (commit >> COMMIT_RECORDS_SHIFT) & ((1U << (COMMIT_CLOSED_SHIFT - COMMIT_RECORDS_SHIFT)) - 1);
}

static inline uint64_t commit_advance(uint64_t commit, uint32_t bytes, uint32_t records)
{
    return (commit & ~COMMIT_BREAK) + bytes + ((uint64_t)records << COMMIT_RECORDS_SHIFT);
}

/* False for a ring with no record yet, and for a scribbled word. */
static inline bool ring_holds(const struct ring *ring, uint64_t commit)
{
    return commit_offset(commit) - ring->offset < ring->sub_bytes * ring->sub_count && commit % 4 == 0;
}

/* How many bytes of its sub-buffer `commit` covers. Always less than the whole. */
static inline uint32_t ring_filled(const struct ring *ring, uint64_t commit)
{
    return commit_offset(commit) & (ring->sub_bytes - 1);
}

static inline struct sub_buffer *ring_current(const struct ring *ring, uint64_t commit)
{
    return (struct sub_buffer *)(ring->buffer + commit_offset(commit) - ring_filled(ring, commit));
}

static inline bool ring_has_memory_for(const struct ring *ring, uint64_t number)
{
    /* Pairs with grow_ring()'s store to `unready`, which follows the allocation. */
    return (number - 1) % ring->sub_count + LOAD_ACQUIRE(ring->cursor->unready) < ring->sub_count;
}

static inline uint32_t ring_usable_subs(const struct ring *ring)
{
    return (uint32_t)excess_over(ring->sub_count, LOAD(ring->cursor->unready));
}

/* How many of the sub-buffers up to this number have not been skipped. The ring must not have grown. */
static inline uint64_t ring_subs_through(const struct ring *ring, uint64_t number)
{
    uint32_t usable = ring_usable_subs(ring);
    return number / ring->sub_count * usable + min_u64(number % ring->sub_count, usable);
}

/* The commit word at the very start of sub-buffer `number`. */
static inline uint64_t ring_opening(const struct ring *ring, uint64_t number)
{
    uint64_t lap = (number - 1) / ring->sub_count;
    uint64_t index = (number - 1) % ring->sub_count;
    return lap << COMMIT_LAP_SHIFT | (ring->offset + index * ring->sub_bytes);
}

#endif
