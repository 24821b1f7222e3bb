#include "clock/clock.h"

#include "base/io.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

/* It reads the vDSO's symbols itself, because a static program with the control library has no dlopen(). */
vdso_clock *clock_find_vdso(void)
{
    const char *image = (const char *)getauxval(AT_SYSINFO_EHDR);
    const ElfW(Ehdr) *header = (const void *)image;
    for (size_t i = 0; image && i < header->e_shnum; i++) {
        const ElfW(Shdr) *sections = (const void *)(image + header->e_shoff);
        if (sections[i].sh_type != SHT_DYNSYM)
            continue;
        const ElfW(Sym) *symbols = (const void *)(image + sections[i].sh_offset);
        const char *names = image + sections[sections[i].sh_link].sh_offset;
        for (size_t at = 0; at < sections[i].sh_size / sizeof *symbols; at++)
            if (strcmp(names + symbols[at].st_name, VDSO_CLOCK_GETTIME) == 0)
                return (vdso_clock *)(image + symbols[at].st_value);
    }
    return NULL;
}

uint64_t clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

/* The kernel drops the CPU's counter from this list when it finds it unstable or unequal between CPUs. */
static bool kernel_trusts_counter(void)
{
    char sources[256];
    read_short_file("/sys/devices/system/clocksource/clocksource0/available_clocksource", sizeof sources,
                    sources);
    char *rest = sources;
    for (const char *source; (source = strsep(&rest, " "));)
        if (strcmp(source, COUNTER_CLOCKSOURCE) == 0)
            return true;
    return false;
}

const char *trace_clock_name(uint32_t clock)
{
    static const char *const names[TRACE_CLOCK_COUNT] = {
        [TRACE_CLOCK_LOCAL] = "local",       [TRACE_CLOCK_GLOBAL] = "global",
        [TRACE_CLOCK_COUNTER] = "counter",   [TRACE_CLOCK_MONO] = "mono",
        [TRACE_CLOCK_BOOT] = "boot",         [TRACE_CLOCK_TAI] = "tai",
        [TRACE_CLOCK_MONO_RAW] = "mono_raw", [TRACE_CLOCK_CPU] = COUNTER_TRACE_CLOCK,
    };
    return names[clock];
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
    case TRACE_CLOCK_CPU:
        return (struct clock_plan){TICKS_CPU, CLOCK_MONOTONIC};
    default:
        return (struct clock_plan){kernel_trusts_counter() ? TICKS_CPU : TICKS_POSIX, CLOCK_MONOTONIC};
    }
}

uint32_t clock_read_cost(struct clock_plan plan)
{
    enum {
        READS = 32,
        ROUNDS = 8,
    };
    uint64_t least = UINT32_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t times[READS + 1];
        for (int read = 0; read <= READS; read++)
            times[read] = plan.source == TICKS_CPU ? cpu_ticks() : clock_ns(plan.posix_clock);
        least = min_u64(least, times[READS] - times[0]);
    }
    return plan.source == TICKS_COUNTER ? 0 : (uint32_t)(least / READS);
}
