/* What "ftrail profile" is asked for, and the tables that have files of their own. */
#pragma once

#include "analysis/tree_profile.h"
#include "cli/profile/run_list.h"
#include "cli/reading.h"
#include "views/tables/table.h"

struct profile_request {
    struct reading reading; /* with --diff, of the last new run */
    int view;               /* the flag that chose the table, or 0 */
    const char *subject;    /* the value of that flag */
    enum table_style style;
    bool has_full_names;
    bool is_raw;
    bool has_overhead; /* some has been taken out of the table */
    const char *order;
    const char *only;
    uint64_t rows;           /* 0 for all */
    struct name_table notes; /* sentences to say below the table */

    bool is_tree;
    const char *min_share; /* as it was typed */
    struct tree_shape shape;
    struct tree_folding folding;

    struct run_list old_runs;
    struct run_list new_runs; /* empty for a live trail */
    int first_after_vs;       /* the place of the argument after --vs; 0 without that flag */
};

/* Takes over `sentence`. One that is there already is left out. */
static inline void profile_add_note(struct profile_request *request, char *sentence)
{
    name_table_number(&request->notes, span_of(sentence));
    free(sentence);
}

/* Completes `shape` and sets `folding` from the flags, or exits with a usage error. */
void profile_choose_folding(struct profile_request *request);
/* Fails if the trace has no timed calls. */
int profile_read_tree(struct profile_request *request, struct trace *trace, struct narrowing *narrowing,
                      struct tree_folding folding, struct tree_profile *profile, struct error *error);
/* Says so if the limit on rows has folded more than the user asked for. */
void profile_note_cut(struct profile_request *request, bool is_cut);
int profile_tabulate_tree(struct profile_request *request, struct table *table, struct error *error);

/* In place of reading_open(). `typed` is `argv` as it was before the flags were parsed. */
int profile_open_diff(struct profile_request *request, int argc, char **argv, char *const *typed);
int profile_tabulate_diff(struct profile_request *request, struct table *table, struct error *error);
