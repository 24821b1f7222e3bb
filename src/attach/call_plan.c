/*
 * After a stop, the kernel resumes most waits by itself, and keeps their deadlines: nanosleep(), poll(),
 * select(), futexes, and reads that have no timeout. The calls in this file and in transfer_plan.c instead
 * fail with EINTR or return early (see signal(7)), so each needs a plan.
 */
#include "attach/call_plan.h"

#include "clock/clock.h"

#include <errno.h>
#include <linux/aio_abi.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define IN_FRAME(plan, member) ((plan)->frame_address + offsetof(struct continuation, member))

/* The flags and the extended argument of io_uring_enter(), which not every system's headers have. */
#define RING_WAITS (1U << 0)
#define RING_HAS_EXTENSION (1U << 3)
#define RING_HAS_DEADLINE (1U << 5)
#define RING_EXTENSION_IS_REGISTERED (1U << 6)

struct ring_extension {
    uint64_t signal_mask;
    uint32_t signal_mask_bytes;
    uint32_t batching_us;
    uint64_t timeout;
};

uint64_t plan_timeout(struct call_plan *plan, uint64_t timeout_ns)
{
    uint64_t left_ns = excess_over(timeout_ns, plan->waited_ns);
    plan->timeout_ns = timeout_ns;
    plan->frame.timeout = timespec_of(left_ns);
    plan->frame.timeout_address = timeout_ns ? IN_FRAME(plan, timeout) : 0;
    return left_ns;
}

/*
 * `pointer` is an argument that points to a struct timespec. This points it at the frame's copy, which holds
 * the time that remains. Returns false if the call has no timeout that can be read.
 */
static bool shorten(struct call_plan *plan, uint64_t *pointer)
{
    struct timespec timeout;
    if (!*pointer || target_read(plan->target, *pointer, sizeof timeout, &timeout) < 0 ||
        (uint64_t)timeout.tv_sec > UINT32_MAX)
        return false;
    plan_timeout(plan, timespec_ns(timeout));
    *pointer = IN_FRAME(plan, timeout);
    return true;
}

static void plan_wait(struct call_plan *plan, int timeout_argument)
{
    /* Before Linux 6.1, semtimedop() counts its timeout in jiffies, so /proc/timer_list does not show it. */
    plan->has_listed_timer = plan->call.number != SYS_semtimedop;
    plan->ends_at_wakeup = plan->call.number != SYS_epoll_pwait2;
    plan->can_restart = true;
    plan->continues = plan->call.result == -EINTR && shorten(plan, &plan->frame.arguments[timeout_argument]);
}

static void plan_epoll(struct call_plan *plan)
{
    int timeout_ms = (int)plan->call.arguments[3];
    plan->has_listed_timer = true;
    plan->can_restart = true;
    plan->continues = plan->call.result == -EINTR && timeout_ms > 0;
    if (plan->continues)
        plan->frame.arguments[3] =
            (plan_timeout(plan, (uint64_t)timeout_ms * NS_PER_MS) + NS_PER_MS - 1) / NS_PER_MS;
}

/*
 * If io_getevents() is interrupted after some events have come, it returns them, even if they are fewer than
 * its minimum.
 */
static void plan_aio(struct call_plan *plan)
{
    uint64_t *arguments = plan->frame.arguments;
    uint64_t done = plan->frame.done;
    bool is_timed = shorten(plan, &arguments[4]);
    plan->can_restart = true;
    plan->has_listed_timer = true;
    plan->wakes_midway = arguments[1] > 1;
    plan->continues = done ? done < arguments[1] : is_timed && plan->call.result == -EINTR;
    arguments[1] -= done;
    arguments[2] -= done;
    arguments[3] += done * sizeof(struct io_event);
}

/* The result of io_uring_enter() counts its submissions, and does not show whether its wait was cut short. */
static void plan_ring(struct call_plan *plan)
{
    uint64_t *arguments = plan->frame.arguments;
    uint32_t flags = (uint32_t)arguments[3];
    struct ring_extension extension;
    bool is_timed = false;
    plan->can_restart = true;
    if (!(flags & RING_WAITS) || !(uint32_t)arguments[2])
        return;
    plan->wakes_midway = (uint32_t)arguments[2] > 1;
    if (flags & RING_EXTENSION_IS_REGISTERED) {
        plan->loss = LOSES_TIME;
    } else if ((flags & RING_HAS_EXTENSION) &&
               target_read(plan->target, arguments[4], sizeof extension, &extension) == 0) {
        is_timed = !(flags & RING_HAS_DEADLINE) && shorten(plan, &extension.timeout);
        /*
         * At least 1 is left, because 0 would switch the batching off, and the call would then wait for more.
         */
        if (extension.batching_us)
            extension.batching_us =
                (uint32_t)max_u64(excess_over(extension.batching_us, plan->waited_ns / NS_PER_US), 1);
        memcpy(plan->frame.scratch, &extension, sizeof extension);
        arguments[4] = IN_FRAME(plan, scratch);
    }
    /*
     * The call waits only once it has submitted everything. If its wait was over before the stop, the
     * repeated wait ends at once.
     */
    plan->continues = plan->call.result == -EINTR ? is_timed : plan->frame.done == (uint32_t)arguments[1];
    arguments[1] = 0;
}

void plan_call(struct call_plan *plan)
{
    const struct call *call = &plan->call;
    plan->frame.number = call->number;
    memcpy(plan->frame.arguments, call->arguments, sizeof call->arguments);
    plan->frame.done = call->result > 0 ? (uint64_t)call->result : 0;
    switch (call->number) {
    case SYSTEM_CALL_EPOLL_WAIT:
    case SYS_epoll_pwait:
        plan_epoll(plan);
        break;
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        plan_wait(plan, 3);
        break;
    case SYS_rt_sigtimedwait:
        plan_wait(plan, 2);
        break;
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        plan_aio(plan);
        break;
    case SYS_io_uring_enter:
        plan_ring(plan);
        break;
    case SYS_semop:
        plan->can_restart = true;
        break;
    case SYS_ioctl:
        /* This is the ioctl behind tcdrain(). */
        plan->can_restart = (uint32_t)call->arguments[1] == TCSBRK && call->arguments[2];
        break;
    case SYS_close:
        /* close() sleeps for SO_LINGER. It cannot be repeated, because the descriptor is already gone. */
        plan->loss = LOSES_RESULT;
        break;
    default:
        plan_transfer(plan);
    }
}

bool plan_is_exposed(const struct call_plan *plan)
{
    if (plan->loss || plan->continues || !plan->is_transfer)
        return plan->loss || plan->can_restart;
    /* The kernel restarts a transfer that has no timeout, unless it is one that can be half done. */
    struct call_plan begun = {.target = plan->target, .tid = plan->tid, .call = plan->call};
    begun.call.result = 1;
    plan_call(&begun);
    return begun.continues;
}
