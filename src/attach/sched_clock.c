#include "attach/sched_clock.h"

#include "base/io.h"
#include "base/proc/lists.h"
#include "base/proc/stat.h"
#include "clock/clock.h"

#include <sched.h>
#include <string.h>

#define TICK_NS (10 * NS_PER_MS)
#define SCHED_BYTES 4096
#define LAST_RAN "\nse.exec_start"
#define LAST_COUNTED "\nse.avg.last_update_time"

/*
 * Returns the number on the line `name`, or 0 if there is no such line. A time that is printed as
 * milliseconds with six decimals is returned in nanoseconds.
 */
static uint64_t field_value(const char *text, const char *name)
{
    const char *line = strstr(text, name);
    const char *colon = line ? strchr(line, ':') : NULL;
    char *rest;
    uint64_t value = colon ? strtoull(colon + 1, &rest, 10) : 0;
    return colon && *rest == '.' ? value * NS_PER_MS + strtoull(rest + 1, NULL, 10) : value;
}

static struct cpu_clock read_cpu_clock(int cpu)
{
    char text[SCHED_BYTES] = "";
    cpu_set_t before;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_getaffinity(0, sizeof before, &before) < 0 || sched_setaffinity(0, sizeof only, &only) < 0)
        return (struct cpu_clock){.is_read = true};
    /* Reading our CPU time makes the scheduler bring the times in our own file up to date. */
    clock_ns(CLOCK_THREAD_CPUTIME_ID);
    read_short_file("/proc/thread-self/sched", sizeof text, text);
    struct cpu_clock clock = {true, field_value(text, LAST_RAN), field_value(text, LAST_COUNTED),
                              clock_ns(CLOCK_MONOTONIC)};
    sched_setaffinity(0, sizeof before, &before);
    return clock;
}

/*
 * Whether the thread's load-tracking clock agrees with the scheduler's clock. It falls behind while a CPU
 * runs at a low frequency, and for the threads of a cgroup while that is throttled.
 */
static bool shares_load_clock(const struct target *target, pid_t tid, const struct cpu_clock *clock)
{
    char ours[4096];
    char theirs[sizeof ours];
    return clock->load_ns + TICK_NS > clock->own_ns &&
           read_short_file("/proc/thread-self/cgroup", sizeof ours, ours) == 0 &&
           target_read_thread_file(target, tid, "cgroup", sizeof theirs, theirs) == 0 &&
           strcmp(ours, theirs) == 0;
}

uint64_t sched_clock_last_ran(const struct target *target, pid_t tid, int cpu, struct cpu_clock *clock)
{
    char text[SCHED_BYTES];
    *clock = clock->is_read ? *clock : read_cpu_clock(cpu);
    target_read_thread_file(target, tid, "sched", sizeof text, text);
    uint64_t last_ran = field_value(text, LAST_RAN);
    /*
     * If a thread is migrated just after it has gone to sleep, the kernel clears its LAST_RAN. LAST_COUNTED
     * then has the time of the migration.
     */
    if (!last_ran && shares_load_clock(target, tid, clock))
        last_ran = field_value(text, LAST_COUNTED);
    if (!last_ran || !clock->own_ns || target_sleeping_cpu(target, tid) != cpu)
        return 0;
    uint64_t waited = excess_over(clock->own_ns, last_ran);
    return waited ? excess_over(clock->monotonic_ns, waited - waited / SLEW_PARTS)
                  : clock_ns(CLOCK_MONOTONIC);
}

uint64_t *sched_clock_lost_times(void)
{
    uint64_t *lost_ns = allocate_zeroed(CPU_SETSIZE, sizeof *lost_ns);
    AUTO_PROC_CLOSE struct proc_file stat = PROC_FILE(proc_open("stat"), 4 * KB);
    /*
     * Only a kernel that accounts for interrupt time leaves that time out, and any other shows an `irq` of 0.
     */
    for (struct proc_cpu_times times; proc_next_cpu_times(&stat, &times);)
        if (times.cpu != PROC_ALL_CPUS && times.cpu < CPU_SETSIZE)
            lost_ns[times.cpu] = (times.steal + (times.irq ? times.irq + times.softirq : 0)) * TICK_NS;
    return lost_ns;
}
