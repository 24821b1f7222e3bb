/*
 * The kernel itself resumes most waits after a stop, with their deadlines: nanosleep(), poll(), select(),
 * futexes and untimed reads. Those here and in transfer_plan.c instead fail with EINTR or return early (see
 * signal(7)).
 */
#include "attach/call_plan.h"

#include "clock/clock.h"

#include <errno.h>
#include <linux/aio_abi.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define IN_FRAME(plan, member) ((plan)->frame_address + offsetof(struct continuation, member))

/* Of io_uring_enter(). Not every system's headers have them. */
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

/* Makes `pointer` lead to what is left of the struct timespec that it leads to. False if there is none. */
static bool shorten(struct call_plan *plan, uint64_t *pointer)
{
    struct timespec timeout;
    if (!*pointer || !target_read(plan->target, *pointer, sizeof timeout, &timeout) ||
        (uint64_t)timeout.tv_sec > UINT32_MAX)
        return false;
    plan_timeout(plan, timespec_ns(timeout));
    *pointer = IN_FRAME(plan, timeout);
    return true;
}

static void plan_wait(struct call_plan *plan, int timeout_argument)
{
    /* Before Linux 6.1, that one counts in ticks. */
    plan->has_listed_timer = plan->call.number != SYS_semtimedop;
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

/* Interrupted after some events, it returns those, though they are fewer than the least that it asked for. */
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

/* Its result counts what it has submitted, and does not show whether its wait was cut short. */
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
               target_read(plan->target, arguments[4], sizeof extension, &extension)) {
        is_timed = !(flags & RING_HAS_DEADLINE) && shorten(plan, &extension.timeout);
        /* Zero would switch the batching off, and so wait for more. */
        if (extension.batching_us)
            extension.batching_us =
                (uint32_t)max_u64(excess_over(extension.batching_us, plan->waited_ns / NS_PER_US), 1);
        memcpy(plan->frame.scratch, &extension, sizeof extension);
        arguments[4] = IN_FRAME(plan, scratch);
    }
    /* It waits only after it has submitted all. A wait that had ended anyway ends again at once. */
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
        /* tcdrain() */
        plan->can_restart = (uint32_t)call->arguments[1] == TCSBRK && call->arguments[2];
        break;
    case SYS_close:
        /* It sleeps for SO_LINGER, and its descriptor is gone. */
        plan->loss = LOSES_RESULT;
        break;
    default:
        plan_transfer(plan);
    }
}
