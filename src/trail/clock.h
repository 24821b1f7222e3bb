/* What writers stamp records with, and how those ticks relate to nanoseconds. */
#pragma once

#include "base/base.h"

#include <time.h>

/* These numbers are saved in .trail files: only add to the lists. */
enum trace_clock {
    TRACE_CLOCK_LOCAL,
    TRACE_CLOCK_GLOBAL,
    TRACE_CLOCK_COUNTER,
    TRACE_CLOCK_MONO,
    TRACE_CLOCK_MONO_RAW,
    TRACE_CLOCK_BOOT,
    TRACE_CLOCK_TAI,
    TRACE_CLOCK_X86_TSC,
    TRACE_CLOCK_COUNT,
};

enum tick_source {
    TICKS_CPU,     /* the CPU's cycle counter */
    TICKS_POSIX,   /* nanoseconds of the POSIX clock */
    TICKS_COUNTER, /* a count of records */
};

struct clock_plan {
    uint32_t source;
    int32_t posix_clock; /* the clock that ticks are, or are converted to */
};

/* The same instant on both scales. */
struct clock_point {
    uint64_t ticks;
    uint64_t ns;
};

static inline uint64_t cpu_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

static inline uint64_t timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S)};
}

/* `rate` is times 2^32. */
static inline uint64_t scale_by(uint64_t amount, uint64_t rate)
{
    return (uint64_t)(((unsigned __int128)amount * rate) >> 32);
}

uint64_t clock_ns(clockid_t clock);
struct clock_plan clock_plan_for(enum trace_clock clock);
struct clock_point clock_point_now(struct clock_plan plan);
/* May take a few milliseconds, to measure the counter's rate. */
uint64_t clock_ticks_in(struct clock_plan plan, uint64_t ns);

/*
 * What tracing adds to a call, in ticks of the CPU: two reads of the clock, and about as much again. Without
 * the hooks' fast path it is more.
 */
static inline uint64_t call_cost_ticks(bool is_fast)
{
    enum {
        READS = 64,
        ROUNDS = 16,
    };
    uint64_t least = UINT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = cpu_ticks();
        for (int read = 1; read < READS; read++)
            cpu_ticks();
        least = min_u64(least, cpu_ticks() - start);
    }
    return least * (is_fast ? 4 : 12) / READS;
}

/* The same, for the tools. */
double call_cost_ns(bool is_fast);
