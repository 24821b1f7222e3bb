/* Merges a trace's streams by time. */
#pragma once

#include "read/calls.h"

/* The streams that have records left, as a binary heap with the earliest head first. */
struct merge {
    struct stream *streams;
    size_t stream_count;
    struct stream **heap;
    size_t heap_count;
    uint64_t complete_until; /* after this, the collector may yet add records, or none is wanted yet */
};

/* `plan` may be NULL, for all records. If not, it must outlive the merge. */
void merge_init(struct merge *merge, struct trace *trace, const struct plan *plan);
void merge_deinit(struct merge *merge);

/* Call it after streams have been refilled. */
void merge_gather(struct merge *merge);
/* Gives `calls` the records up to `until`. */
void merge_consume(struct merge *merge, struct calls *calls, uint64_t until);

static inline uint64_t merge_next_time(const struct merge *merge)
{
    return merge->heap_count ? merge->heap[0]->head.time : UINT64_MAX;
}
