/* A thread's running totals of time asleep and time preempted, which can be looked up for any earlier moment.
 */
#pragma once

#include "base/memory.h"
#include "read/event.h"

/* In ticks. */
struct off_cpu_time {
    uint64_t sleeping;
    uint64_t preempted;
};

struct off_cpu_point {
    uint64_t time; /* when the thread ran again */
    struct off_cpu_time total;
};

/* A zeroed struct is empty. */
struct off_cpu_history {
    ARRAY(struct off_cpu_point) points;
};

/* Takes an EVENT_OFF_CPU. To bound the memory, every second one of the older points is dropped when the
 * history is full, so old times are looked up less exactly. */
void off_cpu_add(struct off_cpu_history *history, const struct event *event);
/* Drops the pauses that have ended after `time`. */
void off_cpu_forget(struct off_cpu_history *history, uint64_t time);
struct off_cpu_time off_cpu_until(const struct off_cpu_history *history, uint64_t time);
