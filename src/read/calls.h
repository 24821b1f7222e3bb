/* Rebuilds each thread's call stack from raw records, and turns them into events. */
#pragma once

#include "read/event.h"
#include "read/stream.h"

/* Open calls of one thread beyond this many are counted, but not timed. */
#define CALLS_MAX_OPEN (1U << 20)

struct open_call {
    uint64_t entered;
    uint64_t self;
    uint64_t seen_until; /* where the first gap in the thread's records began; 0 if there was none */
    uint32_t function;
    uint32_t depth : 31;
    uint32_t is_kernels : 1;
};

struct thread_state {
    struct task task; /* first, for thread_of() */
    uint32_t depth;
    uint16_t cpu;
    uint8_t flags; /* for all of its events */
    uint8_t handlers;
    uint16_t context;
    bool is_provisional; /* only runs with SYNC_BY_TID have told of it so far */
    bool is_preempted;
    uint64_t off_cpu_since; /* 0 while it runs */
    uint64_t last_time;
    /* Only calls whose entry was seen. The levels between them belong to calls known by depth alone. */
    ARRAY(struct open_call) open;
    uint64_t unknown_self; /* of the innermost call, if it is one of those */
    uint32_t runs;
    uint32_t result_of; /* the function whose exit comes next, if its result is known; else 0 */
    uint64_t result;
    ARRAY(uint64_t) slow_callee_time; /* with tracing_thresh: by depth, within the call that ends next */
    char raw_name[THREAD_NAME_BYTES];
};

static inline const struct thread_state *thread_of(const struct event *event)
{
    return (const struct thread_state *)event->task;
}

/* Set the first five members and zero the rest. */
struct calls {
    struct sink *sink;
    uint64_t from; /* nothing before this is emitted */
    bool untimed;
    uint16_t switch_id; /* of sched:sched_switch, or 0 */
    uint64_t horizon;   /* a record from outside may come at this time, and may lie within a leaf */
    uint64_t dropped;   /* as far as sync records have told */
    struct id_map places;
    struct id_map places_by_tid;          /* from thread_id_from_tid(), of the latest thread that had it */
    ARRAY(struct thread_state *) threads; /* by index; NULL where free */
    ARRAY(uint32_t) free_indexes;
};

/* Ends the calls that are still open: at `time`, or if that is 0, at their thread's last record. */
void calls_finish(struct calls *calls, uint64_t time);
void calls_deinit(struct calls *calls);

/* Takes the stream's records up to time `until`, and at least one. */
void calls_consume(struct calls *calls, struct stream *stream, uint64_t until);

void calls_emit_lost(struct calls *calls, uint16_t cpu, uint64_t time, uint64_t count);
