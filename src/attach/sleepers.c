/*
 * The kernel shows no deadline of a sleeping thread. But /proc/PID/task/TID/sched has the time at which the
 * thread last ran, by a clock that is private to its CPU. Our own file has the present by that clock, while
 * we run on that CPU. The clock leaves out interrupts and stolen time, and a thread may have woken in vain
 * during its call. Both make the wait seem shorter, so a deadline that is worked out from it is never early.
 *
 * Root can correct it by the kernel's list of timers (hold.c). Otherwise /proc/stat bounds what the clock has
 * left out. Where that bound is too wide, or the file does not tell, the wait is waited out, and the next is
 * dated by when it is first seen. So is a call that wakes whenever it makes progress.
 */
#include "attach/sleepers.h"

#include "arch/arch.h"
#include "attach/helper.h"
#include "attach/timers.h"
#include "base/io.h"
#include "base/proc/lists.h"
#include "base/proc/stat.h"
#include "clock/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

/* To start a wait again that is no older than this delays it about as much as a stop does. */
#define FRESH_NS (20 * NS_PER_MS)
/* NTP may slow CLOCK_MONOTONIC down by one part in this many. */
#define SLEW_PARTS 2000
/* An event loop with a longer timeout is not waited out, or no idle server could be attached to. */
#define LONG_EPOLL_NS (3 * NS_PER_S)
#define LOOK_AGAIN_NS (5 * NS_PER_MS)
#define TICK_NS (10 * NS_PER_MS)
/* A timeout that counts in ticks may end late by one part in this many. */
#define TIMER_WHEEL_PARTS 7
/* A thread that has been running for this long is taken to have left its transfer. */
#define MIDWAY_RUN_NS (100 * NS_PER_MS)
#define SCHED_BYTES 4096
#define LAST_RAN "\nse.exec_start"
#define LAST_COUNTED "\nse.avg.last_update_time"

static bool read_thread_file(const struct target *target, pid_t tid, const char *name, size_t size,
                             char *text)
{
    AUTO_FREE char *path = string_format("/proc/%d/task/%d/%s", target->pid, tid, name);
    return read_short_file(path, size, text) == 0;
}

/* False if the thread runs, or sleeps outside any call. */
static bool read_call(const struct target *target, pid_t tid, struct call *call)
{
    char text[256];
    char *rest = text;
    if (!read_thread_file(target, tid, "syscall", sizeof text, text) || *text < '0' || *text > '9')
        return false;
    *call = (struct call){.number = strtol(text, &rest, 10), .result = -EINTR};
    for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = strtoull(rest, &rest, 16);
    return true;
}

/* Returns its CPU, or -1 unless it is in a sleep that a signal ends. */
static int cpu_of_sleeper(const struct target *target, pid_t tid)
{
    struct proc_stat stat = proc_stat_of_thread(target->pid, tid);
    return stat.state == 'S' ? (int)stat.cpu : -1;
}

