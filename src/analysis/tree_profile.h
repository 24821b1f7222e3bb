/* The large nodes of a call tree, as rows. The time of the small ones is folded into their callers' rows. */
#pragma once

#include "analysis/call_tree.h"
#include "base/name_table.h"

#define TREE_MOST_ROWS 20000
#define TREE_ROOT_NAME "<all>"

/* Shares are in millionths. */
#define WHOLE_SHARE 1000000

struct tree_folding {
    uint64_t min_share;
    size_t most_rows; /* the largest are kept. It is at least 1, and at most TREE_MOST_ROWS */
};

/* The first row is the root, at depth 0. A row's total is its self time, its folded time and the totals of
 * its children, which follow it with the largest first. Times are in nanoseconds. */
struct tree_row {
    const char *name;
    uint32_t depth;
    bool is_of_calls; /* and not the root or a thread */
    uint64_t values[SUMMED_FIGURES];
    struct mark marks[SUMMED_FIGURES];
    uint64_t recursive_calls;
    uint64_t folded;
    struct mark folded_mark;
    uint32_t tid; /* these two are 0 unless the tree is per thread */
    uint32_t pid;
};

struct tree_profile {
    ARRAY(struct tree_row) rows;
    struct name_table names; /* holds the rows' names */
    unsigned reasons;        /* those that hold for every row, and for a path that has none */
    bool is_per_thread;
    bool is_cut;          /* `most_rows` has folded paths that have their share */
    bool has_other_paths; /* some were pruned or too deep, and are folded whatever their share */
    bool has_cycles;      /* some function is on one path several times */
};

void tree_profile_init(struct tree_profile *profile, const struct call_tree *tree,
                       struct tree_folding folding);
void tree_profile_deinit(struct tree_profile *profile);

static inline uint64_t share_of(uint64_t part, uint64_t whole)
{
    return whole ? (uint64_t)((double)part / (double)whole * WHOLE_SHARE + 0.5) : 0;
}

/* A node of any tree, for tree_choose(). It must not be larger than its parent. */
struct tree_candidate {
    uint64_t size;
    uint32_t depth;
    uint32_t index;
};

/* Sets `is_chosen[index]` for the `most` largest candidates. A node's parent is chosen before it is. */
void tree_choose(struct tree_candidate *candidates, size_t count, size_t most, bool *is_chosen);
