/* Converts between a trace's ticks and the wall clock, across suspends and steps of that clock. */
#pragma once

#include "base/date_time.h"
#include "read/replay.h"

/* Fails, and says why, if the trace does not know the wall clock. */
int wall_clock_require(const struct trace *trace, struct error *error);

/* False if the trace does not know the wall clock, or not at that time. */
bool wall_clock_at(struct trace *trace, uint64_t ticks, uint64_t *unix_ns);

/* A part of a trace in which the wall clock ran evenly. */
struct wall_stretch {
    struct time_range ticks;
    struct period wall;
    int64_t to_unix_ns;
};

/* The time from a trace's first record to its last, as far as the wall clock is known. It may be empty. */
struct wall_span {
    ARRAY(struct wall_stretch) stretches;
    struct period whole; /* the least and the greatest time of any stretch */
};

void wall_span_init(struct wall_span *span, struct trace *trace, struct time_range records);
void wall_span_deinit(struct wall_span *span);

/*
 * Each returns the tick at which a selection starts, or ends. If the wall clock went back and so showed a
 * time twice, the selection takes in both. A time that it skipped moves inwards, to the nearest one that it
 * showed.
 */
uint64_t wall_span_first_tick(const struct wall_span *span, struct trace *trace, uint64_t unix_ns);
uint64_t wall_span_last_tick(const struct wall_span *span, struct trace *trace, uint64_t unix_ns);
