/*
 * To resume a wait with the rest of its timeout, we must know when the wait began. The kernel does not show
 * that, so it is estimated from the time at which the thread last ran (sched_clock.h). The estimate can be
 * late, but never early, so no wait is cut short.
 *
 * Root can correct the estimate from the kernel's list of timers (hold.c). Other users need a bound on its
 * error, and the last run alone gives none for most calls: a thread can be woken for an event that is gone
 * when it looks, and sleep on in the same call. So the thread counts as unstoppable until it has provably
 * begun another call, which is then dated by the scans before and after its start.
 */
#include "attach/blocked_threads.h"

#include "attach/helper.h"
#include "attach/resume.h"
#include "attach/sched_clock.h"
#include "attach/seize_order.h"
#include "attach/timers.h"
#include "base/io.h"
#include "clock/clock.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

/* A timeout may end late by about as much as the stop itself takes, which grows with the number of threads.
 */
#define MARGIN_NS (20 * NS_PER_MS)
#define MARGIN_NS_PER_THREAD (100 * NS_PER_US)
#define POLL_NS (5 * NS_PER_MS)
/* A timeout that counts in jiffies may end late by one part in this many. */
#define TIMER_WHEEL_PARTS 7
/* A thread has left its call once it has not been seen asleep for this long, or has used this much CPU time
 * for each time that it was scheduled. */
#define RUN_IN_CALL_NS (100 * NS_PER_MS)
#define CPU_IN_CALL_NS (2 * NS_PER_MS)

static struct blocked_thread *find_thread(const struct blocked_threads *blocked, pid_t tid)
{
    for (size_t i = 0; i < blocked->threads.count; i++)
        if (blocked->threads.items[i].tid == tid)
            return &blocked->threads.items[i];
    return NULL;
}

static struct thread_runs read_runs(const struct target *target, pid_t tid)
{
    AUTO_CLOSE int fd = sighting_open_runs(target, tid);
    return sighting_read_runs(fd);
}

/* What one scan of the threads knows about the CPUs. Both arrays are indexed by CPU. */
struct thread_scan {
    uint64_t began_ns;
    struct cpu_clock *clocks;
    uint64_t *lost_ns;
};

static void mark_unstoppable(struct blocked_threads *blocked, pid_t tid, enum stop_hazard hazard)
{
    blocked->unstoppable = tid;
    blocked->hazard = hazard;
}

/* Whether the thread, which has run, has provably left the call that it was last seen asleep in. */
static bool has_left_call(const struct blocked_thread *thread, const struct target *target, uint64_t now_ns)
{
    return (thread->ends_by_ns && thread->ends_by_ns <= now_ns) ||
           (thread->fingerprint &&
            thread->fingerprint != sighting_fingerprint(target, thread->tid, &thread->sighting));
}

/* Returns whether the thread may have been woken within an old call, and be about to sleep on. */
static bool note_running(struct blocked_thread *thread, const struct target *target, struct thread_runs runs)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (has_left_call(thread, target, now_ns)) {
        thread->not_before_ns = thread->seen_ns;
        thread->seen_ns = now_ns;
        thread->fingerprint = sighting_fingerprint(target, thread->tid, &thread->sighting);
        thread->ends_by_ns = 0;
        thread->may_run_in_call = false;
    }
    thread->began_ns = thread->listed_timeout_ns = 0;
    return thread->may_run_in_call && now_ns - thread->not_before_ns > MARGIN_NS &&
           now_ns - thread->seen_ns < RUN_IN_CALL_NS &&
           runs.cpu_ns - thread->runs.cpu_ns < (runs.count - thread->runs.count + 1) * CPU_IN_CALL_NS;
}

/* Notes the call that a thread is asleep in after it has run. Returns whether that is provably a new one. */
static bool note_call(struct blocked_thread *thread, const struct sighting *sighting,
                      const struct call_plan *plan, uint64_t now_ns)
{
    bool is_new =
        thread->sighting.stack_pointer &&
        (memcmp(&thread->sighting, sighting, sizeof *sighting) != 0 ||
         (plan->ends_at_wakeup && thread->runs.count) || has_left_call(thread, plan->target, now_ns));
    if (is_new)
        thread->not_before_ns = thread->seen_ns;
    bool is_timed = plan->timeout_ns || plan->loss == LOSES_TIME;
    thread->sighting = *sighting;
    thread->fingerprint = is_timed ? sighting_fingerprint(plan->target, plan->tid, sighting) : 0;
    thread->ends_by_ns = 0;
    thread->may_run_in_call = is_timed && !plan->ends_at_wakeup;
    thread->is_exposed = thread->is_exposed || plan_is_exposed(plan);
    return is_new;
}

