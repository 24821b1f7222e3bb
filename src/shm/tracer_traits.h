/*
 * The part of a tracer's descriptor (tracers/tracer.h) that the runtime and the collectors act on. It is
 * plain data, and choosing a tracer copies it into the instance's settings. So the runtime holds no list of
 * tracers and none of their code. All zeros means that nothing but events is recorded.
 */
#pragma once

#include "base/base.h"

/* What the hooks record of a traced call. */
enum call_recording {
    CALLS_NOT_RECORDED,
    CALLS_AS_LIST,      /* its entry, with its caller */
    CALLS_AS_GRAPH,     /* its entry and its exit */
    CALLS_WITHIN_HOLDS, /* as a list, but only while the thread holds a lock; each hold is timed */
    CALL_RECORDING_COUNT,
};

enum tracer_flag {
    /* The trace is that of the worst delay alone, and is kept in a spare trace buffer (max_latency.h). */
    TRAIT_KEEPS_MAX_LATENCY = 1 << 0,
    /* The trace of that delay has the records of every thread, and not only those of the delayed one. */
    TRAIT_LATENCY_SHOWS_ALL_THREADS = 1 << 1,
    /* The collector of kernel events times how long a woken thread waits for a CPU. */
    TRAIT_TIMES_WAKEUPS = 1 << 2,
    /* Only threads with a real-time priority are timed. */
    TRAIT_REAL_TIME_ONLY = 1 << 3,
    /* tracing_thresh is for the tracer's own collector, and is never compared with the records' times. */
    TRAIT_OWNS_THRESH = 1 << 4,
};

/* It is aligned so that it can be loaded and stored as one word. */
struct tracer_traits {
    _Alignas(4)
        uint8_t number; /* identifies the tracer in .trail files: it never changes, and is never used again */
    uint8_t calls;      /* enum call_recording */
    uint16_t flags;     /* enum tracer_flag */
};

static inline bool tracer_has(struct tracer_traits traits, enum tracer_flag flag)
{
    return traits.flags & flag;
}

/* Loads traits from shared memory, where a stray write may have left any value. */
static inline struct tracer_traits tracer_traits_load(const struct tracer_traits *shared)
{
    struct tracer_traits traits;
    __atomic_load(shared, &traits, __ATOMIC_RELAXED);
    traits.calls %= CALL_RECORDING_COUNT;
    return traits;
}
