/*
 * The kernel drops a signal that the program ignores, unless the thread that it is addressed to is under
 * ptrace or blocks it. Then it may wake any other thread for it, and so end that one's call. So whenever one
 * thread is held, all are. The end of the session's thread releases them at one instant, and each takes what
 * is pending before it goes back into its call.
 */
#include "attach/hold.h"

#include "arch/ptrace.h"
#include "attach/descriptor.h"
#include "attach/resume.h"
#include "attach/timers.h"
#include "clock/clock.h"

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>

#define LOOK_AGAIN_NS (8 * NS_PER_MS)
/* Threads are stopped one at a time, to tell their timers apart, for this long at most. */
#define SINGLY_NS (10 * NS_PER_MS)
/* An estimate of a deadline is not early by more than the two clocks differ. */
#define CLOCK_ERROR_NS NS_PER_MS

static bool is_held(const struct hold *hold, pid_t tid)
{
    for (size_t i = 0; i < hold->tracees.count; i++)
        if (hold->tracees.items[i].tid == tid)
            return true;
    return false;
}

/* False if it has neither stopped nor ended. */
static bool await_stop(struct tracee *tracee, uint64_t since_ns, uint64_t timeout_ns)
{
    while (!tracee_await(tracee, clock_ns(CLOCK_MONOTONIC) + LOOK_AGAIN_NS) &&
           tracee->state == TRACEE_RUNNING)
        if (clock_ns(CLOCK_MONOTONIC) - since_ns > timeout_ns &&
            !tracee_is_worth_waiting_for(tracee, since_ns))
            return false;
    return true;
}

static int seize_new_threads(struct hold *hold)
{
    struct thread_ids ids = target_threads(hold->target);
    /* They are seized last, so that no thread that we do not hold is woken. */
    if (!hold->tracees.count)
        target_put_addressees_last(hold->target, ids);
    /* Between two of those, we must not lose the CPU. Without the right to that priority, a new slice helps.
     */
    bool is_raised = sched_getscheduler(0) == SCHED_OTHER &&
                     sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0;
    if (!is_raised && !hold->tracees.count)
        sched_yield();
    int failure = 0;
    for (size_t i = 0; i < ids.count && !failure; i++) {
        struct tracee tracee;
        int result = is_held(hold, ids.items[i]) ? -ESRCH : tracee_seize(&tracee, hold->target, ids.items[i]);
        if (result == 0)
            ARRAY_PUSH(hold->tracees, tracee);
        /* A thread that is ending refuses too. */
        else if (result != -ESRCH && target_thread_runs(ids.items[i]))
            failure = result;
    }
    if (is_raised)
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    free(ids.items);
    return failure;
}

/* Stops those from `first` to before `end` whose timers are listed, or those whose are not. */
static bool stop_some(struct hold *hold, size_t first, size_t end, bool are_listed, uint64_t timeout_ns)
{
    struct tracee *tracees = hold->tracees.items;
    bool have_stopped = true;
    for (size_t i = first; i < end; i++)
        if ((sleepers_listed_timeout(hold->sleepers, tracees[i].tid) != 0) == are_listed)
            tracee_interrupt(&tracees[i], hold->sleepers);
    for (size_t i = first; i < end; i++)
        if (tracees[i].interrupted_ns)
            have_stopped &= await_stop(&tracees[i], tracees[i].interrupted_ns, timeout_ns);
    return have_stopped;
}

/* Another's timer may have gone too. Taking the latest that fits never makes the wait end early. */
static void correct_beginning(struct tracee *tracee, uint64_t timeout_ns, const struct sleep_timers *before,
                              const struct sleep_timers *after)
{
    /* If a signal has stopped it, its timer may have gone before the first reading. */
    if (!timeout_ns || !tracee->wait_began_ns || tracee->state != TRACEE_STOPPED)
        return;
    uint64_t expiry_ns =
        timers_latest_removed(before, after, tracee->wait_began_ns + timeout_ns + CLOCK_ERROR_NS);
    if (expiry_ns > timeout_ns)
        tracee->wait_began_ns = expiry_ns - timeout_ns;
}

