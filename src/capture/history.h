/*
 * What one set of rings would have held at any recent time, had snapshots not spread the records over several
 * trace buffers. So a snapshot that closely follows another still has all that led up to it.
 */
#pragma once

#include "ring/ring_reader.h"
#include "shm/live_instance.h"

struct history;

struct history *history_create(const struct live_instance *instance);
void history_destroy(struct history *history);

/*
 * Adds what was written during that turn, and keeps a ring's length of what came before. If writers have come
 * round to its trace buffer again, it forgets all and gives false.
 */
bool history_add_swap(struct history *history, uint16_t swap);

/* Once writing has stopped: counts what a preempted writer left in a trace buffer after it had been read. */
void history_finish(struct history *history);

enum history_reach {
    REACH_WHOLE,
    REACH_PART, /* later records have overwritten much of what led up to it */
    REACH_NONE,
};

/* How much it has of what was written up to that time, on that CPU and on the others. */
enum history_reach history_reach(const struct history *history, uint32_t cpu, uint64_t time);

typedef void piece_visitor(void *context, uint32_t stream, const struct ring_piece *piece);

/* A ring's length of each stream, up to that time. The oldest pieces come first. */
void history_visit(const struct history *history, uint64_t until, piece_visitor *visit, void *context);
