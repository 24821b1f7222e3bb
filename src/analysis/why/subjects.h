/*
 * The *subject* is the function or the span that the user asks about. One pass finds how long its calls take,
 * and keeps some of them, with their values.
 */
#pragma once

#include "analysis/histogram.h"
#include "read/call_fields.h"
#include "read/narrow.h"

/* Times are in ticks. */
struct subject_call {
    uint64_t start;
    uint64_t served_from; /* when its thread began to work on it. Only a span may have been queued before */
    uint64_t end;
    uint64_t duration; /* by which it is ranked */
    uint64_t hash;
    uint32_t function;
    uint32_t first_tid; /* of the thread that began it */
    bool is_span;
    struct task task;
    struct kept_fields *fields; /* may be NULL */
};

struct subject_calls {
    ARRAY(struct subject_call) all;
};

/* Only calls that were timed exactly count. A zeroed struct is empty. */
struct subjects {
    struct histogram durations;
    struct subject_calls sample; /* all of them, or a fair sample, in order of time */
    struct subject_calls worst;  /* the longest first */
    unsigned halvings;           /* the sample has one call in two to this power */
    uint64_t untimed;            /* the calls that do not count */
    unsigned reasons;            /* why calls may be missing */
    bool has_notable_overhead;
};

/* `chosen` is indexed by function id. Unless `keeps_overhead`, tracing's own cost is left out of durations.
 */
void subjects_init(struct subjects *subjects, struct trace *trace, struct narrowing *narrowing,
                   const bool *chosen, bool keeps_overhead, progress_callback *progress);
void subjects_deinit(struct subjects *subjects);
