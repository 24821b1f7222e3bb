#include "shm/collector.h"

#include "shm/change.h"

#include <unistd.h>

#define LIVENESS_CHECK_NS (10 * NS_PER_MS)
#define STALLED_NS (500 * NS_PER_MS)

bool collector_await(const struct live_trail *live, unsigned index)
{
    struct collector_state *collector = &live->trail.header->instances[index].collector;
    if (!LOAD(live->trail.header->instances[index].sources[SOURCE_COLLECTOR].pid))
        return false;
    uint32_t question = __atomic_add_fetch(&collector->asked, 1, __ATOMIC_SEQ_CST);
    futex_wake_all(&collector->asked);
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    for (uint32_t answered; (int32_t)((answered = LOAD_ACQUIRE(collector->answered)) - question) < 0;) {
        if (!live_is_claimed(live, index, CLAIM_COLLECTOR) ||
            clock_ns(CLOCK_MONOTONIC) - start >
                (LOAD(collector->uses_kernel) ? COLLECTOR_KERNEL_TIMEOUT_NS : COLLECTOR_TIMEOUT_NS))
            return false;
        futex_wait(&collector->answered, answered, LIVENESS_CHECK_NS);
    }
    return true;
}

static bool replace_newcomer(struct collector_state *collector, uint32_t old, uint32_t value)
{
    for (size_t place = 0; place < COLLECTOR_NEWCOMERS; place++)
        if (COMPARE_EXCHANGE(collector->newcomers[place], old, value))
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
        if (!live_is_claimed(live, index, CLAIM_COLLECTOR) ||
            head->sources[SOURCE_COLLECTOR].pid_namespace != trail_pid_namespace())
            continue;
        for (int tries = 0; tries < MOST_TRIES && !replace_newcomer(&head->collector, 0, pid); tries++)
            collector_await(live, index);
        collector_await(live, index);
        replace_newcomer(&head->collector, pid, pid | NEWCOMER_WENT_ON);
    }
}

uint64_t collector_horizon(const struct instance_head *head)
{
    uint64_t fed_at_ns = LOAD_ACQUIRE(head->collector.fed_at_ns);
    return fed_at_ns && clock_ns(CLOCK_MONOTONIC) - fed_at_ns < STALLED_NS ? LOAD(head->collector.fed_until)
                                                                           : UINT64_MAX;
}
