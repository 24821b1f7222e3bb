#include "shm/max_latency.h"

#include "base/system_call.h"
#include "shm/buffer_swap.h"

#include <sys/syscall.h>

bool max_latency_raise(struct instance_head *head, uint64_t ns)
{
    for (uint64_t most; ns > (most = LOAD(head->max_latency_ns));)
        if (COMPARE_EXCHANGE(head->max_latency_ns, most, ns))
            return true;
    return false;
}

bool max_latency_is_new(const struct trigger_context *context, uint64_t ns)
{
    uint64_t thresh_ns = context->settings->thresh_ns;
    if (ns < thresh_ns)
        return false;
    return max_latency_raise(context->head, ns) || thresh_ns;
}

int max_latency_describe_thread(struct max_latency *note)
{
    /* The kernel's struct sched_attr, which libc's headers may lack. */
    struct {
        uint32_t size;
        uint32_t policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t deadlines[3];
    } attributes = {0};
    long result = SYSTEM_CALL(SYS_sched_getattr, note->tid, (long)&attributes, sizeof attributes);
    if (result < 0)
        return (int)result;
    note->nice = (int16_t)attributes.nice;
    note->policy = (uint16_t)attributes.policy;
    note->rt_priority = (uint16_t)attributes.priority;
    return 0;
}

void max_latency_keep(const struct trigger_context *context, const struct max_latency *note)
{
    uint32_t number = FETCH_ADD(context->head->max_latencies_noted, 1) + 1;
    struct max_latency *shared = &context->head->max_latency[number % MAX_LATENCY_NOTES];
    STORE(shared->number, 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *shared = *note;
    STORE_RELEASE(shared->number, number);
    snapshot_swap_buffers(context, note->end + 1, true);
}

bool max_latency_read(const struct trigger_context *context, struct max_latency *note)
{
    /* Two threads may have noted theirs in the wrong order, so the latest need not be the longest. */
    uint64_t most = context->settings->thresh_ns ? UINT64_MAX : LOAD(context->head->max_latency_ns);
    *note = (struct max_latency){0};
    for (const struct max_latency *shared = context->head->max_latency;
         shared < context->head->max_latency + MAX_LATENCY_NOTES; shared++) {
        uint32_t number = LOAD_ACQUIRE(shared->number);
        struct max_latency copy = *shared;
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (number && LOAD(shared->number) == number &&
            (copy.ns == most || (note->ns != most && number > note->number)))
            *note = copy;
    }
    note->name[THREAD_NAME_BYTES - 1] = '\0';
    return note->number;
}
