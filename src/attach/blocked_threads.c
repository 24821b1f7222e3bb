/*
 * To resume a wait with the rest of its timeout, we must know when the wait began. The kernel does not show
 * that, so it is estimated from the time at which the thread last ran (sched_clock.h). The estimate can be
 * late, but never early, so no wait is cut short.
 *
 * Root can correct the estimate from the kernel's list of timers (hold.c). For other users, /proc/stat bounds
 * the error. If that bound is too wide, or there is no estimate, the thread counts as unstoppable until its
 * wait has ended, and its next wait is dated by the scan that first sees it. The same is done for a call that
 * wakes whenever it makes progress.
 */
#include "attach/blocked_threads.h"

#include "arch/arch.h"
#include "attach/helper.h"
#include "attach/sched_clock.h"
#include "attach/timers.h"
#include "base/io.h"
#include "clock/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

/* Restarting a wait that is no older than this delays it about as much as the stop itself does. */
#define FRESH_NS (20 * NS_PER_MS)
/* We do not wait for an epoll with a longer timeout to end, or no idle server could be attached to. */
#define LONG_EPOLL_NS (3 * NS_PER_S)
#define POLL_NS (5 * NS_PER_MS)
/* A timeout that counts in jiffies may end late by one part in this many. */
#define TIMER_WHEEL_PARTS 7
/* A thread that has been running for this long is taken to have left its transfer. */
#define MIDWAY_RUN_NS (100 * NS_PER_MS)

/* Returns false if the thread is running, or is asleep outside any system call. */
static bool read_call(const struct target *target, pid_t tid, struct call *call)
{
    char text[256];
    char *rest = text;
    if (target_read_thread_file(target, tid, "syscall", sizeof text, text) < 0 || *text < '0' || *text > '9')
        return false;
    *call = (struct call){.number = strtol(text, &rest, 10), .result = -EINTR};
    for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = strtoull(rest, &rest, 16);
    return true;
}

