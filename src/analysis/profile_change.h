/* How each function's calls and time differ between two profiles. Functions are matched by name. */
#pragma once

#include "analysis/profile.h"

/* The first three of enum figure are compared: calls, total and self. */
#define COMPARED_FIGURES 3

/* Times are in nanoseconds, because the two traces may have different clocks. */
struct figure_change {
    int64_t after;
    int64_t change;
    struct mark after_mark;
    struct mark change_mark;
};

struct function_change {
    const char *name; /* lasts as long as the traces */
    struct figure_change figures[COMPARED_FIGURES];
    bool is_dropped; /* the budget affected its count in either trace */
};

struct profile_change {
    ARRAY(struct function_change)
    rows; /* in the later profile's order; then those that only the earlier has */
    bool after_is_timed;
    bool both_are_timed;
    bool has_drops; /* in either profile */
};

void profile_change_init(struct profile_change *change, const struct profile *before,
                         const struct profile *after);
void profile_change_deinit(struct profile_change *change);
