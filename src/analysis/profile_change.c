#include "analysis/profile_change.h"

#include "base/name_table.h"

/* A function's rows in the two profiles. One of them may be NULL. */
struct row_pair {
    const struct profile_row *before;
    const struct profile_row *after;
};

struct compared_figures {
    int64_t values[COMPARED_FIGURES];
    unsigned reasons[COMPARED_FIGURES];
};

static struct compared_figures figures_of(const struct profile *profile, const struct profile_row *row)
{
    if (!row)
        return (struct compared_figures){.reasons = {profile->reasons, profile->reasons, profile->reasons}};
    return (struct compared_figures){
        {(int64_t)row->calls, profile_ns(profile, row->total), profile_ns(profile, row->self)},
        {row->reasons[FIGURE_CALLS], row->reasons[FIGURE_TOTAL], row->reasons[FIGURE_SELF]}};
}

static struct function_change compare(const char *name, struct compared_figures before,
                                      struct compared_figures after)
{
    struct function_change row = {
        .name = name,
        .is_dropped = (before.reasons[FIGURE_CALLS] | after.reasons[FIGURE_CALLS]) & REASONS_OF_STEPS,
    };
    for (enum figure figure = 0; figure < COMPARED_FIGURES; figure++)
        row.figures[figure] = (struct figure_change){
            .after = after.values[figure],
            .change = after.values[figure] - before.values[figure],
            .after_mark = mark_of(figure, after.reasons[figure]),
            .change_mark = mark_estimated(before.reasons[figure] | after.reasons[figure]),
        };
    return row;
}

void profile_change_init(struct profile_change *change, const struct profile *before,
                         const struct profile *after)
{
    *change = (struct profile_change){
        .after_is_timed = trace_times_calls(after->trace),
        .both_are_timed = trace_times_calls(before->trace) && trace_times_calls(after->trace),
        .has_drops = profile_has_drops(before) || profile_has_drops(after),
    };
    struct name_table names = {0};
    AUTO_FREE struct row_pair *pairs = allocate_zeroed(before->rows.count + after->rows.count, sizeof *pairs);
    for (size_t i = 0; i < after->rows.count; i++)
        pairs[name_table_number(&names, span_of(after->rows.items[i].name))].after = &after->rows.items[i];
    for (size_t i = 0; i < before->rows.count; i++)
        pairs[name_table_number(&names, span_of(before->rows.items[i].name))].before = &before->rows.items[i];
    for (size_t i = 0; i < names.names.count; i++) {
        struct row_pair pair = pairs[i];
        ARRAY_PUSH(change->rows, compare((pair.after ? pair.after : pair.before)->name,
                                         figures_of(before, pair.before), figures_of(after, pair.after)));
    }
    name_table_deinit(&names);
}

void profile_change_deinit(struct profile_change *change)
{
    free(change->rows.items);
}