static int open_runs(const struct target *target, pid_t tid)
{
    AUTO_FREE char *path = string_format("/proc/%d/task/%d/schedstat", target->pid, tid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* 0 if the kernel does not count them. */
static uint64_t read_runs(int fd)
{
    char text[96] = "";
    const char *last = pread(fd, text, sizeof text - 1, 0) > 0 ? strrchr(text, ' ') : NULL;
    return last ? strtoull(last, NULL, 10) : 0;
}

/* In nanoseconds, which some lines print as milliseconds with six decimals. 0 if there is no such line. */
static uint64_t sched_time(const char *text, const char *name)
{
    const char *line = strstr(text, name);
    const char *colon = line ? strchr(line, ':') : NULL;
    char *rest;
    uint64_t value = colon ? strtoull(colon + 1, &rest, 10) : 0;
    return colon && *rest == '.' ? value * NS_PER_MS + strtoull(rest + 1, NULL, 10) : value;
}

struct cpu_clock {
    bool is_read;
    uint64_t own_ns;  /* 0 if we may not run there */
    uint64_t load_ns; /* the clock by which load is tracked */
    uint64_t monotonic_ns;
};

static struct cpu_clock read_cpu_clock(int cpu)
{
    char text[SCHED_BYTES] = "";
    cpu_set_t before;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_getaffinity(0, sizeof before, &before) < 0 || sched_setaffinity(0, sizeof only, &only) < 0)
        return (struct cpu_clock){.is_read = true};
    /* This brings the time in our file up to date. */
    clock_ns(CLOCK_THREAD_CPUTIME_ID);
    read_short_file("/proc/thread-self/sched", sizeof text, text);
    struct cpu_clock clock = {true, sched_time(text, LAST_RAN), sched_time(text, LAST_COUNTED),
                              clock_ns(CLOCK_MONOTONIC)};
    sched_setaffinity(0, sizeof before, &before);
    return clock;
}

/* That clock falls behind while a CPU runs slowly, and for a cgroup while that is throttled. */
static bool shares_load_clock(const struct target *target, pid_t tid, const struct cpu_clock *clock)
{
    char ours[4096];
    char theirs[sizeof ours];
    return clock->load_ns + TICK_NS > clock->own_ns &&
           read_short_file("/proc/thread-self/cgroup", sizeof ours, ours) == 0 &&
           read_thread_file(target, tid, "cgroup", sizeof theirs, theirs) && strcmp(ours, theirs) == 0;
}

/* 0 if it cannot be told. */
static uint64_t find_beginning(const struct target *target, pid_t tid, int cpu, struct cpu_clock *clock)
{
    char text[SCHED_BYTES];
    *clock = clock->is_read ? *clock : read_cpu_clock(cpu);
    read_thread_file(target, tid, "sched", sizeof text, text);
    uint64_t last_ran = sched_time(text, LAST_RAN);
    /* A thread that is moved to another CPU just after it has gone to sleep keeps only the time of the move.
     */
    if (!last_ran && shares_load_clock(target, tid, clock))
        last_ran = sched_time(text, LAST_COUNTED);
    if (!last_ran || !clock->own_ns || cpu_of_sleeper(target, tid) != cpu)
        return 0;
    uint64_t waited = excess_over(clock->own_ns, last_ran);
    return waited ? excess_over(clock->monotonic_ns, waited - waited / SLEW_PARTS)
                  : clock_ns(CLOCK_MONOTONIC);
}

static struct sleeper *find_sleeper(const struct sleepers *sleepers, pid_t tid)
{
    for (size_t i = 0; i < sleepers->threads.count; i++)
        if (sleepers->threads.items[i].tid == tid)
            return &sleepers->threads.items[i];
    return NULL;
}

/* What one look knows of the CPUs. */
struct look {
    uint64_t began_ns;
    struct cpu_clock *clocks;
    uint64_t *lost_ns;
};

/* The time that each CPU's scheduler clock has left out since the boot. The caller frees it. */
static uint64_t *read_lost_times(void)
{
    uint64_t *lost_ns = allocate_zeroed(CPU_SETSIZE, sizeof *lost_ns);
    AUTO_PROC_CLOSE struct proc_file stat = PROC_FILE(proc_open("stat"), 4 * KB);
    /* Only a kernel that times its interrupts leaves them out, and any other shows none. */
    for (struct proc_cpu_times times; proc_next_cpu_times(&stat, &times);)
        if (times.cpu != PROC_ALL_CPUS && times.cpu < CPU_SETSIZE)
            lost_ns[times.cpu] = (times.steal + (times.irq ? times.irq + times.softirq : 0)) * TICK_NS;
    return lost_ns;
}

static uint64_t read_transfers(const struct target *target, pid_t tid)
{
    char text[512] = "";
    read_thread_file(target, tid, "io", sizeof text, text);
    return sched_time(text, "syscr") + sched_time(text, "syscw");
}

/* To have run does not show that it has left its call. Other arguments do, or the end of the timeout. */
static void note_call(struct sleeper *sleeper, const struct call_plan *plan, uint64_t now_ns)
{
    uint64_t transfers = plan->wakes_midway ? read_transfers(plan->target, plan->tid) : 0;
    if (memcmp(&sleeper->call, &plan->call, sizeof plan->call) != 0 || transfers != sleeper->transfers ||
        (sleeper->ends_by_ns && sleeper->ends_by_ns <= now_ns && !sleeper->began_ns))
        sleeper->not_before_ns = sleeper->seen_ns;
    sleeper->call = plan->call;
    sleeper->transfers = transfers;
    sleeper->seen_ns = now_ns;
    sleeper->ends_by_ns = 0;
    sleeper->is_midway = false;
}

/* `has_run` says that the wait has begun since the last look. */
static void date_wait(struct sleeper *sleeper, const struct sleepers *sleepers, const struct target *target,
                      int cpu, bool has_run, const struct look *look)
{
    uint64_t began_ns = cpu < CPU_SETSIZE ? find_beginning(target, sleeper->tid, cpu, &look->clocks[cpu]) : 0;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    sleeper->began_ns = began_ns ? began_ns : now_ns;
    sleeper->doubt_ns = has_run ? excess_over(sleeper->began_ns, sleepers->looked_ns) : UINT64_MAX;
    if (began_ns) {
        uint64_t lost_ns = excess_over(look->lost_ns[cpu], has_run ? sleepers->lost_ns[cpu] : 0);
        sleeper->doubt_ns = min_u64(sleeper->doubt_ns, lost_ns + excess_over(now_ns, began_ns) / SLEW_PARTS);
    } else if (!sleeper->runs) {
        /* Without a count of runs, no wait can be told from the next. */
        sleeper->doubt_ns = 0;
    }
}

static bool is_long_epoll(const struct call_plan *plan)
{
    long number = plan->call.number;
    return plan->timeout_ns > LONG_EPOLL_NS &&
           (number == SYSTEM_CALL_EPOLL_WAIT || number == SYS_epoll_pwait || number == SYS_epoll_pwait2);
}

static bool may_end_late(const struct sleeper *sleeper, const struct call_plan *plan)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t age_ns = now_ns - sleeper->began_ns;
    if (sleeper->listed_timeout_ns || (plan->timeout_ns && plan->timeout_ns <= FRESH_NS))
        return false;
    if (plan->wakes_midway)
        return now_ns - sleeper->not_before_ns > FRESH_NS;
    if (plan->loss)
        return sleeper->doubt_ns > FRESH_NS || sleeper->doubt_ns + age_ns > FRESH_NS;
    /* A terminal's timeout may not be running yet. */
    if (age_ns > plan->timeout_ns + plan->timeout_ns / TIMER_WHEEL_PARTS)
        return false;
    return sleeper->doubt_ns > FRESH_NS && !(is_long_epoll(plan) && sleeper->doubt_ns != UINT64_MAX);
}

