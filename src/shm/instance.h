/*
 * An instance is an independent trace, with its own settings and trace buffers. The first is the trail's top
 * directory. This file has the part of its state that changes without a change of settings.
 */
#pragma once

#include "shm/max_latency.h"
#include "shm/settings.h"
#include "shm/signature.h"

#define INSTANCE_LIMIT 8
#define TOP_INSTANCE 0

#define ERROR_LOG_ENTRIES 8
#define ERROR_LOG_ENTRY_BYTES 1024

/* Which trace buffer takes the records. It changes as one word. */
union buffer_choice {
    uint64_t word;
    struct {
        uint32_t serial; /* 0 while the trace buffers are being replaced */
        uint16_t set;    /* a process may swap buffers only if its buffer_set has this id; none has 0 */
        uint16_t swap;   /* counts the buffer swaps */
    };
};

enum collector_kind {
    COLLECTOR_OF_TRACER, /* the current tracer's own collector */
    COLLECTOR_OF_EVENTS, /* the scheduler's events, and the kernel's */
    COLLECTOR_OF_SIGNATURES,
    COLLECTOR_KINDS,
};

/* A process that records from outside. */
struct collector_process {
    uint32_t serial; /* the process ends when this changes */
    uint32_t pid;
    uint64_t pid_namespace;
    char name[16];        /* on its command line; it may lack a NUL */
    uint32_t has_started; /* a tracer's collector sets this once it is sampling */
    char problem[256];    /* or else says here why it could not start */
};

#define WAITING_PID_LIMIT 16

/* See collector.h. */
struct event_collector_state {
    uint32_t asked;
    uint32_t answered;
    uint64_t written_until; /* in ticks */
    uint64_t written_at_ns;
    uint64_t lost;                            /* records that the kernel had no room for */
    uint32_t waiting_pids[WAITING_PID_LIMIT]; /* pids that wait to be followed */
    uint32_t uses_kernel;
    uint32_t has_failed; /* `problem` affects more than the sched events */
    char problem[512];
};

#define SWITCH_LOG_ENTRIES 16

struct instance_head { // NOLINT(clang-analyzer-optin.performance.Padding): cache lines are kept apart
    /* Slow paths read this cache line, so nothing that changes often may share it. */
    _Alignas(64) union buffer_choice buffer;
    uint32_t on;      /* tracing_on */
    uint32_t version; /* of its settings, which lie in copy version % 2; 0 if there are none */
    uint32_t excludes_cpus;
    uint64_t excluded_cpus[BUFFER_MAX_CPUS / 64]; /* the complement of tracing_cpumask */

    _Alignas(64) uint64_t counter_clock;
    uint64_t dropped; /* records that were lost before they reached any ring */

    _Alignas(64) uint64_t max_latency_ns;
    uint64_t switched_on; /* a bit for each trigger whose target event is on, or whose table counts */
    uint64_t trigger_states[TRIGGER_LIMIT]; /* each one's id << 32 | what is left of its count */

    uint32_t max_latencies_noted;
    struct max_latency max_latency[MAX_LATENCY_NOTES];

    /* The collector writes its records late. These tell it how `buffer` and `on` stood at a record's time. */
    uint64_t swapped_at;
    uint32_t switches;
    uint64_t switch_log[SWITCH_LOG_ENTRIES]; /* the time << 1 | the new tracing_on */

    struct signature_requests signature_requests;

    /* Only the tools use the rest. */
    _Alignas(64) uint64_t dropped_seen; /* how many drops, in all, the last reader has taken */
    struct buffer_place
        unsettled[2 * BUFFER_SET_LIMIT]; /* the old and the new trace buffers, during a change */
    struct collector_process collectors[COLLECTOR_KINDS];
    struct event_collector_state collector;
    uint32_t tracer_samples; /* how many the current tracer's collector has numbered */
    uint32_t tracer_state;   /* for the current tracer and its collector to use as they like */
    /* The tracer that the snapshot was taken under, if it has changed since the buffer swap noted below. */
    struct tracer_traits snapshot_tracer;
    uint8_t has_snapshot_tracer; /* not a bool, because a stray write could give that an invalid value */
    uint16_t snapshot_tracer_swap;
    uint32_t errors;
    char error_log[ERROR_LOG_ENTRIES][ERROR_LOG_ENTRY_BYTES];
};

static inline bool instance_excludes(const struct instance_head *head, uint32_t cpu)
{
    return cpu < BUFFER_MAX_CPUS && (LOAD(head->excluded_cpus[cpu / 64]) >> cpu % 64 & 1);
}

static inline union buffer_choice instance_choice(const struct instance_head *head)
{
    return (union buffer_choice){LOAD_ACQUIRE(head->buffer.word)};
}

/* How many more times the trigger may fire. */
static inline uint32_t trigger_left(const struct instance_head *head, unsigned slot)
{
    return (uint32_t)LOAD(head->trigger_states[slot]);
}

/* For an event that is the target of the triggers `slots`. */
static inline bool instance_has_switched_on(const struct instance_head *head, uint64_t slots)
{
    return LOAD(head->switched_on) & slots;
}

static inline void instance_switch_events(struct instance_head *head, uint64_t slots, bool on)
{
    if (on)
        __atomic_fetch_or(&head->switched_on, slots, __ATOMIC_RELAXED);
    else
        __atomic_fetch_and(&head->switched_on, ~slots, __ATOMIC_RELAXED);
}

/*
 * Call this after a change of `on`, `buffer` or `excluded_cpus`. The fast paths read none of those, so it
 * opens or closes each ring's cursor to match. It is safe in a signal handler.
 */
void instance_update_cursors(const struct instance_head *head, const struct buffer_set *buffers);

/* Sets tracing_on. It is safe in a signal handler. */
void instance_switch(struct instance_head *head, const struct buffer_set *buffers, bool on, uint64_t now);
/* Whether tracing_on was set at `time`, which must be at most SWITCH_LOG_ENTRIES switches ago. */
bool instance_was_on(const struct instance_head *head, uint64_t time);
