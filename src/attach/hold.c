/*
 * The kernel normally drops a signal that the program ignores. It does not if the thread that the signal is
 * addressed to is under ptrace, or blocks the signal. The kernel may then wake any other thread to take the
 * signal, which ends that thread's system call early. So whenever one thread is held, all of them are. They
 * are released at the same instant, when the thread of tracee_session() ends, and each one takes any pending
 * signal before it goes back into its call.
 */
#include "attach/hold.h"

#include "arch/ptrace.h"
#include "attach/descriptor.h"
#include "attach/resume.h"
#include "attach/seize_order.h"
#include "attach/timers.h"
#include "clock/clock.h"

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>

#define POLL_NS (8 * NS_PER_MS)
/* Threads are stopped one at a time, so that their timers can be told apart, for at most this long. */
#define ONE_BY_ONE_NS (10 * NS_PER_MS)
#define TIMER_TRIES 3
/* An estimated deadline is early by no more than this, the difference between the two clocks involved. */
#define CLOCK_ERROR_NS NS_PER_MS

static bool is_held(const struct hold *hold, pid_t tid)
{
    for (size_t i = 0; i < hold->tracees.count; i++)
        if (hold->tracees.items[i].tid == tid)
            return true;
    return false;
}

/* Returns false if the thread has neither stopped nor ended in time. */
static bool await_stop(struct tracee *tracee, uint64_t since_ns, uint64_t timeout_ns)
{
    while (!tracee_await(tracee, clock_ns(CLOCK_MONOTONIC) + POLL_NS) && tracee->state == TRACEE_RUNNING)
        if (clock_ns(CLOCK_MONOTONIC) - since_ns > timeout_ns &&
            !tracee_is_worth_waiting_for(tracee, since_ns))
            return false;
    return true;
}

static int seize_new_threads(struct hold *hold)
{
    struct thread_ids ids = target_threads(hold->target);
    bool is_first_pass = !hold->tracees.count;
    if (is_first_pass)
        seize_order_sort(hold->blocked, hold->target, ids);
    /* Without a real-time priority, yielding now at least gives us a fresh time slice. */
    bool is_raised = seize_priority_raise();
    if (!is_raised && is_first_pass)
        sched_yield();
    /* This is the last moment at which the stop can be put off. */
    int failure = is_first_pass && blocked_threads_are_stale(hold->blocked, hold->target) ? -EAGAIN : 0;
    for (size_t i = 0; i < ids.count && !failure; i++) {
        struct tracee tracee;
        int result = is_held(hold, ids.items[i]) ? -ESRCH : tracee_seize(&tracee, hold->target, ids.items[i]);
        if (result == 0)
            ARRAY_PUSH(hold->tracees, tracee);
        /* ptrace also refuses a thread that is exiting, which is not a failure. */
        else if (result != -ESRCH && target_thread_runs(ids.items[i]))
            failure = result;
    }
    if (is_raised)
        seize_priority_restore();
    free(ids.items);
    return failure;
}

/*
 * Of the tracees from `first` up to `end`, stops those whose timers /proc/timer_list shows, or if
 * `are_listed` is false, the others. Returns whether all of them have stopped.
 */
static bool stop_some(struct hold *hold, size_t first, size_t end, bool are_listed, uint64_t timeout_ns)
{
    struct tracee *tracees = hold->tracees.items;
    bool have_stopped = true;
    for (size_t i = first; i < end; i++)
        if ((blocked_threads_listed_timeout(hold->blocked, tracees[i].tid) != 0) == are_listed)
            tracee_interrupt(&tracees[i], hold->blocked);
    for (size_t i = first; i < end; i++)
        if (tracees[i].interrupted_ns)
            have_stopped &= await_stop(&tracees[i], tracees[i].interrupted_ns, timeout_ns);
    return have_stopped;
}

/*
 * Corrects the start of the thread's wait from the timer that vanished when the thread was stopped. Other
 * threads' timers may have vanished too. Choosing the latest one that fits ensures that the wait never ends
 * early.
 */
static void correct_wait_start(struct tracee *tracee, uint64_t timeout_ns, const struct sleep_timers *before,
                               const struct sleep_timers *after)
{
    /* If a signal stopped the thread, its timer may have vanished before the list was first read. */
    if (!timeout_ns || !tracee->wait_began_ns || tracee->state != TRACEE_STOPPED)
        return;
    uint64_t expiry_ns =
        timers_latest_removed(before, after, tracee->wait_began_ns + timeout_ns + CLOCK_ERROR_NS);
    if (expiry_ns > timeout_ns)
        tracee->wait_began_ns = expiry_ns - timeout_ns;
}

/* Returns whether any of these threads has set a timer that an earlier reading of the list lacks. */
static bool note_new_timers(struct hold *hold, size_t first, size_t end)
{
    bool has_new = false;
    for (const struct tracee *tracee = hold->tracees.items + first; tracee < hold->tracees.items + end;
         tracee++)
        if (blocked_threads_listed_timeout(hold->blocked, tracee->tid))
            has_new |= blocked_threads_note_new_timer(hold->blocked, hold->target, tracee->tid);
    return has_new;
}

/* Stops the threads whose timers are listed. Their deadlines follow from which timers vanish. */
static bool stop_listed(struct hold *hold, size_t first, uint64_t timeout_ns)
{
    struct sleep_timers before = {0};
    struct sleep_timers after = {0};
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    bool have_stopped = true;
    bool is_read = false;
    for (size_t end; first < hold->tracees.count; first = end) {
        end = first + 1;
        if (!blocked_threads_listed_timeout(hold->blocked, hold->tracees.items[first].tid))
            continue;
        if (clock_ns(CLOCK_MONOTONIC) - start > ONE_BY_ONE_NS)
            end = hold->tracees.count;
        is_read = is_read || timers_read(&before) == 0;
        for (int tries = 0; is_read && tries < TIMER_TRIES && note_new_timers(hold, first, end); tries++)
            is_read = timers_read(&before) == 0;
        have_stopped &= stop_some(hold, first, end, true, timeout_ns);
        is_read = is_read && timers_read(&after) == 0;
        for (struct tracee *tracee = hold->tracees.items + first;
             is_read && tracee < hold->tracees.items + end; tracee++)
            correct_wait_start(tracee, blocked_threads_listed_timeout(hold->blocked, tracee->tid), &before,
                               &after);
        struct sleep_timers spare = before;
        before = after;
        after = spare;
    }
    free(before.items);
    free(after.items);
    return have_stopped;
}

/* A running thread may start another, so this repeats until a pass finds no new thread. */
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

/*
 * Whether the thread must be kept out of its system call while the others run: either a signal could change
 * the call's result, or the call starts a thread, which would not be held.
 */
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

/* Resumes a stopped thread in such a way that it stops again before its next instruction. */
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
        /*
         * A parked thread must still take its signals, because setuid() holds a lock until every thread has
         * taken one.
         */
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
    bool is_settled = true;
    for (size_t i = 0; i < hold->tracees.count; i++) {
        struct tracee *tracee = &hold->tracees.items[i];
        if (tracee->state == TRACEE_RUNNING && !tracee->interrupted_ns)
            tracee_interrupt(tracee, NULL);
    }
    for (size_t i = 0; i < hold->tracees.count; i++) {
        struct tracee *tracee = &hold->tracees.items[i];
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