static void mark_fragile(struct sleepers *sleepers, const struct sleeper *sleeper, bool loses_result)
{
    sleepers->loses_result = loses_result;
    sleepers->fragile = sleeper->tid;
    sleepers->fragile_call = sleeper->call.number;
}

static void look_at(struct sleepers *sleepers, const struct target *target, pid_t tid,
                    const struct look *look)
{
    if (!find_sleeper(sleepers, tid))
        ARRAY_PUSH(sleepers->threads, (struct sleeper){.tid = tid, .seen_ns = sleepers->looked_ns});
    struct sleeper *sleeper = find_sleeper(sleepers, tid);
    AUTO_CLOSE int runs_file = open_runs(target, tid);
    uint64_t runs = read_runs(runs_file);
    bool has_run = sleepers->looked_ns && runs != sleeper->runs;
    uint64_t began_ns = runs && runs == sleeper->runs ? sleeper->began_ns : 0;
    sleeper->runs = runs;
    sleeper->began_ns = began_ns;
    sleeper->listed_timeout_ns = 0;
    struct call_plan plan = {.target = target, .tid = tid};
    if (!read_call(target, tid, &plan.call)) {
        sleeper->began_ns = 0;
        if (sleeper->is_midway && look->began_ns - sleeper->seen_ns < MIDWAY_RUN_NS)
            mark_fragile(sleepers, sleeper, false);
        return;
    }
    plan_call(&plan);
    note_call(sleeper, &plan, look->began_ns);
    int cpu = plan.loss || plan.timeout_ns ? cpu_of_sleeper(target, tid) : -1;
    if (cpu < 0) {
        sleeper->began_ns = 0;
        return;
    }
    if (!began_ns)
        date_wait(sleeper, sleepers, target, cpu, has_run, look);
    sleeper->ends_by_ns = plan.timeout_ns ? sleeper->began_ns + plan.timeout_ns : 0;
    if (sleepers->has_timer_list && plan.has_listed_timer && runs && plan.timeout_ns > FRESH_NS)
        sleeper->listed_timeout_ns = plan.timeout_ns;
    if (plan.loss == LOSES_RESULT || (!target->is_forced && may_end_late(sleeper, &plan))) {
        sleeper->is_midway = plan.wakes_midway;
        mark_fragile(sleepers, sleeper, plan.loss == LOSES_RESULT);
    }
}

