/*
 * The kernel shows no deadline of a sleeping thread. But /proc/PID/task/TID/sched has the time at which the
 * thread last ran, by a clock that is private to its CPU. Our own file has the present by that clock, while
 * we run on that CPU. The clock leaves out interrupts and stolen time, and a thread may have woken in vain
 * during its call. Both make the wait seem shorter, so a deadline that is worked out from it is never early.
 *
 * Where that file does not tell, the wait is waited out, and the next is dated by when it is first seen.
 */
#include "attach/sleepers.h"

#include "attach/helper.h"
#include "base/io.h"
#include "trail/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>

/* To start a wait again that is no older than this delays it about as much as a stop does. */
#define FRESH_NS (20 * NS_PER_MS)
/* NTP may slow CLOCK_MONOTONIC down by one part in this many. */
#define SLEW_PARTS 2000
#define LOOK_AGAIN_NS (5 * NS_PER_MS)
#define TICK_NS (10 * NS_PER_MS)
#define CPU_FIELD 39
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
    char text[1024];
    const char *at = read_thread_file(target, tid, "stat", sizeof text, text) ? strrchr(text, ')') : NULL;
    if (!at || strncmp(at, ") S", 3) != 0)
        return -1;
    for (int field = 2; at && field < CPU_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? (int)strtol(at, NULL, 10) : -1;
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

static void look_at(struct sleepers *sleepers, const struct target *target, pid_t tid,
                    struct cpu_clock *clocks)
{
    bool is_new = !find_sleeper(sleepers, tid);
    if (is_new)
        ARRAY_PUSH(sleepers->threads, (struct sleeper){.tid = tid});
    struct sleeper *sleeper = find_sleeper(sleepers, tid);
    struct sleeper before = *sleeper;
    AUTO_CLOSE int runs = open_runs(target, tid);
    *sleeper = (struct sleeper){.tid = tid, .runs = read_runs(runs)};
    struct call_plan plan = {.target = target, .tid = tid};
    if (!read_call(target, tid, &plan.call))
        return;
    plan_call(&plan);
    int cpu = plan.loss || plan.timeout_ns ? cpu_of_sleeper(target, tid) : -1;
    if (cpu < 0)
        return;
    if (before.began_ns && before.runs && before.runs == sleeper->runs) {
        *sleeper = before;
    } else {
        uint64_t began_ns = cpu < CPU_SETSIZE ? find_beginning(target, tid, cpu, &clocks[cpu]) : 0;
        sleeper->began_ns = began_ns ? began_ns : clock_ns(CLOCK_MONOTONIC);
        /* Without a count of runs, no wait can be told from the next. */
        sleeper->is_exact = began_ns || !is_new || !sleeper->runs;
    }
    uint64_t age_ns = clock_ns(CLOCK_MONOTONIC) - sleeper->began_ns;
    bool is_fresh = sleeper->is_exact && age_ns < FRESH_NS;
    /* A terminal's timeout may not be running yet. */
    bool is_undated = !sleeper->is_exact && age_ns < plan.timeout_ns;
    bool may_end_late = (plan.loss && !is_fresh) || is_undated;
    if (plan.loss == LOSES_RESULT || (may_end_late && !target->is_forced)) {
        sleepers->loses_result = plan.loss == LOSES_RESULT;
        sleepers->fragile = tid;
        sleepers->fragile_call = plan.call.number;
    }
}

static void sleepers_find(struct sleepers *sleepers, const struct target *target, const pid_t *tids,
                          size_t count)
{
    AUTO_FREE struct cpu_clock *clocks = allocate_zeroed(CPU_SETSIZE, sizeof *clocks);
    sleepers->fragile = 0;
    for (size_t i = 0; i < count; i++)
        look_at(sleepers, target, tids[i], clocks);
}

bool sleepers_await(struct sleepers *sleepers, const struct target *target, uint64_t deadline_ns)
{
    for (;; nanosleep(&(struct timespec){.tv_nsec = LOOK_AGAIN_NS}, NULL)) {
        struct thread_ids ids = target_threads(target);
        sleepers_find(sleepers, target, ids.items, ids.count);
        free(ids.items);
        if (!sleepers->fragile || clock_ns(CLOCK_MONOTONIC) > deadline_ns || interruption_is_pending())
            return !sleepers->fragile;
    }
}

void sleepers_deinit(struct sleepers *sleepers)
{
    free(sleepers->threads.items);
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

int sleepers_refusal(const struct sleepers *sleepers, const struct target *target, struct error *error)
{
    if (interruption_is_pending())
        return FAIL(error, EINTR, "interrupted; %s runs on, untraced", target->name);
    return FAIL(error, EBUSY,
                "thread %d of %s stays in a system call (number %ld) whose %s; try again when that has "
                "returned, or start the program with 'ftrail run'",
                sleepers->fragile, target->name, sleepers->fragile_call,
                sleepers->loses_result ? "result a stop would change"
                                       : "timeout a stop might start again (--force accepts that)");
}
