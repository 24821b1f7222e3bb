/*
 * A trace's *index* is the outlines of all of its pieces (format/outline.h). A file lists most of them
 * itself. The rest are made by reading those pieces on all CPUs, and are kept in the store if they are many.
 *
 *     outlines ──► series_walk ──┬─► plan: the few pieces that a replay needs from before some time
 *                                └─► intervals: where a replay can be divided among threads
 *
 * All of it only saves time. Without it, a reader gives the same answers.
 */
#pragma once

#include "read/trace.h"

#define INDEX_VARIABLE "FTRAIL_INDEX"

/* Whether the environment asks for plain passes. */
bool index_is_off(void);

/* Whether the trace can have an index, and is large enough to gain from one. */
bool index_is_possible(const struct trace *trace);

static inline bool index_serves(const struct trace *trace)
{
    return index_is_possible(trace) && !index_is_off();
}

/* Completes the index. Call one of these before any other use of it, and before starting threads. */
void index_build(struct trace *trace, progress_callback *progress);
/* The same, unless that takes reading much of the trace. Returns whether the index is complete. */
bool index_load(struct trace *trace);
void index_destroy(struct trace_index *index);

/* The outline is empty if the piece is damaged. */
struct piece_facts index_piece(const struct trace *trace, uint32_t stream, uint64_t number);
