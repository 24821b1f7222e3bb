/* Rebuilds each thread's call stack from raw records, and turns them into events. */
#pragma once

#include "event/pairing.h"
#include "read/event.h"
#include "read/overhead.h"
#include "read/stream.h"

/* Open calls of one thread beyond this many are counted, but not timed. */
#define CALLS_MAX_OPEN (1U << 20)

struct open_call {
    struct call_entry entry; /* first, for OPEN_CALLS() */
    uint64_t self;
    uint64_t seen_until; /* when the first gap in the records after its entry began; 0 if none has */
    uint64_t self_until_gap;
    uint64_t suspended_before; /* the `suspended` of its stack when it was entered */
    uint64_t overhead_before;  /* likewise, the total of its `ledger` */
    uint64_t overhead_until_gap;
    uint64_t self_overhead_until_gap;
    struct overhead_account account;
    uint64_t late_by; /* how long after `entry.time` an untimed call is estimated to have begun */
    /* These two are kept only while `estimates` is set. */
    uint64_t callee_time;
    uint32_t callees;
    uint32_t arguments_at; /* where in its stack's `arguments`, plus 1; 0 if it has none */
    uint16_t self_reasons;
    bool is_kernels; /* the collector recorded it, in the kernel */
    bool is_untimed;
};

struct slow_callees {
    uint64_t time;
    uint64_t overhead;
};

/* The calls on a thread's own stack, or on a coroutine's. */
struct call_stack {
    uint32_t depth;
    uint32_t index;
    union stack_name name;
    uint64_t last_time;
    /* This holds only calls whose entries were seen. At the depths between them are unknown calls. */
    ARRAY(struct open_call) open;
    ARRAY(uint8_t) arguments; /* the records of values of those calls */
    uint64_t unknown_self;    /* the self time of the innermost call, if that is an unknown one */
    ARRAY(struct slow_callees) slow_callees; /* with tracing_thresh: by depth, the callees so far */
    struct overhead_ledger ledger;
    struct overhead_account unknown_account; /* goes with `unknown_self` */
    uint64_t
        overhead_before_gap; /* the ledger's total at the last gap, within which all unknown calls began */
    uint64_t suspended;      /* how long it has been suspended, within the selected time */
    uint64_t doubted_until;  /* the last time that a switch to or from it was noticed late */
    uint64_t noticed_at;     /* when the last switch to it was recorded; 0 if no calls went on */
    uint64_t resumed_at;
    uint64_t switched_at;     /* as `noticed_at`, but set at every switch to it */
    uint64_t last_suspension; /* the length of the suspension that ended at `resumed_at` */
    bool may_be_shared;       /* coroutines may be copied in and out of it, so calls may be paired wrongly */
    uint64_t gap_ended_at;
    uint32_t gaps;    /* how many its records have had. Calls may have ended unseen in each */
    bool has_gap;     /* its last records before it was left may be missing */
    bool has_untimed; /* it has had an untimed call, so `last_time` may not be a true one */
};

/* The time between two records of a stretch. See untimed.c for both words. */
struct segment {
    uint32_t owner; /* the untimed function whose self time it is; 0 for any other */
    uint32_t outer; /* with `is_entry`: the stretch's `innermost` before it */
    bool is_entry;  /* it starts with the owner's entry; else with a callee's exit, or with the stretch */
    bool is_known;
    double length;
    uint64_t end;
};

/* A thread's untimed records since its last true timestamp. */
struct stretch {
    ARRAY(struct segment) segments; /* empty if there are none */
    ARRAY(struct event) pauses;
    uint64_t stamp; /* the time that the records repeat */
    uint32_t
        innermost;  /* the segment that starts with the innermost open call's entry; 0 if that came earlier */
    uint32_t ended; /* how many of the stack's open calls have ended in it */
    uint16_t cpu;
    uint16_t context;
    const struct call_cost *costs;
};

/* What a function's timed calls say of its untimed ones. Times are in ticks. */
struct timed_sample {
    uint32_t count;
    uint64_t untimed_calls; /* since the last timed one */
    double self;            /* the means for a call */
    double segments;
    double segment; /* their ratio */
    double stall;   /* the last */
    double owed;
};

