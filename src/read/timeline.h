/* Converts a trail's ticks to nanoseconds, through its reference points, and those to the wall clock. */
#pragma once

#include "base/memory.h"
#include "format/format.h"

/* Two points in a row, between which the ticks jumped. */
struct clock_jump {
    struct clock_point before;
    struct clock_point after;
};

/* A zeroed struct, once finished, takes ticks for nanoseconds. */
struct timeline {
    ARRAY(struct clock_point) points;
    ARRAY(struct file_epoch) epochs;
    struct tick_rate rate; /* over the whole trail, leaving out its jumps */
    /* The jumps that the writers did not take out of their ticks. `jumped_ns` is their total size. */
    ARRAY(struct clock_jump) jumps;
    uint64_t jumped_ns;
    bool has_gone_back;
    /* The segment last used: most conversions fall in it. */
    struct clock_point origin;
    uint64_t segment_ticks;
    struct tick_rate segment_rate;
};

/* These two ignore a point or an epoch that does not come after the last one. */
void timeline_add(struct timeline *timeline, struct clock_point point);
void timeline_add_epoch(struct timeline *timeline, struct file_epoch epoch);
void timeline_finish(struct timeline *timeline);
void timeline_deinit(struct timeline *timeline);

static inline uint64_t timeline_duration(const struct timeline *timeline, uint64_t ticks)
{
    return ticks_to_ns(timeline->rate, ticks);
}

static inline bool timeline_has_jumps(const struct timeline *timeline)
{
    return timeline->jumps.count || timeline->has_gone_back;
}

/* Whether a jump may lie between these ticks. That is always so in a trace whose ticks have gone back. */
bool timeline_may_jump(const struct timeline *timeline, uint64_t from, uint64_t to);

uint64_t timeline_ns(struct timeline *timeline, uint64_t ticks);
/* The first tick at or after `ns`. */
uint64_t timeline_ticks(struct timeline *timeline, uint64_t ns);

/* Replaces `to_unix_ns` with that of the epoch, if there are any. False for a time before the first. */
bool timeline_find_wall_clock(const struct timeline *timeline, uint64_t ticks, int64_t *to_unix_ns);
