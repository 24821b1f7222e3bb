/*
 * Says what made a function's or a span's slow calls slow.
 *
 *  subjects ──► tail ──► reading plan ──► queries ──► findings ──► causes ──► culprits
 *  all calls'   which    which of them    an account  each slow    gathered,  what other
 *  durations    are slow to read          of each     one's extra  and tested threads did
 *     └──► predictors
 */
#pragma once

#include "analysis/why/causes.h"
#include "analysis/why/reading_plan.h"

/* A trace, and the part of it that is asked about. */
struct why_side {
    struct trace *trace;
    struct narrowing *narrowing;
};

struct why_request {
    const char *subject;     /* a glob */
    uint64_t slower_ns;      /* 0 for the calls that stand clear of the rest */
    struct why_side against; /* if it has a trace, all calls are compared with those */
    bool is_of_snapshots;    /* every slow call is read, and a trace that has only those is no error */
    progress_callback *progress;
};

enum why_verdict {
    WHY_COMPARED,
    WHY_TOO_FEW_CALLS,
    WHY_NO_TAIL,    /* no call stands clear, or is slower than was asked for, or than the old ones */
    WHY_NO_TYPICAL, /* every call is slow, or the trace has no other whole */
    WHY_NOT_WHOLE,  /* records are missing from every slow call */
};

/* Times are in nanoseconds. */
struct why {
    struct trace *trace;
    struct why_request request;
    enum why_verdict verdict;
    char *name;
    bool is_span;
    struct subjects subjects;
    uint64_t typical_ns; /* the median; against an old trace, its mean */
    uint64_t high_ns;    /* the 99th percentile */
    uint64_t old_calls;
    uint64_t slow_calls;
    uint64_t threshold_ns;
    uint64_t slow_ns;           /* their mean */
    struct weighted_calls read; /* the slow calls whose accounts were made */
    size_t broken_calls;        /* those of them that lack records */
    struct paths paths;
    struct causes causes;
    struct causes *own_causes; /* for snapshots: those of each call in `read` by itself. Otherwise NULL */
    struct predictors predictors;
    unsigned duration_reasons;
    unsigned share_reasons;
    bool tells_running; /* from being off the CPU */
    bool has_waits;
};

/* Fails if the trace has no such function, or cannot have typical calls. Deinitialise it either way. */
int why_init(struct why *why, struct why_side side, struct why_request request, struct error *error);
void why_deinit(struct why *why);

/* NULL if there is no call. */
static inline const struct subject_call *why_worst(const struct why *why)
{
    return why->subjects.worst.all.count ? why->subjects.worst.all.items : NULL;
}

/* The longest time that an interrupt usually takes from a call, in the trace's ticks. */
uint64_t why_interruption(const struct trace *trace);
/* Fails unless the trace can have both slow and typical calls. */
int why_check_trace(const struct trace *trace, struct error *error);
