/*
 * A live instance as a trace that follows the writers. Each sub-buffer is copied from its ring only when the
 * replay reaches it, so the trace can be replayed once. For a trace that holds still, see live_copy.h.
 */
#pragma once

#include "read/replay.h"
#include "shm/live_instance.h"

struct live_trace;

enum live_reach {
    LIVE_ALL,      /* whatever the rings hold now, cleared or not */
    LIVE_FOLLOWS,  /* from where the last reader stopped, and on as writers add more */
    LIVE_FROM_NOW, /* from the sub-buffers that are being filled now, and on */
};

/* `cpu` may be ALL_CPUS; otherwise other CPUs' rings are left out, but not the pool. */
struct live_trace *live_trace_create(const struct live_instance *instance, enum live_reach reach,
                                     uint32_t cpu);
void live_trace_destroy(struct live_trace *live_trace);
struct trace *live_trace_of(struct live_trace *live_trace);

/* Whether the settings, the trace buffer or the catalog have changed since it was made. */
bool live_trace_is_stale(const struct live_trace *live_trace);
/*
 * Takes a new reference point for the clock, if one is due, and updates the count of stack switches that the
 * runtime noticed late.
 */
void live_trace_keep_time(struct live_trace *live_trace);
/*
 * Marks the records that `stepping` has replayed as consumed, for writers and later readers. The pool's rings
 * are included only with `in_pool_too`.
 */
void live_trace_consume(struct live_trace *live_trace, const struct stepping *stepping, bool in_pool_too);
