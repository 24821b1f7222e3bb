/* Takes the sched_switch records out of the events that the graph prints. */
#pragma once

#include "base/memory.h"
#include "read/event.h"

struct switched_thread {
    struct event stop;
    bool is_stopped;    /* no line has told of `stop` yet */
    bool expects_start; /* the next record of a start needs no line of its own */
};

struct switches {
    uint16_t id; /* of sched:sched_switch */
    void (*next)(struct sink *sink, const struct event *event);
    ARRAY(struct switched_thread) threads; /* by task index */
};

void switches_take(struct switches *switches, struct sink *sink, const struct event *event);
void switches_deinit(struct switches *switches);
