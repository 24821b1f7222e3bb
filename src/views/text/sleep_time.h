/* For the option nosleep-time: takes the time off the CPU out of the durations that the graph prints. */
#pragma once

#include "analysis/off_cpu.h"

struct sleep_time {
    uint64_t thresh_ticks; /* a call that ran for less is left out. 0 unless the trace has a threshold */
    void (*next)(struct sink *sink, const struct event *event);
    ARRAY(struct off_cpu_history) stacks; /* by task index */
};

void sleep_time_take(struct sleep_time *sleep_time, struct sink *sink, const struct event *event);
void sleep_time_deinit(struct sleep_time *sleep_time);
