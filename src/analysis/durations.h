/*
 * The durations of some functions' calls: how they are distributed, and which calls were the slowest. Only
 * calls that were timed exactly count, and each stands for the untimed calls before it. `chosen` is indexed
 * by function id.
 */
#pragma once

#include "read/call_fields.h"
#include "read/narrow.h"

#define DURATION_BUCKETS 64

/* Bucket n counts the calls that took at least 2^(n-1) nanoseconds, and less than 2^n. */
struct duration_counts {
    uint64_t buckets[DURATION_BUCKETS];
    struct mark count_mark; /* of each bucket's count */
    struct mark shape_mark; /* of the distribution as a whole */
};

void duration_counts_init(struct duration_counts *counts, struct trace *trace, struct narrowing *narrowing,
                          const bool *chosen, progress_callback *progress);

/* Times are in ticks. */
struct slow_call {
    uint64_t duration;
    uint64_t end;
    uint32_t function;
    struct task task;
    uint32_t first_tid; /* of the thread that began it, which for a span may be another */
    struct mark mark;   /* of the duration */
    struct kept_fields *fields;
    char *values; /* such as `id=42 path="/x"`, and safe to print; NULL if it has none */
};

static inline uint64_t slow_call_start(const struct slow_call *call)
{
    return excess_over(call->end, call->duration);
}

struct slowest_calls {
    struct trace *trace;
    ARRAY(struct slow_call) calls; /* the slowest first */
    struct mark ranking_mark;      /* not exact if a slower call may be missing from the trace */
};

/* Finds the `count` slowest calls. `count` is at least 1. */
void slowest_calls_init(struct slowest_calls *slowest, struct trace *trace, struct narrowing *narrowing,
                        const bool *chosen, size_t count, progress_callback *progress);
void slowest_calls_deinit(struct slowest_calls *slowest);
