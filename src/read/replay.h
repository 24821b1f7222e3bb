/* Passes a trace's events to a sink, in order of time. It reads only what it needs of an indexed trace. */
#pragma once

#include "read/event.h"
#include "read/trace.h"

/* In ticks, both ends included. */
struct time_range {
    uint64_t from;
    uint64_t to;
};

#define ALL_TIME ((struct time_range){0, UINT64_MAX})

/* A replay goes a *slice* at a time. Each starts at a multiple of this many ticks. */
#define REPLAY_SLICE_TICKS (UINT64_C(1) << 24)

/*
 * Returns the reasons (read/quality.h) that hold for all that it has replayed, and REASON_UNTIMED if that
 * holds for any call. `progress` may be NULL.
 */
unsigned replay(struct trace *trace, struct time_range range, struct sink *sink, progress_callback *progress);

/* The reasons that follow from the settings with which the trace was recorded. */
unsigned trace_reasons_of_settings(const struct trace *trace);

/* The time of the first record; 0 if there is none. */
uint64_t replay_first_time(struct trace *trace);
/* The time of the last record; 0 if there is none. */
uint64_t replay_last_time(struct trace *trace);

/* A replay of consecutive intervals, for index/intervals.c. Its start and its ends are those of slices. */
struct replay;

struct replay *replay_start_at(struct trace *trace, uint64_t start, struct sink *sink);
/* Replays the records before `end`, or all if that is 0. Returns whether the parts of the calls add up. */
bool replay_interval(struct replay *replay, uint64_t end, progress_callback *progress);
/* Returns the reasons, as replay() does. */
unsigned replay_destroy(struct replay *replay);

/* A replay in steps, of a trace whose source goes on giving more. */
struct stepping;

struct stepping *stepping_create(struct trace *trace, struct sink *sink);
void stepping_destroy(struct stepping *stepping);
/*
 * Replays the next record and those up to `ticks` after it, but none after `limit`. Returns whether there was
 * any. The collector has written all of its records up to `complete_until`.
 */
bool stepping_advance(struct stepping *stepping, uint64_t ticks, uint64_t limit, uint64_t complete_until);
const struct stream *stepping_stream(const struct stepping *stepping, uint32_t number);