/* Sets `began_ns` and `uncertainty_ns`. `began_in_last_run` rules out that the wait has been woken. */
static void estimate_wait_start(struct blocked_thread *thread, const struct blocked_threads *blocked,
                                const struct target *target, int cpu, bool began_in_last_run,
                                const struct thread_scan *scan)
{
    uint64_t began_ns =
        cpu < CPU_SETSIZE ? sched_clock_last_ran(target, thread->tid, cpu, &scan->clocks[cpu]) : 0;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    thread->began_ns = began_ns ? began_ns : now_ns;
    thread->uncertainty_ns = excess_over(thread->began_ns, thread->not_before_ns);
    if (began_ns && began_in_last_run) {
        uint64_t lost_ns = excess_over(scan->lost_ns[cpu], blocked->lost_ns ? blocked->lost_ns[cpu] : 0);
        thread->uncertainty_ns =
            min_u64(thread->uncertainty_ns, lost_ns + excess_over(now_ns, began_ns) / SLEW_PARTS);
    }
}

/* Whether a stop now could make the call's timeout end more than `margin_ns` late. */
static bool may_end_late(const struct blocked_thread *thread, const struct call_plan *plan,
                         uint64_t margin_ns)
{
    uint64_t age_ns = clock_ns(CLOCK_MONOTONIC) - thread->began_ns;
    if (thread->listed_timeout_ns || (plan->timeout_ns && plan->timeout_ns <= margin_ns))
        return false;
    if (plan->loss)
        return thread->uncertainty_ns + age_ns > margin_ns;
    if (resume_is_in_continuation(plan->target, thread->sighting.program_counter))
        return false;
    /* The next piece of progress may come at any moment, and would make the wait seem new. */
    if (plan->wakes_midway)
        return thread->uncertainty_ns + age_ns > margin_ns;
    /* A terminal's timeout may not be running yet. */
    if (age_ns > plan->timeout_ns + plan->timeout_ns / TIMER_WHEEL_PARTS)
        return false;
    return thread->uncertainty_ns > margin_ns;
}

static void scan_thread(struct blocked_threads *blocked, const struct target *target, pid_t tid,
                        const struct thread_scan *scan)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    struct thread_runs runs = read_runs(target, tid);
    if (!find_thread(blocked, tid))
        ARRAY_PUSH(blocked->threads, (struct blocked_thread){.tid = tid,
                                                             .runs = runs,
                                                             .seen_ns = now_ns,
                                                             .not_before_ns = blocked->scanned_ns,
                                                             .may_run_in_call = true});
    struct blocked_thread *thread = find_thread(blocked, tid);
    struct sighting sighting;
    if (!sighting_read(target, tid, &sighting)) {
        if (note_running(thread, target, runs) && !target->is_forced)
            mark_unstoppable(blocked, tid, HAZARD_LATE_TIMEOUT);
        return;
    }
    struct call_plan plan = {.target = target, .tid = tid, .call = sighting.call};
    plan_call(&plan);
    bool began_in_last_run = plan.ends_at_wakeup || runs.count == 1;
    if (!runs.count || runs.count != thread->runs.count ||
        memcmp(&thread->sighting, &sighting, sizeof sighting) != 0) {
        began_in_last_run |=
            note_call(thread, &sighting, &plan, now_ns) && runs.count == thread->runs.count + 1;
        thread->began_ns = 0;
    }
    thread->runs = runs;
    thread->seen_ns = now_ns;
    thread->listed_timeout_ns = 0;
    if (!plan.loss && !plan.timeout_ns)
        return;
    int cpu = target_sleeping_cpu(target, tid);
    if (cpu < 0) {
        /* It has just been woken, or waits for a disk. */
        if (note_running(thread, target, runs) && !target->is_forced)
            mark_unstoppable(blocked, tid, HAZARD_LATE_TIMEOUT);
        return;
    }
    if (!thread->began_ns)
        estimate_wait_start(thread, blocked, target, cpu, began_in_last_run, scan);
    thread->ends_by_ns = plan.timeout_ns ? thread->began_ns + plan.timeout_ns : 0;
    if (blocked->has_timer_list && plan.has_listed_timer && runs.count && plan.timeout_ns > MARGIN_NS)
        thread->listed_timeout_ns = plan.timeout_ns;
    if (plan.loss == LOSES_RESULT)
        mark_unstoppable(blocked, tid, HAZARD_CHANGED_RESULT);
    else if (!target->is_forced && may_end_late(thread, &plan, blocked->margin_ns))
        mark_unstoppable(blocked, tid, HAZARD_LATE_TIMEOUT);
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
    blocked->margin_ns = MARGIN_NS + ids.count * MARGIN_NS_PER_THREAD;
    for (size_t i = 0; i < ids.count; i++)
        scan_thread(blocked, target, ids.items[i], &scan);
    if (!blocked->unstoppable && !target->is_forced)
        mark_unstoppable(blocked, seize_order_find_hazard(blocked, target, ids), HAZARD_CHILD_SIGNALS);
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

