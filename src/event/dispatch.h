/*
 * The dispatcher: decides whether an event is recorded, and carries out the triggers of events and calls.
 *
 * The runtime and the collectors both use it. It runs in the thread that met the cause, never allocates, and
 * is safe in a signal handler. What differs between its callers, such as how a record is written, is in their
 * struct firing_ops.
 *
 * Each action belongs to a phase. Those that switch something on run before the cause is recorded, and those
 * that switch something off or take a snapshot run afterwards, so the cause is always in the trace. Hist
 * triggers run between the two, the oldest first, so the events that they generate follow their cause.
 */
#pragma once

#include "event/filter/filter.h"
#include "shm/buffer_swap.h"

struct hist_program;

/* What one instance's settings want of one event. */
struct event_plan {
    uint64_t triggers; /* a bit for each trigger that the event fires */
    /* A bit for each trigger that switches the event on or off. If there are any, they overrule `is_enabled`.
     */
    uint64_t switches;
    bool is_enabled;
    bool wants_stack;                                /* because of the option stacktrace */
    bool wants_user_stack;                           /* because of the option userstacktrace */
    const struct filter *conditions[TRIGGER_LIMIT];  /* each trigger's condition, or NULL */
    const struct hist_program *hists[TRIGGER_LIMIT]; /* NULL for a trigger of another kind */
};

static inline bool event_plan_is_on(const struct event_plan *plan, const struct instance_head *head)
{
    uint64_t switches = LOAD(plan->switches);
    return switches ? instance_has_switched_on(head, switches) : LOAD(plan->is_enabled);
}

/* The event or the call that fires triggers. */
struct trigger_cause {
    const struct event_format *format; /* NULL for a call */
    struct event_record record;        /* empty for a call */
    struct filter_context common;      /* `comm` has THREAD_NAME_BYTES */
    uint32_t function;                 /* 0 for an event */
    uint32_t image;                    /* of its process; 0 if that is not known */
    uint64_t duration_ns;              /* of a span, or of a timed call that has ended; else 0 */
    bool is_muted;                     /* set_event_pid leaves its thread out, so no table counts it */
    bool is_in_pool;                   /* its record goes to a pool ring, whatever `common.cpu` says */
};

enum trigger_phase {
    PHASE_BEFORE_RECORD,
    PHASE_STACK_TRACE,
    PHASE_AFTER_RECORD,
};

struct firing;
struct synthetic_values;

struct firing_ops {
    /* The time, in ticks, at which the actions of a phase take effect. */
    uint64_t (*time)(const struct firing *firing, enum trigger_phase phase);
    /* Records the event, and returns whether tracing_on and the like let it in. For event_dispatch() only. */
    bool (*record)(const struct firing *firing);
    /* Both are NULL for a caller that has no stack to record. */
    bool (*may_record_stack)(const struct firing *firing);
    void (*record_stack)(const struct firing *firing);
    /* Stores up to `most` return addresses, the innermost first, and returns how many. NULL likewise. */
    size_t (*walk_stack)(const struct firing *firing, uint64_t *addresses, size_t most);
    /* Does the work of synthetic_generate(). It is NULL for a call, whose triggers generate nothing. */
    void (*generate)(const struct firing *firing, uint64_t key, const struct synthetic_values *values);
};

/*
 * One cause on its way through the dispatcher. The caller sets the first four members, and zeroes the rest.
 */
struct firing {
    const struct firing_ops *ops;
    const void *context; /* for `ops` */
    struct trigger_context instance;
    struct trigger_cause cause;

    unsigned nesting;    /* a generated event has one more than its cause, and any other has 0 */
    uint64_t time;       /* of the current phase */
    uint64_t event_time; /* set only if a hist trigger reads it */
    /* Several triggers may ask for a stack trace or a snapshot, but each is taken only once. */
    bool wants_stack;
    bool wants_user_stack;
    bool wants_snapshot[SNAPSHOT_KINDS];
    uint64_t new_maximum; /* that of a hist trigger which wants the worst snapshot; else 0 */
};

/* Fires the event's triggers, and records it if it is on and passes `filter`, which may be NULL. */
void event_dispatch(struct firing *firing, const struct event_plan *plan, const struct filter *filter);

/*
 * A hook writes the record of a call itself, between calls of these two functions. `triggers` has a bit for
 * each trigger that fires. The second function records a stack trace if one of those triggers asks for it, or
 * if the caller has set `wants_stack`.
 */
void triggers_fire_before(struct firing *firing, uint64_t triggers);
void triggers_fire_after(struct firing *firing, uint64_t triggers);
