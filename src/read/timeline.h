/* Converts a trail's ticks to nanoseconds, through its reference points. */
#pragma once

#include "base/memory.h"
#include "trail/clock.h"

/* A zeroed struct, once finished, takes ticks for nanoseconds. */
struct timeline {
    ARRAY(struct clock_point) points;
    uint64_t rate; /* nanoseconds a tick over the whole trail, times 2^32 */
    /* The segment last used: most conversions fall in it. */
    struct clock_point origin;
    uint64_t segment_ticks;
    uint64_t segment_rate;
};

/* Ignores a point that does not come after the last one. */
void timeline_add(struct timeline *timeline, struct clock_point point);
void timeline_finish(struct timeline *timeline);
void timeline_deinit(struct timeline *timeline);

static inline uint64_t timeline_duration(const struct timeline *timeline, uint64_t ticks)
{
    return scale_by(ticks, timeline->rate);
}

uint64_t timeline_ns(struct timeline *timeline, uint64_t ticks);
/* The first tick at or after `ns`. */
uint64_t timeline_ticks(struct timeline *timeline, uint64_t ns);
