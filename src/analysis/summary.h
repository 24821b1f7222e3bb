/*
 * A large trace's *summary* is its whole profile, its long calls, and for each interval
 * (read/index/intervals.h) the longest call of each row. It is made on all CPUs at the first need, and kept
 * in the store.
 */
#pragma once

#include "analysis/long_calls.h"
#include "analysis/profile_pass.h"
#include "read/index/intervals.h"
#include "read/index/store.h"

struct summary_function {
    uint32_t function;
    uint32_t row;
};

struct summary {
    struct profile profile;                   /* its rows are as a profile_pass leaves them */
    ARRAY(struct summary_function) functions; /* all that have a row, in order of id */
    struct long_calls long_calls;
    struct intervals intervals;
    /* For each row that has an exactly timed call in an interval: the interval, a function of the row, the
     * ticks. */
    struct stored longest;
};

/* Returns false, and leaves nothing to free, if a plain pass is to be made instead. */
bool summary_init(struct summary *summary, struct trace *trace, progress_callback *progress);
/* The same, for a view that does not print the rows. Caveats take any function with a label to be shown. */
bool summary_init_unshown(struct summary *summary, struct trace *trace, progress_callback *progress);
void summary_deinit(struct summary *summary);

/* As narrowing_replay(), for a sink that needs self times. If only long calls pass, it reads little else. */
unsigned summary_replay(struct trace *trace, struct narrowing *narrowing, struct sink *sink,
                        progress_callback *progress);

/* Adds all of its rows to those of a pass for PROFILE_FUNCTIONS. */
void summary_add_to(const struct summary *summary, struct profile_pass *pass);

/*
 * Returns, by interval, whether it may hold one of the `count` slowest calls of the `chosen` functions; the
 * caller frees that. `reasons` are why some of their calls have no exact duration. Returns NULL if it cannot
 * tell.
 */
bool *summary_find_slowest(const struct summary *summary, const bool *chosen, size_t count,
                           unsigned *reasons);

/* These two are for the store. The second trusts none of the bytes, and returns false if they do not fit the
 * trace. */
void summary_encode(const struct summary *summary, struct stored *stored);
bool summary_decode(struct summary *summary, struct trace *trace, struct cursor stored);