/* Stops the threads whose timers are listed, and learns their deadlines from that. */
static bool stop_listed(struct hold *hold, size_t first, uint64_t timeout_ns)
{
    struct sleep_timers before = {0};
    struct sleep_timers after = {0};
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    bool have_stopped = true;
    bool is_read = false;
    for (size_t end; first < hold->tracees.count; first = end) {
        end = first + 1;
        if (!sleepers_listed_timeout(hold->sleepers, hold->tracees.items[first].tid))
            continue;
        if (clock_ns(CLOCK_MONOTONIC) - start > SINGLY_NS)
            end = hold->tracees.count;
        is_read = is_read || timers_read(&before);
        have_stopped &= stop_some(hold, first, end, true, timeout_ns);
        is_read = is_read && timers_read(&after);
        for (struct tracee *tracee = hold->tracees.items + first;
             is_read && tracee < hold->tracees.items + end; tracee++)
            correct_beginning(tracee, sleepers_listed_timeout(hold->sleepers, tracee->tid), &before, &after);
        struct sleep_timers spare = before;
        before = after;
        after = spare;
    }
    free(before.items);
    free(after.items);
    return have_stopped;
}

/* A thread that is running may start another, so this goes on until a look finds none that is new. */
int hold_all(struct hold *hold, uint64_t timeout_ns)
{
    hold->tracees.count = 0;
    for (size_t known = 0;; known = hold->tracees.count) {
        int failure = seize_new_threads(hold);
        bool have_stopped = stop_listed(hold, known, timeout_ns);
        have_stopped &= stop_some(hold, known, hold->tracees.count, false, timeout_ns);
        if (failure || known == hold->tracees.count)
            return failure;
        if (!have_stopped)
            return -ETIMEDOUT;
    }
}

/* Whether a signal could change the result of the thread's call, or the call starts a thread. */
static bool must_wait(const struct tracee *tracee)
{
    struct call_plan plan = {
        .target = tracee->target, .tid = tracee->tid, .call = machine_interrupted_call(&tracee->registers)};
    if (plan.call.number == SYS_clone3 ||
        (plan.call.number == SYS_clone && (plan.call.arguments[0] & CLONE_THREAD)))
        return true;
    plan.call.result = -EINTR;
    plan_call(&plan);
    return (plan.can_restart || plan.loss) &&
           descriptor_read(plan.target, plan.tid, (int)plan.call.arguments[0]).kind != DESCRIPTOR_FILE;
}

/* For a thread that has stopped: it stops again before its next instruction. */
static void stop_again(struct tracee *tracee)
{
    if (tracee->state == TRACEE_AT_SYSTEM_CALL && machine_is_entering_call(&tracee->registers)) {
        machine_put_off_call(&tracee->registers);
        tracee_set_registers(tracee, &tracee->registers);
    }
    tracee_interrupt(tracee, NULL);
    tracee_resume(tracee, false);
}

static void advance(struct tracee *tracee)
{
    if (!tracee_await(tracee, 0))
        return;
    if (tracee->state == TRACEE_AT_SYSTEM_CALL && machine_is_entering_call(&tracee->registers) &&
        must_wait(tracee)) {
        tracee->is_parked = true;
        stop_again(tracee);
        return;
    }
    if (tracee->state == TRACEE_STOPPED) {
        tracee->is_parked = tracee->is_parked || tracee->has_timeout ||
                            (machine_was_asleep(&tracee->registers) && must_wait(tracee));
        /* setuid() holds a lock until every thread has taken a signal. */
        if (tracee->is_parked && !target_thread_has_signal(tracee->tid))
            return;
    }
    tracee->is_parked = tracee->has_timeout = false;
    tracee->wait_began_ns = 0;
    tracee_resume(tracee, true);
}

void hold_advance(struct hold *hold, const struct tracee *except)
{
    for (size_t i = 0; i < hold->tracees.count; i++)
        if (&hold->tracees.items[i] != except)
            advance(&hold->tracees.items[i]);
}

bool hold_settle(struct hold *hold, uintptr_t code)
{
    struct tracee *const end = hold->tracees.items + hold->tracees.count;
    bool is_settled = true;
    for (struct tracee *tracee = hold->tracees.items; tracee < end; tracee++)
        if (tracee->state == TRACEE_RUNNING && !tracee->interrupted_ns)
            tracee_interrupt(tracee, NULL);
    for (struct tracee *tracee = hold->tracees.items; tracee < end; tracee++) {
        while (tracee->state != TRACEE_STOPPED && tracee->state != TRACEE_GONE) {
            if (tracee->state != TRACEE_RUNNING)
                stop_again(tracee);
            if (!await_stop(tracee, tracee->interrupted_ns, 0)) {
                is_settled = false;
                break;
            }
            if (tracee->state != TRACEE_AT_SYSTEM_CALL)
                resume_call(tracee, code, &(struct call_plan){0});
        }
    }
    return is_settled;
}

void hold_update_timeouts(struct hold *hold, uintptr_t code)
{
    for (size_t i = 0; i < hold->tracees.count; i++)
        if (hold->tracees.items[i].has_timeout && hold->tracees.items[i].state == TRACEE_STOPPED)
            resume_call(&hold->tracees.items[i], code, &(struct call_plan){0});
}
