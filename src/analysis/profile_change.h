/* How the calls and time of each function, or of each path, differ between old runs and new ones. */
#pragma once

#include "analysis/profile_runs.h"
#include "analysis/significance.h"

struct median_change {
    int64_t before; /* the median of each side's runs */
    int64_t after;
    double p; /* see significance.h. It is 1 if the figure was not tested */
};

struct figure_change {
    struct median_change measured;
    struct median_change adjusted; /* of a time, as if every run had had the usual speed; see run_speed.h */
    struct mark after_mark;
    struct mark change_mark;
    int64_t spread; /* the median distance of a run from the median of its side */
};

struct function_change {
    const char *name; /* lasts as long as the runs */
    uint32_t depth;   /* in a tree */
    struct figure_change figures[SUMMED_FIGURES];
    bool is_dropped; /* the budget affected its count in some run */
};

/* The rows are in the order of the new runs' profile or tree. What only the old ones have comes last. */
struct profile_change {
    ARRAY(struct function_change) rows;
    struct run_counts runs;
    bool is_tree;
    bool is_cut;      /* as in struct tree_profile */
    bool is_tested;   /* there are enough runs to tell a change from noise */
    bool is_adjusted; /* the runs' speeds are known, and differ only by chance between the sides */
    bool after_is_timed;
    bool both_are_timed;
    bool has_drops; /* in any run */
};

/* The first `old_runs` runs are the old ones, and each side has at least one. `folding` is for trees. */
void profile_change_init(struct profile_change *change, struct profile_runs *runs, size_t old_runs,
                         struct tree_folding folding);
void profile_change_deinit(struct profile_change *change);

static inline bool median_exceeds_noise(const struct median_change *change)
{
    return change->p <= SIGNIFICANCE_LEVEL && change->after != change->before;
}

static inline bool figure_exceeds_noise(const struct figure_change *figure)
{
    return median_exceeds_noise(&figure->measured) || median_exceeds_noise(&figure->adjusted);
}

static inline bool change_exceeds_noise(const struct function_change *row)
{
    return figure_exceeds_noise(&row->figures[FIGURE_CALLS]) ||
           figure_exceeds_noise(&row->figures[FIGURE_TOTAL]) ||
           figure_exceeds_noise(&row->figures[FIGURE_SELF]);
}
