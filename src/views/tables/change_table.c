/* The table of the changes between old runs and new ones. */
#include "base/text.h"
#include "views/tables/results.h"

#include <math.h>

static const struct column figures[] = {
    {"function", "Function", COLUMN_TEXT},
    {"calls", "Calls", COLUMN_COUNT},
    {"total_ns", "Total", COLUMN_TIME},
    {"self_ns", "Self", COLUMN_TIME},
    {"calls_change", "Calls+/-", COLUMN_COUNT_CHANGE},
    {"total_change_ns", "Total+/-", COLUMN_TIME_CHANGE},
    {"self_change_ns", "Self+/-", COLUMN_TIME_CHANGE},
};
static const struct column coverage_column = {"coverage", "Coverage", COLUMN_TEXT};
static const struct column verdict_columns[] = {
    {"total_adjusted_change_ns", NULL, COLUMN_TIME_CHANGE},
    {"self_adjusted_change_ns", NULL, COLUMN_TIME_CHANGE},
    {"calls_p", NULL, COLUMN_FRACTION},
    {"total_p", NULL, COLUMN_FRACTION},
    {"self_p", NULL, COLUMN_FRACTION},
    {"exceeds_noise", NULL, COLUMN_COUNT},
    {NULL, "Exceeds noise", COLUMN_NOTE},
};
static const struct column tree_columns[] = {
    {"depth", NULL, COLUMN_DEPTH}, {"share", "Share", COLUMN_FRACTION}, {"path", NULL, COLUMN_PATH}};

static bool has_several_runs(const struct profile_change *change)
{
    return change->runs.old > 1 || change->runs.new > 1;
}

static char *size_of_change(const struct median_change *change)
{
    if (!change->before)
        return string_copy("new");
    double ratio = (double)change->after / (double)change->before;
    double percent = 100 * (ratio - 1);
    if (ratio >= 10)
        return string_format("x%.0f", ratio);
    return string_format(fabs(percent) < 1 ? "%+.1g%%" : "%+.0f%%", percent);
}

/* Such as "calls +2%, self -15% adjusted". */
static void add_verdict(const struct function_change *row, struct table *table)
{
    static const char *const names[] = {"calls", "total", "self"};
    char verdict[128] = "";
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++) {
        const struct figure_change *change = &row->figures[figure];
        if (!figure_exceeds_noise(change))
            continue;
        bool is_adjusted = !median_exceeds_noise(&change->measured);
        AUTO_FREE char *size = size_of_change(is_adjusted ? &change->adjusted : &change->measured);
        AUTO_FREE char *part = string_format("%s %s%s", names[figure], size, is_adjusted ? " adjusted" : "");
        text_append(verdict, sizeof verdict, ", ", part);
    }
    table_add_text(table, verdict);
}

/* The root of a tree has only a total. */
static bool has_figure(const struct profile_change *change, const struct function_change *row,
                       enum figure figure)
{
    return figure == FIGURE_TOTAL || !change->is_tree || row->depth;
}

static bool has_change(const struct profile_change *change, const struct function_change *row,
                       enum figure figure)
{
    return has_figure(change, row, figure) && (figure == FIGURE_CALLS || change->both_are_timed);
}

static void add_noise(const struct profile_change *change, const struct function_change *row,
                      struct table *table)
{
    const struct figure_change *all = row->figures;
    for (enum figure figure = FIGURE_TOTAL; figure <= FIGURE_SELF; figure++)
        table_add_number(table, all[figure].spread, has_change(change, row, figure));
    for (enum figure figure = FIGURE_TOTAL; figure <= FIGURE_SELF; figure++)
        table_add_number(table, all[figure].adjusted.after - all[figure].adjusted.before,
                         change->is_adjusted && has_change(change, row, figure));
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        table_add_number(table, llround(fmin(all[figure].measured.p, all[figure].adjusted.p) * WHOLE_SHARE),
                         change->is_tested && has_change(change, row, figure));
    table_add_number(table, change_exceeds_noise(row), change->is_tested);
    add_verdict(row, table);
}

static void add_place_in_tree(const struct profile_change *change, const struct function_change *row,
                              struct table *table)
{
    const struct figure_change *total = &row->figures[FIGURE_TOTAL];
    uint64_t whole = (uint64_t)change->rows.items[0].figures[FIGURE_TOTAL].measured.after;
    table_add_number(table, row->depth, true);
    table_add_figure(table, (int64_t)share_of((uint64_t)total->measured.after, whole), true,
                     mark_estimated(total->after_mark.reasons));
    table_add_text(table, "");
}

static void add_row(const struct profile_change *change, const struct function_change *row,
                    struct table *table)
{
    const struct figure_change *all = row->figures;
    table_add_text(table, row->name);
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        table_add_figure(table, all[figure].measured.after,
                         has_figure(change, row, figure) &&
                             (figure == FIGURE_CALLS || change->after_is_timed),
                         all[figure].after_mark);
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        table_add_figure(table, all[figure].measured.after - all[figure].measured.before,
                         has_change(change, row, figure), all[figure].change_mark);
    if (change->is_tree)
        add_place_in_tree(change, row, table);
    if (change->has_drops)
        table_add_text(table, row->is_dropped ? "partial" : "whole");
    table_add_quality(table, (struct mark){0});
    if (has_several_runs(change))
        add_noise(change, row, table);
}

void profile_change_tabulate(const struct profile_change *change, struct table *table)
{
    /* People see the spread of the figure by which the rows are sorted. */
    const struct column spreads[] = {{"total_spread_ns", change->is_tree ? "Spread" : NULL, COLUMN_TIME},
                                     {"self_spread_ns", change->is_tree ? NULL : "Spread", COLUMN_TIME}};
    table_add_columns(table, figures, COUNT_OF(figures));
    table_add_columns(table, tree_columns, change->is_tree ? COUNT_OF(tree_columns) : 0);
    table_add_columns(table, &coverage_column, change->has_drops);
    table_add_quality_columns(table);
    if (has_several_runs(change)) {
        table_add_columns(table, spreads, COUNT_OF(spreads));
        table_add_columns(table, verdict_columns, COUNT_OF(verdict_columns));
    }
    for (size_t i = 0; i < change->rows.count; i++)
        add_row(change, &change->rows.items[i], table);
    const char *order = change->both_are_timed ? "self_change" : "calls_change";
    table_sort(table, change->is_tree ? "total_change" : order, &(struct error){0});
    if (change->is_tested && !change->is_tree)
        table_sort(table, "exceeds_noise", &(struct error){0});
}
