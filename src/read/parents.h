/*
 * Names the caller of a call whose caller's entry is missing, as it is after a loss and with tracing_thresh.
 * The caller's exit comes later, so one replay learns the names, and a second can be given them.
 */
#pragma once

#include "base/memory.h"
#include "read/event.h"

struct unnamed_call {
    uint32_t depth;
    uint32_t number;
    uint64_t met_at;
};

/* A zeroed struct is ready for the first replay. */
struct parents {
    ARRAY(uint32_t) functions; /* of the unnamed calls, in the order in which they are met */
    uint32_t met;
    bool has_learned;
    ARRAY(ARRAY(struct unnamed_call)) stacks; /* the open unnamed calls, by the index of their stack */
};

/* Call it for every event. Returns the event's `parent`, or the caller that an earlier replay has found. */
uint32_t parents_take(struct parents *parents, const struct event *event);
void parents_rewind(struct parents *parents);
void parents_deinit(struct parents *parents);