static void look_at_all(struct sleepers *sleepers, const struct target *target)
{
    if (!sleepers->looked_ns) {
        struct sleep_timers timers = {0};
        sleepers->has_timer_list = timers_read(&timers);
        free(timers.items);
    }
    AUTO_FREE struct cpu_clock *clocks = allocate_zeroed(CPU_SETSIZE, sizeof *clocks);
    struct look look = {clock_ns(CLOCK_MONOTONIC), clocks, read_lost_times()};
    struct thread_ids ids = target_threads(target);
    sleepers->fragile = 0;
    for (size_t i = 0; i < ids.count; i++)
        look_at(sleepers, target, ids.items[i], &look);
    free(ids.items);
    free(sleepers->lost_ns);
    sleepers->lost_ns = look.lost_ns;
    sleepers->looked_ns = look.began_ns;
}

bool sleepers_await(struct sleepers *sleepers, const struct target *target, uint64_t deadline_ns)
{
    for (;; nanosleep(&(struct timespec){.tv_nsec = LOOK_AGAIN_NS}, NULL)) {
        look_at_all(sleepers, target);
        if (!sleepers->fragile || clock_ns(CLOCK_MONOTONIC) > deadline_ns || interruption_is_pending())
            return !sleepers->fragile;
    }
}

void sleepers_deinit(struct sleepers *sleepers)
{
    free(sleepers->threads.items);
    free(sleepers->lost_ns);
}

uint64_t sleepers_confirm(const struct sleepers *sleepers, const struct target *target, pid_t tid,
                          bool was_signalled, int *fd)
{
    const struct sleeper *sleeper = find_sleeper(sleepers, tid);
    if (!sleeper || !sleeper->began_ns || !sleeper->runs)
        return 0;
    *fd = open_runs(target, tid);
    return read_runs(*fd) == sleeper->runs + was_signalled ? sleeper->began_ns : 0;
}

uint64_t sleepers_listed_timeout(const struct sleepers *sleepers, pid_t tid)
{
    const struct sleeper *sleeper = find_sleeper(sleepers, tid);
    return sleeper ? sleeper->listed_timeout_ns : 0;
}

int sleepers_refusal(const struct sleepers *sleepers, const struct target *target, struct error *error)
{
    if (interruption_is_pending())
        return FAIL(error, EINTR, "interrupted; %s runs on, untraced", target->name);
    return FAIL(error, EBUSY,
                "thread %d of %s stays in a system call (number %ld) whose %s; try again when that has "
                "returned, or start the program with 'ftrail run'",
                sleepers->fragile, target->name, sleepers->fragile_call,
                sleepers->loses_result
                    ? "result a stop would change"
                    : "timeout a stop might start again or prolong (--force accepts that)");
}
