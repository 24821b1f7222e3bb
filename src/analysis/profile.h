/* Calls and time for each function. Functions that print alike, such as C++ overloads, share a row. */
#pragma once

#include "analysis/histogram.h"
#include "analysis/off_cpu.h"
#include "read/narrow.h"

/* Times are in ticks. */
struct profile_row {
    const char *name;
    uint32_t function; /* one of those with that name */
    uint64_t calls;
    uint64_t total; /* a recursive call's time counts once */
    uint64_t self;
    uint64_t overhead; /* what has been taken out of those two */
    uint64_t self_overhead;
    struct off_cpu_time off_cpu; /* within the total */
    uint64_t suspended;          /* also within the total */
    struct histogram durations;  /* of the calls that were timed exactly */
    uint64_t unsampled; /* untimed calls since the last timed one. The next counts for them in `durations` */
    uint16_t reasons[FIGURE_COUNT];
    bool may_have_wrong_calls; /* after a gap, a call may be given to the wrong caller */
    struct coverage coverage;
    bool has_untimed_calls;
    bool is_of_spans; /* spans have no self time, and may overlap */
    /* For PROFILE_PER_THREAD. */
    uint32_t tid;
    char *thread;
    char *value; /* for PROFILE_BY_VALUE; safe to print */
};

static inline struct mark profile_mark(const struct profile_row *row, enum figure figure)
{
    struct mark mark = mark_of(figure, row->reasons[figure]);
    return row->may_have_wrong_calls ? mark_worse(mark, mark_estimated(mark.reasons)) : mark;
}

/* The quality of the total's parts: running, sleeping, preempted and suspended. Most doubts about self time
 * do not affect them, because time that is given to the wrong call of a stack is still in the right part. */
static inline struct mark profile_mark_of_parts(const struct profile_row *row)
{
    return mark_estimated(row->reasons[FIGURE_TOTAL] |
                          (row->reasons[FIGURE_SELF] & (REASON_PARTIAL | REASON_SWITCH)));
}

/* The part of the total in which the call was running on a CPU. */
static inline uint64_t profile_running_time(const struct profile_row *row)
{
    return row->total - row->off_cpu.sleeping - row->off_cpu.preempted - row->suspended;
}

enum profile_mode {
    PROFILE_FUNCTIONS,
    PROFILE_PER_THREAD,
    PROFILE_CALLERS,  /* the chosen functions' calls, by who made them */
    PROFILE_CALLEES,  /* the calls that they made */
    PROFILE_BY_VALUE, /* the calls that have some field, by function and by its value */
};

/* The rows, longest total first. Their names last as long as the trace. */
struct profile {
    struct trace *trace;
    enum profile_mode mode;
    ARRAY(struct profile_row) rows;
    bool has_counts; /* the rows include the calls that were only counted */
    bool knows_off_cpu;
    bool has_overhead; /* some has been taken out */
    bool has_suspended_calls;
    bool may_mistake_callers;
    bool has_other_values; /* there were too many for each to have a row */
    uint16_t reasons;      /* those that hold for every row, and for a function that has no row */
};

/* `chosen` is indexed by function id. Only PROFILE_CALLERS and PROFILE_CALLEES use it. */
void profile_init(struct profile *profile, struct trace *trace, struct narrowing *narrowing,
                  enum profile_mode mode, const bool *chosen, progress_callback *progress);
/* Fails as field_choice_check() does. The profile must be deinitialised either way. */
int profile_init_by_value(struct profile *profile, struct trace *trace, struct narrowing *narrowing,
                          const char *field, progress_callback *progress, struct error *error);
void profile_deinit(struct profile *profile);

/* Converts a time of this profile to nanoseconds. */
static inline int64_t profile_ns(const struct profile *profile, uint64_t ticks)
{
    return (int64_t)min_u64(timeline_duration(&profile->trace->timeline, ticks), INT64_MAX);
}

/* Whether some functions have been stepped down so far that they have calls without records. */
static inline bool profile_has_drops(const struct profile *profile)
{
    return profile->reasons & REASONS_OF_STEPS;
}

static inline bool trace_times_calls(const struct trace *trace)
{
    return trace_has_durations(trace) && (trace_is_graph(trace) || trace->symbols.has_spans);
}

/* Fails with -EINVAL unless trace_times_calls(). */
int trace_require_timed_calls(const struct trace *trace, struct error *error);
