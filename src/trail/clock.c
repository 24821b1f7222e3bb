#include "trail/clock.h"

#include "base/io.h"

#include <string.h>

#define POINT_SAMPLES 16
#define CALIBRATION_NS (2 * NS_PER_MS)

uint64_t clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

/* The kernel drops the TSC from this list when it finds it unstable or unequal between CPUs. */
static bool kernel_trusts_tsc(void)
{
    char sources[256];
    read_short_file("/sys/devices/system/clocksource/clocksource0/available_clocksource", sizeof sources,
                    sources);
    char *rest = sources;
    for (const char *source; (source = strsep(&rest, " "));)
        if (strcmp(source, "tsc") == 0)
            return true;
    return false;
}

struct clock_plan clock_plan_for(enum trace_clock clock)
{
    switch (clock) {
    case TRACE_CLOCK_COUNTER:
        return (struct clock_plan){TICKS_COUNTER, CLOCK_MONOTONIC};
    case TRACE_CLOCK_MONO:
        return (struct clock_plan){TICKS_POSIX, CLOCK_MONOTONIC};
    case TRACE_CLOCK_MONO_RAW:
        return (struct clock_plan){TICKS_POSIX, CLOCK_MONOTONIC_RAW};
    case TRACE_CLOCK_BOOT:
        return (struct clock_plan){TICKS_POSIX, CLOCK_BOOTTIME};
    case TRACE_CLOCK_TAI:
        return (struct clock_plan){TICKS_POSIX, CLOCK_TAI};
    case TRACE_CLOCK_X86_TSC:
        return (struct clock_plan){TICKS_CPU, CLOCK_MONOTONIC};
    default:
        return (struct clock_plan){kernel_trusts_tsc() ? TICKS_CPU : TICKS_POSIX, CLOCK_MONOTONIC};
    }
}

struct clock_point clock_point_now(struct clock_plan plan)
{
    if (plan.source != TICKS_CPU) {
        uint64_t now = clock_ns(plan.posix_clock);
        return (struct clock_point){now, now};
    }
    /* The narrowest bracket is the one that nothing interrupted. */
    struct clock_point best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < POINT_SAMPLES; i++) {
        uint64_t before = cpu_ticks();
        uint64_t ns = clock_ns(plan.posix_clock);
        uint64_t width = cpu_ticks() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct clock_point){before + width / 2, ns};
        }
    }
    return best;
}

uint64_t clock_ticks_in(struct clock_plan plan, uint64_t ns)
{
    if (plan.source != TICKS_CPU || !ns)
        return ns;
    struct clock_point first = clock_point_now(plan);
    struct clock_point last = first;
    while (last.ns - first.ns < CALIBRATION_NS)
        last = clock_point_now(plan);
    return (uint64_t)((unsigned __int128)ns * (last.ticks - first.ticks) / (last.ns - first.ns));
}

double call_cost_ns(bool is_fast)
{
    struct clock_point start = {cpu_ticks(), clock_ns(CLOCK_MONOTONIC)};
    uint64_t ticks = call_cost_ticks(is_fast);
    return (double)ticks * (double)(clock_ns(CLOCK_MONOTONIC) - start.ns) /
           (double)max_u64(cpu_ticks() - start.ticks, 1);
}
