/* Rebuilds each thread's call stack from raw records, and turns them into events. */
#pragma once

#include "event/pairing.h"
#include "read/event.h"
#include "read/stream.h"

/* Open calls of one thread beyond this many are counted, but not timed. */
#define CALLS_MAX_OPEN (1U << 20)

struct open_call {
    struct call_entry entry; /* first, for OPEN_CALLS() */
    uint64_t self;
    uint64_t seen_until; /* where the first gap in the thread's records began; 0 if there was none */
    uint64_t self_until_gap;
    uint64_t suspended_before; /* its stack's, at its entry */
    uint8_t self_reasons;
    bool is_kernels; /* the collector recorded it, in the kernel */
};

/* The calls on a thread's own stack, or on a coroutine's. */
struct call_stack {
    uint32_t depth;
    uint32_t index;
    union stack_name name;
    uint64_t last_time;
    /* Only calls whose entry was seen. The levels between them belong to calls known by depth alone. */
    ARRAY(struct open_call) open;
    uint64_t unknown_self;            /* of the innermost call, if it is one of those */
    ARRAY(uint64_t) slow_callee_time; /* with tracing_thresh: by depth, within the call that ends next */
    uint64_t suspended;               /* so far, within the selected time */
    uint64_t doubted_until;           /* the last time that a switch to or from it was noticed late */
    uint64_t noticed_at;              /* the last switch to it, which took effect at the next time */
    uint64_t resumed_at;
    uint64_t switched_at;     /* as `noticed_at`, but also where no calls went on */
    uint64_t last_suspension; /* that ended then */
    bool may_be_shared; /* by coroutines that are copied in and out, whose calls would be paired wrongly */
    uint64_t gap_ended_at;
    uint32_t gaps; /* in its records. After one, the calls that seem open may have given way to others */
    bool has_gap;  /* its last records before it was left may be missing */
};

struct thread_state {
    struct task task;        /* first, for thread_of() */
    struct call_stack stack; /* the one that it runs on */
    uint16_t cpu;
    uint8_t flags; /* for all of its events */
    uint8_t handlers;
    uint16_t context;
    bool is_provisional; /* only runs with SYNC_BY_TID have told of it so far */
    bool is_preempted;
    uint64_t off_cpu_since; /* 0 while it runs */
    uint32_t runs;
    uint32_t result_of; /* the function whose exit comes next, if its result is known; else 0 */
    uint64_t result;
    uint64_t slow_call_suspended; /* for the one that comes next */
    uint32_t place;               /* in `threads`; also the index of its own stack */
    struct call_stack own;        /* while it runs on a coroutine's */
    char raw_name[THREAD_NAME_BYTES];
};

struct coroutine {
    struct thread_state *thread; /* that runs it, and holds its stack meanwhile; or NULL */
    struct task task;            /* as it last ran */
    uint16_t cpu;
    struct call_stack stack;
};

static inline const struct thread_state *thread_of(const struct event *event)
{
    return (const struct thread_state *)event->task;
}

/* Set the first six members and zero the rest. */
struct calls {
    struct sink *sink;
    const struct trace *trace;
    uint64_t from; /* nothing before this is emitted */
    bool untimed;
    uint16_t switch_id; /* of sched:sched_switch, or 0 */
    uint64_t horizon;   /* a record from outside may come at this time, and may lie within a leaf */
    uint64_t dropped;   /* as far as sync records have told */
    uint64_t found_at;  /* the time of what has shown that calls ended earlier, unseen */
    uint8_t reasons;    /* that hold for every figure */
    struct id_map places;
    struct id_map places_by_tid;          /* from thread_id_from_tid(), of the latest thread that had it */
    ARRAY(struct thread_state *) threads; /* by index; NULL where that is free, or a coroutine's */
    struct id_map coroutine_places;
    ARRAY(struct coroutine *) coroutines; /* likewise */
    uint32_t coroutines_seen;
    ARRAY(uint32_t) free_indexes;
};

/* Ends the calls that are still open: at `time`, or if that is 0, at their thread's last record. */
void calls_finish(struct calls *calls, uint64_t time);
void calls_deinit(struct calls *calls);

/* Takes the stream's records up to time `until`, and at least one. */
void calls_consume(struct calls *calls, struct stream *stream, uint64_t until);

void calls_emit_lost(struct calls *calls, uint16_t cpu, uint64_t time, uint64_t count);
