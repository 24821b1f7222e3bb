#include "shm/collector.h"

#include "shm/change.h"

#include <errno.h>
#include <unistd.h>

#define LIVENESS_CHECK_NS (10 * NS_PER_MS)
#define STALLED_NS (500 * NS_PER_MS)

int collector_await(const struct live_trail *live, unsigned index)
{
    struct event_collector_state *collector = &live->trail.header->instances[index].collector;
    if (!LOAD(live->trail.header->instances[index].collectors[COLLECTOR_OF_EVENTS].pid))
        return -ESRCH;
    uint32_t question = __atomic_add_fetch(&collector->asked, 1, __ATOMIC_SEQ_CST);
    futex_wake_all(&collector->asked);
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    for (uint32_t answered; (int32_t)((answered = LOAD_ACQUIRE(collector->answered)) - question) < 0;) {
        if (!live_is_claimed(live, index, CLAIM_EVENT_COLLECTOR))
            return -ESRCH;
        if (clock_ns(CLOCK_MONOTONIC) - start >
            (LOAD(collector->uses_kernel) ? COLLECTOR_KERNEL_TIMEOUT_NS : COLLECTOR_TIMEOUT_NS))
            return -ETIMEDOUT;
        futex_wait(&collector->answered, answered, LIVENESS_CHECK_NS);
    }
    return 0;
}

static bool replace_waiting_pid(struct event_collector_state *collector, uint32_t old, uint32_t value)
{
    for (size_t place = 0; place < WAITING_PID_LIMIT; place++)
        if (COMPARE_EXCHANGE(collector->waiting_pids[place], old, value))
            return true;
    return false;
}

void collector_introduce(const struct live_trail *live)
{
    enum {
        MOST_TRIES = 16
    };
    uint32_t pid = (uint32_t)getpid();
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        struct instance_head *head = &live->trail.header->instances[index];
        if (!live_is_claimed(live, index, CLAIM_EVENT_COLLECTOR) ||
            head->collectors[COLLECTOR_OF_EVENTS].pid_namespace != trail_pid_namespace())
            continue;
        for (int tries = 0; tries < MOST_TRIES && !replace_waiting_pid(&head->collector, 0, pid); tries++)
            collector_await(live, index);
        collector_await(live, index);
        replace_waiting_pid(&head->collector, pid, pid | PID_STOPPED_WAITING);
    }
}

uint64_t collector_horizon(const struct instance_head *head)
{
    uint64_t written_at_ns = LOAD_ACQUIRE(head->collector.written_at_ns);
    return written_at_ns && clock_ns(CLOCK_MONOTONIC) - written_at_ns < STALLED_NS
               ? LOAD(head->collector.written_until)
               : UINT64_MAX;
}
