/*
 * The clocks that give records their times, in ticks. Every conversion to and from nanoseconds is made here.
 */
#pragma once

#include "base/system_call.h"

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
    TRACE_CLOCK_CPU,
    TRACE_CLOCK_COUNT,
};

enum tick_source {
    TICKS_CPU,     /* the CPU's cycle counter, less any suspend (steady_clock.h) */
    TICKS_POSIX,   /* nanoseconds of the POSIX clock */
    TICKS_COUNTER, /* a count of records */
};

struct clock_plan {
    uint32_t source;
    int32_t posix_clock; /* the clock that gives the ticks, or that they are converted to */
};

/* The same instant on both scales. */
struct clock_point {
    uint64_t ticks;
    uint64_t ns;
};

static inline uint64_t cpu_ticks(void)
{
    return arch_read_counter();
}

static inline uint64_t timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S)};
}

/* Both are fixed-point numbers with 32 fractional bits. */
struct tick_rate {
    uint64_t ns_per_tick;
    uint64_t ticks_per_ns;
};

#define TICKS_ARE_NS ((struct tick_rate){UINT64_C(1) << 32, UINT64_C(1) << 32})

/* The ratio times 2^32. It avoids a 128-bit division, for which the runtime would have to call libgcc. */
static inline uint64_t fixed_point_ratio(uint64_t dividend, uint64_t divisor)
{
    for (; divisor >> 32; divisor >>= 1)
        dividend >>= 1;
    return (dividend / divisor << 32) + (dividend % divisor << 32) / divisor;
}

/* The rate at which `ticks` take `ns`. */
static inline struct tick_rate tick_rate_of(uint64_t ticks, uint64_t ns)
{
    return ticks && ns ? (struct tick_rate){fixed_point_ratio(ns, ticks), fixed_point_ratio(ticks, ns)}
                       : TICKS_ARE_NS;
}

static inline struct tick_rate tick_rate_between(struct clock_point first, struct clock_point last)
{
    return tick_rate_of(excess_over(last.ticks, first.ticks), excess_over(last.ns, first.ns));
}

static inline uint64_t ticks_to_ns(struct tick_rate rate, uint64_t ticks)
{
    return (uint64_t)(((unsigned __int128)ticks * rate.ns_per_tick) >> 32);
}

static inline uint64_t ns_to_ticks(struct tick_rate rate, uint64_t ns)
{
    return (uint64_t)(((unsigned __int128)ns * rate.ticks_per_ns) >> 32);
}

/* These two convert a time that may be on either side of `point`. */
static inline uint64_t clock_ns_at(struct clock_point point, struct tick_rate rate, uint64_t ticks)
{
    return ticks >= point.ticks ? point.ns + ticks_to_ns(rate, ticks - point.ticks)
                                : excess_over(point.ns, ticks_to_ns(rate, point.ticks - ticks));
}

static inline uint64_t clock_ticks_at(struct clock_point point, struct tick_rate rate, uint64_t ns)
{
    return ns >= point.ns ? point.ticks + ns_to_ticks(rate, ns - point.ns)
                          : excess_over(point.ticks, ns_to_ticks(rate, point.ns - ns));
}

typedef int vdso_clock(clockid_t clock, struct timespec *time);

/* Asks the kernel directly, since a program may replace libc's clock_gettime(). `vdso` may be NULL. */
static inline uint64_t clock_read(vdso_clock *vdso, clockid_t clock)
{
    struct timespec now = {0};
    if (vdso)
        vdso(clock, &now);
    else
        SYSTEM_CALL(SYS_clock_gettime, clock, (long)&now);
    return timespec_ns(now);
}

/* These five are for the tools. */
vdso_clock *clock_find_vdso(void);
uint64_t clock_ns(clockid_t clock);
const char *trace_clock_name(uint32_t clock);
struct clock_plan clock_plan_for(enum trace_clock clock);
/* Measures how many of its own ticks a read of the clock takes. */
uint32_t clock_read_cost(struct clock_plan plan);
