/* The figures of several runs, matched by name or by path. They do not need the runs' traces to stay open. */
#pragma once

#include "analysis/profile.h"
#include "analysis/tree_profile.h"

/* A function, or in a tree a path. A path comes after its parent, and the first is the root. */
struct run_subject {
    uint32_t name; /* its number in `names` */
    uint32_t parent;
    uint32_t depth;
};

/* Times are in nanoseconds, because the traces may have different clocks. */
struct run_sample {
    uint32_t subject;
    uint32_t run;
    int64_t values[SUMMED_FIGURES];
    struct mark marks[SUMMED_FIGURES];
};

struct profiled_run {
    bool is_timed;
    struct mark marks[SUMMED_FIGURES]; /* of the zeros of a subject for which it has no sample */
};

/* A zeroed struct is empty. All of its runs are profiles, or all are trees. */
struct profile_runs {
    ARRAY(struct profiled_run) runs;
    ARRAY(struct run_subject) subjects;
    ARRAY(struct run_sample) samples;
    struct name_table names;
    struct name_table keys; /* numbers the subjects */
    bool are_trees;
    bool has_drops; /* in any run */
    bool has_overhead;
};

void profile_runs_add(struct profile_runs *runs, const struct profile *profile);
void profile_runs_add_tree(struct profile_runs *runs, const struct tree_profile *profile);
void profile_runs_deinit(struct profile_runs *runs);
