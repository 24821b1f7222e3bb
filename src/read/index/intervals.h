/*
 * Divides a trace into *intervals* of a few million records, and replays them on all CPUs. A call that is
 * open at the checkpoint between two intervals comes to the sinks in parts, as events with
 * EVENT_AT_CHECKPOINT, whose times add up. The checkpoints follow from the trace alone, so no answer depends
 * on the number of CPUs.
 */
#pragma once

#include "read/index/index.h"
#include "read/replay.h"

/* A zeroed struct has none. */
struct intervals {
    ARRAY(uint64_t) starts; /* in ticks. The first is 0 */
};

/* index_is_possible() must hold. There is just one if the trace cannot be divided. */
void intervals_init(struct intervals *intervals, struct trace *trace, progress_callback *progress);

/* How many workers to use: one for each CPU, unless the streams are so many that this takes much memory. */
unsigned intervals_workers(const struct intervals *intervals, const struct trace *trace);

struct interval_work {
    const bool *wanted; /* by interval; NULL for all. The sinks may get others too */
    unsigned workers;
    /* A sink for each worker. Each gets whole intervals, and all have the same settings. */
    struct sink **sinks;
    /* If not NULL, it is called on the worker's thread after each interval. A stack's index may then be
     * reused. */
    void (*end_interval)(struct sink *sink, size_t interval);
    progress_callback *progress;
    unsigned reasons; /* the result, as from replay(), if all intervals are wanted */
};

/* Returns false if the parts of some call do not add up after all, as in a damaged trace. It stops early
 * then. */
bool intervals_replay(const struct intervals *intervals, struct trace *trace, struct interval_work *work);
