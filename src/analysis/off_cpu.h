/* How long one thread had been asleep, and how long preempted, by any recent time. */
#pragma once

#include "base/memory.h"
#include "read/event.h"

/* In ticks. */
struct off_cpu_time {
    uint64_t sleeping;
    uint64_t preempted;
};

struct off_cpu_mark {
    uint64_t time; /* at which it ran again */
    struct off_cpu_time total;
};

/* A zeroed struct is empty. */
struct off_cpu_history {
    ARRAY(struct off_cpu_mark) marks;
};

/* For an EVENT_OFF_CPU. The older marks are thinned out as they pile up. */
void off_cpu_add(struct off_cpu_history *history, const struct event *event);
struct off_cpu_time off_cpu_until(const struct off_cpu_history *history, uint64_t time);
