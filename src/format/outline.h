/*
 * The *outline* of a chunk of records says, in a few dozen bytes, which threads wrote them, when, and at
 * which depths. From the outlines alone, a reader can tell which chunks hold the entries of the calls that
 * are open at any moment, and leave the others packed.
 *
 * An outline lists *series*: a series is the runs of one thread in the chunk that follow each other with no
 * gap. It needs no pairing of calls, because an exit from an earlier run states its depth. So it costs the
 * recorder nothing for a short record.
 */
#pragma once

#include "base/cursor.h"
#include "ring/record.h"
#include "ring/ring.h"

#define NO_DEPTH UINT32_MAX

enum series_flag {
    SERIES_BY_TID = 1, /* its runs have SYNC_BY_TID */
    SERIES_HAS_CALLS = 2,
    SERIES_PASSES_TIME = 4, /* it has a record that says how far its thread has come */
    SERIES_HAS_DROPS = 8,
    SERIES_ENDS_THREAD = 16,
    /* Its records leave state in a reader that outlines do not describe, as a switch of stacks does. */
    SERIES_IS_OPAQUE = 32,
};

struct series {
    uint32_t thread; /* 0 for the records that continue the run of the stream's previous chunk */
    uint32_t tid;
    uint32_t identity; /* a hash of the thread's name, pid and image */
    uint32_t first_run;
    uint32_t runs;
    uint32_t depth;  /* that of its first sync record */
    uint32_t floor;  /* the least depth that an exit states, or NO_DEPTH */
    uint32_t anchor; /* the last such depth, or NO_DEPTH */
    uint32_t rise;   /* its entries less its short exits, since the anchor or else since its start */
    uint16_t flags;
    uint16_t last_event;
    /* Both are the latest time in the chunk so far. Without a thread, `last_time` has only the low bits. */
    uint64_t first_time;
    uint64_t last_time;
    uint64_t longest; /* of the durations that its records state */
};

/* The calls in a collector's series are the kernel's, which go on the thread's own stack. */
static inline bool series_is_opaque(const struct series *series)
{
    return (series->flags & SERIES_IS_OPAQUE) ||
           ((series->flags & SERIES_BY_TID) && (series->flags & SERIES_HAS_CALLS));
}

/* Its series follow, in the order of their first records. */
struct outline_head {
    uint32_t count;
    uint32_t last; /* the series that has the chunk's last run */
    uint64_t last_sync_time;
};

#define OUTLINE_MAX_SERIES (SUB_BUFFER_MAX_BYTES / sizeof(struct sync_record) + 1)
/* Each word of 32 bits is stored as a varint. */
#define OUTLINE_MAX_BYTES ((sizeof(struct outline_head) + OUTLINE_MAX_SERIES * sizeof(struct series)) / 4 * 5)
#define OUTLINE_RECENT_THREADS 256

struct outline_builder {
    struct outline_head head;
    uint64_t latest;
    uint16_t recent[OUTLINE_RECENT_THREADS]; /* by the low bits of a thread's id: its last series */
    struct series series[OUTLINE_MAX_SERIES];
    uint8_t bytes[OUTLINE_MAX_BYTES];
};

/* A chunk's records are added in their order. `low_time` is that of the last record that is being added. */
void outline_begin(struct outline_builder *builder);
void outline_add_short(struct outline_builder *builder, uint32_t entries, uint32_t exits, uint32_t low_time);
/* These two step over the record's payload. */
void outline_add_wide(struct outline_builder *builder, struct cursor *payloads, uint32_t low_time);
void outline_add_sized(struct outline_builder *builder, struct cursor *payloads, uint32_t low_time);
/* Returns the outline as it is stored. It lies within the builder, and is never empty. */
struct cursor outline_finish(struct outline_builder *builder);

/* All of the above, for a chunk's columns. The result has `failed` set if they are damaged. */
struct cursor outline_of_columns(struct outline_builder *builder, const uint8_t *columns, size_t size);

/* Returns false if the stored outline is malformed. `series` has room for OUTLINE_MAX_SERIES. */
bool outline_decode(struct cursor stored, struct outline_head *head, struct series *series);
