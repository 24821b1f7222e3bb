/*
 * Where a trace's records come from. A source has numbered streams, and hands each of them out as a series of
 * pieces, oldest first. Everything above this interface works alike for every source: a .trail file
 * (trail_file.c), a copy of a live trail's rings (live_copy.c), and rings that are followed (live_trace.c).
 */
#pragma once

#include "base/cursor.h"
#include "base/digest.h"
#include "shm/layout.h"

#include <sys/types.h>

/* Whole records of one stream. */
struct stream_piece {
    uint64_t first_record; /* how many records the stream had before it, lost ones included */
    uint32_t records;
    uint32_t size;
    const uint8_t *columns; /* format/columns.h; NULL if they are damaged */
    uint64_t offset;        /* where the piece lies in the source, for a report of damage */
};

/* One pass over one stream. */
struct piece_reader {
    /*
     * Returns whether there is another piece. Its columns are valid until the next call. A source that
     * follows writers may have more to give after it has returned false.
     */
    bool (*next)(struct piece_reader *reader, struct stream_piece *piece);
    void (*destroy)(struct piece_reader *reader);
    /* Makes this piece the next one, counting from 0. Only a source that describes its pieces has it. */
    void (*seek)(struct piece_reader *reader, uint64_t number);
};

/* What is known of a piece without reading it. */
struct piece_facts {
    uint64_t first_record;
    uint32_t records;
    struct cursor
        outline; /* format/outline.h; empty if the source has none for it. It lasts as long as the source */
};

struct trace_source;

struct source_operations {
    struct piece_reader *(*open_stream)(struct trace_source *source, uint32_t stream);
    /* Returns how many bytes of `shadow` it has filled, or a negative errno. NULL if there are no stacks. */
    ssize_t (*read_stack)(struct trace_source *source, size_t index, struct shadow_stack *shadow);
    void (*destroy)(struct trace_source *source);
    /*
     * NULL if the source can only be read from its start. With it, the source can be indexed (index/index.h),
     * and any thread may call it, open a stream and use that reader.
     */
    struct piece_facts (*describe_piece)(struct trace_source *source, uint32_t stream, uint64_t number);
};

/* Each kind of source has this as its first member. */
struct trace_source {
    const struct source_operations *operations;
    uint64_t bytes;         /* its size as it is stored */
    uint64_t first_damage;  /* the lowest offset at which damage has been found, or UINT64_MAX */
    struct digest identity; /* changes whenever the source does, so that summaries can be kept; else zero */
};

static inline struct trace_source source_make(const struct source_operations *operations, uint64_t bytes)
{
    return (struct trace_source){.operations = operations, .bytes = bytes, .first_damage = UINT64_MAX};
}

static inline void source_note_damage(struct trace_source *source, uint64_t offset)
{
    for (uint64_t first = LOAD(source->first_damage); offset < first; first = LOAD(source->first_damage))
        COMPARE_EXCHANGE(source->first_damage, first, offset);
}