bool blocked_threads_are_stale(const struct blocked_threads *blocked, const struct target *target)
{
    for (size_t i = 0; i < blocked->threads.count && !target->is_forced; i++) {
        const struct blocked_thread *thread = &blocked->threads.items[i];
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (thread->began_ns && thread->may_run_in_call && !thread->listed_timeout_ns &&
            now_ns - thread->not_before_ns > blocked->margin_ns &&
            read_runs(target, thread->tid).count > thread->runs.count &&
            !has_left_call(thread, target, now_ns))
            return true;
    }
    return false;
}

bool blocked_threads_note_new_timer(struct blocked_threads *blocked, const struct target *target, pid_t tid)
{
    struct blocked_thread *thread = find_thread(blocked, tid);
    struct thread_runs runs = read_runs(target, tid);
    struct sighting sighting;
    if (!thread || runs.count == thread->runs.count || !sighting_read(target, tid, &sighting) ||
        target_sleeping_cpu(target, tid) < 0)
        return false;
    struct call_plan plan = {.target = target, .tid = tid, .call = sighting.call};
    plan_call(&plan);
    if (!plan.has_listed_timer || !plan.timeout_ns)
        return false;
    thread->runs = runs;
    thread->began_ns = clock_ns(CLOCK_MONOTONIC);
    thread->listed_timeout_ns = plan.timeout_ns;
    return true;
}

uint64_t blocked_threads_wait_start(const struct blocked_threads *blocked, const struct target *target,
                                    pid_t tid, bool was_signalled, int *fd)
{
    const struct blocked_thread *thread = find_thread(blocked, tid);
    if (!thread || !thread->began_ns || !thread->runs.count)
        return 0;
    *fd = sighting_open_runs(target, tid);
    return sighting_read_runs(*fd).count == thread->runs.count + was_signalled ? thread->began_ns : 0;
}

bool blocked_threads_is_exposed(const struct blocked_threads *blocked, pid_t tid)
{
    const struct blocked_thread *thread = find_thread(blocked, tid);
    return !thread || !thread->sighting.stack_pointer || thread->is_exposed;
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
    if (blocked->hazard == HAZARD_CHILD_SIGNALS)
        return FAIL(
            error, EBUSY,
            "thread %d of %s has children, whose SIGCHLD might end another thread's system call during "
            "a stop (--force accepts that); allow a real-time priority (ulimit -r 1), try again when "
            "they have ended, or start the program with 'ftrail run'",
            blocked->unstoppable, target->name);
    return FAIL(error, EBUSY,
                "thread %d of %s stays in a system call (number %ld) whose %s; try again when that has "
                "returned, or start the program with 'ftrail run'",
                blocked->unstoppable, target->name,
                find_thread(blocked, blocked->unstoppable)->sighting.call.number,
                blocked->hazard == HAZARD_CHANGED_RESULT
                    ? "result a stop would change"
                    : "timeout a stop might start again or prolong (--force accepts that)");
}
