#include "shm/collector.h"

#include "shm/change.h"

#include <unistd.h>

#define LIVENESS_CHECK_NS (10 * NS_PER_MS)
#define STALLED_NS (500 * NS_PER_MS)

bool feed_await(const struct live_trail *live, unsigned index)
{
    struct feed_state *feed = &live->trail.header->instances[index].feed;
    if (!LOAD(live->trail.header->instances[index].sources[SOURCE_FEED].pid))
        return false;
    uint32_t question = __atomic_add_fetch(&feed->asked, 1, __ATOMIC_SEQ_CST);
    futex_wake_all(&feed->asked);
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    for (uint32_t answered; (int32_t)((answered = LOAD_ACQUIRE(feed->answered)) - question) < 0;) {
        if (!live_is_claimed(live, index, CLAIM_FEED) ||
            clock_ns(CLOCK_MONOTONIC) - start >
                (LOAD(feed->uses_kernel) ? FEED_KERNEL_PATIENCE_NS : FEED_PATIENCE_NS))
            return false;
        futex_wait(&feed->answered, answered, LIVENESS_CHECK_NS);
    }
    return true;
}

static bool replace_newcomer(struct feed_state *feed, uint32_t old, uint32_t value)
{
    for (size_t place = 0; place < FEED_NEWCOMERS; place++)
        if (REPLACE_IF(feed->newcomers[place], old, value))
            return true;
    return false;
}

void feed_introduce(const struct live_trail *live)
{
    enum {
        MOST_TRIES = 16
    };
    uint32_t pid = (uint32_t)getpid();
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        struct instance_head *head = &live->trail.header->instances[index];
        if (!live_is_claimed(live, index, CLAIM_FEED) ||
            head->sources[SOURCE_FEED].pid_namespace != trail_pid_namespace())
            continue;
        for (int tries = 0; tries < MOST_TRIES && !replace_newcomer(&head->feed, 0, pid); tries++)
            feed_await(live, index);
        feed_await(live, index);
        replace_newcomer(&head->feed, pid, pid | NEWCOMER_WENT_ON);
    }
}

uint64_t feed_horizon(const struct instance_head *head)
{
    uint64_t fed_at_ns = LOAD_ACQUIRE(head->feed.fed_at_ns);
    return fed_at_ns && clock_ns(CLOCK_MONOTONIC) - fed_at_ns < STALLED_NS ? LOAD(head->feed.fed_until)
                                                                           : UINT64_MAX;
}
