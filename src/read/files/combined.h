/* What the two sources that are made of other traces share: join.c's and merge.c's. */
#pragma once

#include "read/trace.h"

struct part_stack {
    size_t part;
    size_t index;
};

/* Each of them has this as its first member. */
struct combined_source {
    struct trace_source source;
    struct source_operations operations;
    struct trace **parts;
    bool seeks_slowly; /* to reach some pieces it must make many others, so an index would not pay */
    ARRAY(struct part_stack) stacks;
};

static inline struct combined_source *combined_of(const struct trace *trace)
{
    return trace->parts.count ? (struct combined_source *)trace->source : NULL;
}

/* Starts a trace that takes over the parts, which came from malloc. */
void combined_init(struct trace *trace, struct combined_source *combined, struct source_operations operations,
                   struct trace **parts, size_t count);

/* Reads one piece of a part. A piece that has gone since the file was opened counts as damaged. */
void combined_read_piece(struct trace *part, struct piece_reader *reader, struct stream_piece *piece);

/* Adds a remark, unless the trace has it already. */
void combined_add_remark(struct trace *trace, const char *remark);

/*
 * Each file of a recording repeats the catalog, and each recording of a program repeats its modules. A pool
 * holds every distinct entry once. A zeroed struct is empty.
 */
struct entry_pool {
    ARRAY(struct cursor) entries; /* each with its header */
    struct id_map by_hash;        /* from an odd hash to a number; a collision takes the next odd hash */
};

void entry_pool_deinit(struct entry_pool *pool);
/* Returns the entry's number. `entry` is copied if it is new. */
uint32_t entry_pool_add(struct entry_pool *pool, struct cursor entry);
/* Makes the trace's catalog a list of entries in the pool, and frees its symbols. */
void entry_pool_absorb(struct entry_pool *pool, struct trace *trace);
/* Gives a trace whose catalog is in a pool its own copy, and its symbols. */
void catalog_install(struct trace *trace);

/* As catalog_next(), but it also gives the whole entry. */
static inline bool catalog_next_entry(struct cursor *entries, uint32_t *type, struct cursor *entry)
{
    const uint8_t *start = entries->at;
    bool is_found = catalog_next(entries, type, entry);
    entry->at = start;
    return is_found;
}
