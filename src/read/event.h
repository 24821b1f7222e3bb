/* The one stream of events that every view reads, in order of time. Times and durations are in ticks. */
#pragma once

#include "event/event_format.h"
#include "read/quality.h"
#include "ring/imported.h"
#include "ring/record.h"

enum event_kind {
    EVENT_ENTRY,         /* a call begins. Exactly one EVENT_EXIT will end it */
    EVENT_EXIT,          /* a call ends */
    EVENT_CALL,          /* a whole call, with nothing inside it */
    EVENT_FUNCTION,      /* the function tracer saw a call */
    EVENT_RECORD,        /* an event or a marker of the program; `function` is its id */
    EVENT_LOST,          /* records are missing here; it has no thread */
    EVENT_HANDLER_BEGIN, /* a signal handler interrupts the thread */
    EVENT_HANDLER_END,
    EVENT_OFF_CPU,    /* the thread did not run for `duration`. It comes when that is over */
    EVENT_SWITCH,     /* the thread goes on with the calls of another stack, suspended for `duration` */
    EVENT_WAIT,       /* the thread waited for the recorder for `duration`. It comes when that is over */
    EVENT_THREAD_END, /* or a coroutine has ended. Its index may now be reused */
};

enum event_flag {
    EVENT_ENTRY_UNSEEN = 1, /* no EVENT_ENTRY came before this exit */
    EVENT_EXIT_UNSEEN = 2,  /* its record was lost, or the trace ends first */
    EVENT_INEXACT = 4,      /* the call lasted at least `duration`; how long is not known */
    EVENT_NOT_A_CALL = 8,   /* the call is counted elsewhere: in a fork's parent, say */
    EVENT_PREEMPTED = 16,   /* for EVENT_OFF_CPU; without it, the thread slept */
    EVENT_HAS_RESULT = 32,
    EVENT_END_INFERRED = 64,      /* with EVENT_INEXACT: no hook saw it return */
    EVENT_ENDS_WITH_THREAD = 128, /* with EVENT_INEXACT: it never returned, so `duration` is all there was */
    EVENT_UNTIMED = 256,          /* its times were not measured; see `estimates_times` in struct sink */
    EVENT_NEAR_CUT = 512,         /* with EVENT_UNTIMED: it may really lie outside of the selected time */
    /* The call goes on across a checkpoint (checkpoints.h). `duration` is how long it has lasted so far, also
     * for an entry.
     */
    EVENT_AT_CHECKPOINT = 1024,
    EVENT_HAS_VALUES = 2048, /* see call_values.h */
};

/* A signal handler has the flag of a hard interrupt. */
#define CONTEXT_HARDIRQ 0x08

/* A thread, and the stack that it runs on. */
struct task {
    uint32_t id;        /* trail-wide */
    uint32_t index;     /* of the stack; small, for views that keep an array */
    uint32_t coroutine; /* numbered from 1 as they appear; 0 on the thread's own stack */
    uint32_t tid;
    uint32_t pid; /* 0 if it is not known */
    uint32_t image;
    char name[4 * THREAD_NAME_BYTES]; /* safe to print */
};

struct event {
    uint8_t kind;
    uint16_t flags;
    uint32_t depth;
    uint32_t function;
    uint32_t parent;       /* the function that it is in, or 0 if that one's entry is not in the trace */
    uint16_t cpu;          /* may be CPU_UNKNOWN */
    uint16_t context;      /* the kernel's common_flags, and above them its common_preempt_count */
    uint16_t reasons;      /* why `duration` is not exact */
    uint16_t self_reasons; /* likewise, for `self` and `suspended` */
    const struct task *task;
    uint64_t time; /* of the exit for EVENT_EXIT; else of the start */
    uint64_t duration;
    uint64_t self;      /* time seen in the call itself, and not in its traced callees */
    uint64_t suspended; /* the part of `duration` in which the thread ran on other stacks */
    union {
        struct {                    /* EVENT_FUNCTION */
            uint64_t caller;        /* the return address */
            const uint8_t *details; /* NULL, or a struct call_details; valid only during the call */
        };
        struct event_record record; /* EVENT_RECORD; valid only during the call */
        uint64_t result;            /* with EVENT_HAS_RESULT: what the call returned */
        /* A sink that `adds_up_time` gets no results, but tracing's own part of `duration` and of `self`. */
        struct {
            uint64_t overhead;
            uint64_t self_overhead;
        };
        uint64_t lost; /* EVENT_LOST */
    };
};

/* GCC clears anything larger with a string instruction, which is slow to start. */
_Static_assert(sizeof(struct event) <= 80, "an event is small");

static inline bool event_is_pause(const struct event *event)
{
    return event->kind == EVENT_OFF_CPU || event->kind == EVENT_WAIT;
}

/* For an EVENT_EXIT or an EVENT_CALL. */
static inline uint64_t event_end(const struct event *event)
{
    return event->time + (event->kind == EVENT_CALL ? event->duration : 0);
}

/* How good the call's duration and self time are. */
static inline struct mark event_mark(const struct event *event)
{
    return mark_worse(mark_of(FIGURE_TOTAL, event->reasons), mark_of(FIGURE_SELF, event->self_reasons));
}

/* For an EVENT_FUNCTION. Only an imported log has repeats, or arguments. */
static inline struct call_details event_call_details(const struct event *event)
{
    struct call_details details = {0};
    if (UNLIKELY(event->details))
        __builtin_memcpy(&details, event->details, sizeof details);
    return details;
}

/* The arguments of an imported EVENT_FUNCTION. They are not yet safe to print. */
static inline struct span event_arguments(const struct event *event)
{
    struct span text =
        span_of(event->details ? (const char *)event->details + sizeof(struct call_details) : "");
    return (struct span){text.start, min_u64(text.length, FTRAIL_RECORD_MAX_BYTES)};
}

/* For a record of EVENT_ID_HWLAT. */
static inline struct hwlat_payload event_hwlat(const struct event *event)
{
    struct hwlat_payload sample = {0};
    __builtin_memcpy(&sample, event->record.bytes + FTRAIL_COMMON_BYTES,
                     min_u64(sizeof sample, event->record.size - FTRAIL_COMMON_BYTES));
    return sample;
}

/* `cpu` may be ALL_CPUS. A record whose CPU is not known counts as CPU 0's. */
static inline bool cpu_selects(uint32_t cpu, uint32_t of_record)
{
    return cpu == ALL_CPUS || cpu == (of_record == CPU_UNKNOWN ? 0 : of_record);
}

struct plain_call;
struct thread_state;

struct sink {
    void (*take)(struct sink *sink, const struct event *event);
    /* May be NULL. If not, the sink `adds_up_time`, and most calls go this way instead. See plain_calls.h. */
    void (*take_plain)(struct sink *sink, const struct thread_state *thread, const struct plain_call *calls,
                       size_t count);
    const bool
        *wants_values_of; /* by function id, or NULL. A plain call has lost its values, so these are none */
    bool adds_up_time; /* if set, calls have their overhead, and a leaf is cut at the end of the selected time
                          too */
    /*
     * If set, untimed calls get estimated times. They then come only with their thread's next true timestamp,
     * so other threads' later events may come first. Otherwise they have the times that their records repeat.
     */
    bool estimates_times;
    /* If not 0, the sink has no use for shorter calls and pauses, for records, or for any self time. */
    uint64_t least_ticks;
    bool ignores_self; /* it lets a narrowing by duration set that */
    bool
        wants_probes; /* such a narrowing must then pass on the records of events, which it otherwise drops */
    bool done;        /* the sink sets it to stop the replay */
};