struct thread_state {
    struct task task;        /* first, for thread_of() */
    struct call_stack stack; /* the stack that it is running on */
    uint16_t cpu;
    uint16_t flags; /* enum event_flag, added to all of its events */
    uint8_t handlers;
    uint16_t context;
    bool is_provisional; /* so far it has appeared only in runs with SYNC_BY_TID */
    bool is_preempted;
    bool awaits_entries; /* its calls have had their exits at a checkpoint, and not yet their entries */
    bool has_passed_checkpoint;
    uint64_t heard_until;   /* the time of its last wide record or event, which may be after `last_time` */
    uint64_t slice;         /* that of `struct calls` at its last record */
    uint64_t off_cpu_since; /* 0 while it runs */
    const struct call_cost *costs; /* of the calls that it makes now, by level; NULL if none is charged */
    uint64_t most_debt;            /* follows from `costs` */
    uint32_t runs;
    uint32_t result_of; /* the function whose exit comes next, if its result is known; else 0 */
    uint64_t result;
    struct value_records ending; /* those of the record that is being taken, unless that is an entry */
    /* These two are for call_values_of(). The second is as in struct open_call, and takes precedence. */
    struct value_records shown;
    uint32_t shown_arguments_at;
    uint64_t slow_call_suspended; /* how long the WIDE_SLOW_CALL that comes next was suspended */
    uint32_t place;               /* in `threads`; also the index of its own stack */
    struct call_stack own;        /* its own stack, kept here while it runs on a coroutine's */
    struct stretch stretch;
    char raw_name[THREAD_NAME_BYTES];
};

struct coroutine {
    struct thread_state *thread; /* the thread that is running it and holds its stack, or NULL */
    struct task task;            /* the thread that ran it last */
    uint16_t cpu;
    struct call_stack stack;
};

static inline const struct thread_state *thread_of(const struct event *event)
{
    return (const struct thread_state *)event->task;
}

/* The state of one replay. Set the members up to `switch_id`, and `estimates`, and zero the rest. */
struct calls {
    struct sink *sink;
    const struct trace *trace;
    uint64_t from; /* nothing before this is emitted */
    uint64_t to;   /* the replay stops here */
    bool lacks_durations;
    bool finds_overhead;
    uint16_t switch_id; /* of sched:sched_switch, or 0 */
    bool adds_up_parts; /* see checkpoints_pass() */
    bool takes_plain_calls;
    bool has_broken_part;    /* the figures of some call reach back over a checkpoint */
    uint64_t slice;          /* changes with each slice of the replay */
    uint64_t horizon;        /* the earliest time at which a collector's record may yet come */
    uint64_t dropped;        /* the sum of the drops that sync records have reported */
    uint64_t found_at;       /* the time of the record that showed calls to have ended unseen */
    uint16_t reasons;        /* enum reason: those that apply to every figure, and REASON_UNTIMED */
    bool estimates;          /* the sink asks for estimates, and untimed calls have come or are expected */
    uint64_t learning_since; /* when `estimates` was set */
    ARRAY(struct timed_sample) samples; /* by function id */
    struct id_map places;
    struct id_map places_by_tid;          /* from thread_id_from_tid() to the last thread with that tid */
    ARRAY(struct thread_state *) threads; /* by index; NULL where that is free, or a coroutine's */
    struct id_map coroutine_places;
    ARRAY(struct coroutine *) coroutines; /* by index; NULL where that is free, or a thread's */
    uint32_t coroutines_seen;
    ARRAY(uint32_t) free_indexes;
};

/* Ends the calls that are still open: at `time`, or if that is 0, at their thread's last record. */
void calls_finish(struct calls *calls, uint64_t time);
void calls_deinit(struct calls *calls);

/* Takes the stream's records up to time `until`, and at least one. */
void calls_consume(struct calls *calls, struct stream *stream, uint64_t until);

void calls_emit_lost(struct calls *calls, uint16_t cpu, uint64_t time, uint64_t count);
