/*
 * The kernel drops a signal that the program ignores, unless the thread that it is addressed to is under
 * ptrace or blocks it. Then it may wake any other thread for it, and so end that one's call. So whenever one
 * thread is held, all are. The end of the session's thread releases them at one instant, and each takes what
 * is pending before it goes back into its call.
 */
#include "attach/hold.h"

#include "attach/descriptor.h"
#include "attach/resume.h"
#include "attach/x86_64/machine.h"
#include "trail/clock.h"

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>

#define LOOK_AGAIN_NS (8 * NS_PER_MS)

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
    free(ids.items);
    return failure;
}

/* A thread that is running may start another, so this goes on until a look finds none that is new. */
int hold_all(struct hold *hold, uint64_t timeout_ns)
{
    hold->tracees.count = 0;
    for (size_t known = 0;; known = hold->tracees.count) {
        int failure = seize_new_threads(hold);
        uint64_t start = clock_ns(CLOCK_MONOTONIC);
        for (size_t i = known; i < hold->tracees.count; i++)
            tracee_interrupt(&hold->tracees.items[i], hold->sleepers);
        for (size_t i = known; i < hold->tracees.count; i++)
            if (!await_stop(&hold->tracees.items[i], start, timeout_ns) && !failure)
                failure = -ETIMEDOUT;
        if (failure || known == hold->tracees.count)
            return failure;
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