static int open_runs(const struct target *target, pid_t tid)
{
    AUTO_FREE char *path = string_format("/proc/%d/task/%d/schedstat", target->pid, tid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Returns how often the thread has been given a CPU, or 0 if the kernel does not count that. */
static uint64_t read_runs(int fd)
{
    char text[96] = "";
    const char *last = pread(fd, text, sizeof text - 1, 0) > 0 ? strrchr(text, ' ') : NULL;
    return last ? strtoull(last, NULL, 10) : 0;
}

static struct blocked_thread *find_thread(const struct blocked_threads *blocked, pid_t tid)
{
    for (size_t i = 0; i < blocked->threads.count; i++)
        if (blocked->threads.items[i].tid == tid)
            return &blocked->threads.items[i];
    return NULL;
}

/* What one scan of the threads knows about the CPUs. Both arrays are indexed by CPU. */
struct thread_scan {
    uint64_t began_ns;
    struct cpu_clock *clocks;
    uint64_t *lost_ns;
};

/* How many reads and writes the thread has finished. */
static uint64_t read_transfers(const struct target *target, pid_t tid)
{
    char text[512] = "";
    target_read_thread_file(target, tid, "io", sizeof text, text);
    const char *counts = strstr(text, "syscr:");
    if (!counts)
        return 0;
    char *rest;
    uint64_t reads = strtoull(counts + strlen("syscr:"), &rest, 10);
    const char *writes = strstr(rest, "syscw:");
    return reads + (writes ? strtoull(writes + strlen("syscw:"), NULL, 10) : 0);
}

/*
 * Notes the call that the thread is in, and whether it is a new one. A thread that has run may still be in
 * the same call. Only other arguments, a finished read or write, or the end of the timeout show that it has
 * left.
 */
static void note_call(struct blocked_thread *thread, const struct call_plan *plan, uint64_t now_ns)
{
    uint64_t transfers = plan->wakes_midway ? read_transfers(plan->target, plan->tid) : 0;
    if (memcmp(&thread->call, &plan->call, sizeof plan->call) != 0 || transfers != thread->transfers ||
        (thread->ends_by_ns && thread->ends_by_ns <= now_ns && !thread->began_ns))
        thread->not_before_ns = thread->seen_ns;
    thread->call = plan->call;
    thread->transfers = transfers;
    thread->seen_ns = now_ns;
    thread->ends_by_ns = 0;
    thread->is_midway = false;
}

/* Sets `began_ns` and `uncertainty_ns`. `has_run` says that the wait has begun since the last scan. */
static void estimate_wait_start(struct blocked_thread *thread, const struct blocked_threads *blocked,
                                const struct target *target, int cpu, bool has_run,
                                const struct thread_scan *scan)
{
    uint64_t began_ns =
        cpu < CPU_SETSIZE ? sched_clock_last_ran(target, thread->tid, cpu, &scan->clocks[cpu]) : 0;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    thread->began_ns = began_ns ? began_ns : now_ns;
    thread->uncertainty_ns = has_run ? excess_over(thread->began_ns, blocked->scanned_ns) : UINT64_MAX;
    if (began_ns) {
        uint64_t lost_ns = excess_over(scan->lost_ns[cpu], has_run ? blocked->lost_ns[cpu] : 0);
        thread->uncertainty_ns =
            min_u64(thread->uncertainty_ns, lost_ns + excess_over(now_ns, began_ns) / SLEW_PARTS);
    } else if (!thread->runs) {
        /* Without a count of runs, no wait can be told from the next. */
        thread->uncertainty_ns = 0;
    }
}

static bool is_long_epoll(const struct call_plan *plan)
{
    long number = plan->call.number;
    return plan->timeout_ns > LONG_EPOLL_NS &&
           (number == SYSTEM_CALL_EPOLL_WAIT || number == SYS_epoll_pwait || number == SYS_epoll_pwait2);
}

/* Whether a stop now could make the call's timeout end noticeably late. */
static bool may_end_late(const struct blocked_thread *thread, const struct call_plan *plan)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t age_ns = now_ns - thread->began_ns;
    if (thread->listed_timeout_ns || (plan->timeout_ns && plan->timeout_ns <= FRESH_NS))
        return false;
    if (plan->wakes_midway)
        return now_ns - thread->not_before_ns > FRESH_NS;
    if (plan->loss)
        return thread->uncertainty_ns > FRESH_NS || thread->uncertainty_ns + age_ns > FRESH_NS;
    /* A terminal's timeout may not be running yet. */
    if (age_ns > plan->timeout_ns + plan->timeout_ns / TIMER_WHEEL_PARTS)
        return false;
    return thread->uncertainty_ns > FRESH_NS &&
           !(is_long_epoll(plan) && thread->uncertainty_ns != UINT64_MAX);
}

static void mark_unstoppable(struct blocked_threads *blocked, const struct blocked_thread *thread,
                             bool loses_result)
{
    blocked->loses_result = loses_result;
    blocked->unstoppable = thread->tid;
    blocked->unstoppable_call = thread->call.number;
}

static void scan_thread(struct blocked_threads *blocked, const struct target *target, pid_t tid,
                        const struct thread_scan *scan)
{
    if (!find_thread(blocked, tid))
        ARRAY_PUSH(blocked->threads, (struct blocked_thread){.tid = tid, .seen_ns = blocked->scanned_ns});
    struct blocked_thread *thread = find_thread(blocked, tid);
    AUTO_CLOSE int runs_file = open_runs(target, tid);
    uint64_t runs = read_runs(runs_file);
    bool has_run = blocked->scanned_ns && runs != thread->runs;
    uint64_t began_ns = runs && runs == thread->runs ? thread->began_ns : 0;
    thread->runs = runs;
    thread->began_ns = began_ns;
    thread->listed_timeout_ns = 0;
    struct call_plan plan = {.target = target, .tid = tid};
    if (!read_call(target, tid, &plan.call)) {
        thread->began_ns = 0;
        if (thread->is_midway && scan->began_ns - thread->seen_ns < MIDWAY_RUN_NS)
            mark_unstoppable(blocked, thread, false);
        return;
    }
    plan_call(&plan);
    note_call(thread, &plan, scan->began_ns);
    int cpu = plan.loss || plan.timeout_ns ? target_sleeping_cpu(target, tid) : -1;
    if (cpu < 0) {
        thread->began_ns = 0;
        return;
    }
    if (!began_ns)
        estimate_wait_start(thread, blocked, target, cpu, has_run, scan);
    thread->ends_by_ns = plan.timeout_ns ? thread->began_ns + plan.timeout_ns : 0;
    if (blocked->has_timer_list && plan.has_listed_timer && runs && plan.timeout_ns > FRESH_NS)
        thread->listed_timeout_ns = plan.timeout_ns;
    if (plan.loss == LOSES_RESULT || (!target->is_forced && may_end_late(thread, &plan))) {
        thread->is_midway = plan.wakes_midway;
        mark_unstoppable(blocked, thread, plan.loss == LOSES_RESULT);
    }
}

static void scan_threads(struct blocked_threads *blocked, const struct target *target)
{
    if (!blocked->scanned_ns) {
        struct sleep_timers timers = {0};
        blocked->has_timer_list = timers_read(&timers) == 0;
        free(timers.items);
    }
    AUTO_FREE struct cpu_clock *clocks = allocate_zeroed(CPU_SETSIZE, sizeof *clocks);
    struct thread_scan scan = {clock_ns(CLOCK_MONOTONIC), clocks, sched_clock_lost_times()};
    struct thread_ids ids = target_threads(target);
    blocked->unstoppable = 0;
    for (size_t i = 0; i < ids.count; i++)
        scan_thread(blocked, target, ids.items[i], &scan);
    free(ids.items);
    free(blocked->lost_ns);
    blocked->lost_ns = scan.lost_ns;
    blocked->scanned_ns = scan.began_ns;
}

bool blocked_threads_await_stoppable(struct blocked_threads *blocked, const struct target *target,
                                     uint64_t deadline_ns)
{
    for (;; pause_for(POLL_NS)) {
        scan_threads(blocked, target);
        if (!blocked->unstoppable || clock_ns(CLOCK_MONOTONIC) > deadline_ns || interruption_is_pending())
            return !blocked->unstoppable;
    }
}

void blocked_threads_deinit(struct blocked_threads *blocked)
{
    free(blocked->threads.items);
    free(blocked->lost_ns);
}

uint64_t blocked_threads_wait_start(const struct blocked_threads *blocked, const struct target *target,
                                    pid_t tid, bool was_signalled, int *fd)
{
    const struct blocked_thread *thread = find_thread(blocked, tid);
    if (!thread || !thread->began_ns || !thread->runs)
        return 0;
    *fd = open_runs(target, tid);
    return read_runs(*fd) == thread->runs + was_signalled ? thread->began_ns : 0;
}

uint64_t blocked_threads_listed_timeout(const struct blocked_threads *blocked, pid_t tid)
{
    const struct blocked_thread *thread = find_thread(blocked, tid);
    return thread ? thread->listed_timeout_ns : 0;
}

int blocked_threads_explain(const struct blocked_threads *blocked, const struct target *target,
                            struct error *error)
{
    if (interruption_is_pending())
        return interruption_explain(target->name, error);
    return FAIL(error, EBUSY,
                "thread %d of %s stays in a system call (number %ld) whose %s; try again when that has "
                "returned, or start the program with 'ftrail run'",
                blocked->unstoppable, target->name, blocked->unstoppable_call,
                blocked->loses_result ? "result a stop would change"
                                      : "timeout a stop might start again or prolong (--force accepts that)");
}
