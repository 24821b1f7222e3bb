/* Prints the answers of "ftrail why". */
#pragma once

#include "analysis/why/candidates.h"
#include "analysis/why/why.h"
#include "views/tables/table.h"

/* A file that was saved for one slow call. */
struct why_snapshot {
    char *path; /* not safe to print */
    char *subject;
    uint64_t ns;
    uint32_t tid;
    const struct causes *causes; /* of its call; NULL if that could not be compared */
    char *main_path;             /* without `causes`: where most of its time went; or NULL */
};

struct why_view {
    const struct why *why;
    const char *input; /* the arguments that name the trace, each after a space, and quoted for a shell */
    const struct why_snapshot *snapshots;
    size_t snapshot_count;
};

void why_print_text(const struct why_view *view, struct output *output);
void why_print_json(const struct why_view *view, struct output *output);

/* What the slow call of a snapshot mostly did, in one line. The caller frees it. */
char *why_snapshot_summary(const struct why *why, const struct why_snapshot *snapshot);

void why_candidates_tabulate(const struct why_candidates *candidates, struct table *table);
/* The index of the one to suggest, among the first `most`. */
size_t why_candidates_best(const struct why_candidates *candidates, size_t most);
void why_candidates_print_json(const struct why_candidates *candidates, size_t most, struct output *output);
