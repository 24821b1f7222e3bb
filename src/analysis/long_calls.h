/*
 * A replay can find the long calls without reading the short ones, but it then cannot know their self times
 * or their overhead. A summary keeps those, for every call that lasts a slice of a replay or more.
 */
#pragma once

#include "read/narrow.h"

/* No plain call is as long, since none goes beyond its slice. */
#define LONG_CALL_TICKS REPLAY_SLICE_TICKS

/* The members are as in struct event. */
struct long_call {
    uint64_t start;
    uint32_t thread;
    uint32_t function;
    uint32_t depth;
    uint16_t self_reasons;
    bool is_long; /* if not, it is a part of a call, which may turn out to be short */
    uint64_t self;
    uint64_t overhead;
    uint64_t self_overhead;
};

/* A zeroed struct is empty. */
struct long_calls {
    ARRAY(struct long_call) calls;
    bool is_incomplete; /* they were too many, or some thread has had a gap */
};

/* Takes an event of a replay of intervals, by a sink that adds up time. */
void long_calls_take(struct long_calls *calls, const struct event *event, size_t most);
/* Adds up the parts of each call, and puts the calls in the order that the next function needs. */
void long_calls_finish(struct long_calls *calls, size_t most);

/* As narrowing_replay() of all of the time, with a narrowing that passes long calls only. It uses `calls` up.
 */
unsigned long_calls_replay(struct long_calls *calls, struct narrowing *narrowing, struct sink *sink,
                           progress_callback *progress);
