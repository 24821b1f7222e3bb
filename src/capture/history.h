/*
 * The history of a recording with snapshots. Buffer swaps spread the records over several trace buffers, and
 * the history joins them again, so that it can give what a single trace buffer would have held at any recent
 * time. A snapshot that closely follows another therefore still has all that led up to it.
 */
#pragma once

#include "ring/ring_reader.h"
#include "shm/live_instance.h"

struct history;

struct history *history_create(const struct live_instance *instance);
void history_destroy(struct history *history);

/*
 * Adds the records that were written while the count of buffer swaps was `swap`, and keeps a ring's length of
 * the earlier ones. Returns whether those records were intact. If writers have already come round to that
 * trace buffer again, the history is emptied.
 */
bool history_add_swap(struct history *history, uint16_t swap);

/* Call it once writing has stopped. It counts records that were added to a trace buffer after it was read. */
void history_finish(struct history *history);

enum history_reach {
    REACH_WHOLE,
    REACH_PART, /* later records have overwritten much of what led up to it */
    REACH_NONE,
};

/* How much the history has of what was written up to `time`, on `cpu` and on the others. */
enum history_reach history_reach(const struct history *history, uint32_t cpu, uint64_t time);

typedef void piece_visitor(void *context, uint32_t stream, const struct ring_piece *piece);

/* Visits a ring's length of each stream, ending at the time `until`. The oldest pieces come first. */
void history_visit(const struct history *history, uint64_t until, piece_visitor *visit, void *context);
