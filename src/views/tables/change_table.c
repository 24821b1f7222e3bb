/* The table of the changes between old runs and new ones. */
#include "base/text.h"
#include "views/tables/results.h"

#include <math.h>
#include <stdio.h>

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
    {"calls_p", NULL, COLUMN_FRACTION},   {"total_p", NULL, COLUMN_FRACTION},
    {"self_p", NULL, COLUMN_FRACTION},    {"exceeds_noise", NULL, COLUMN_COUNT},
    {NULL, "Exceeds noise", COLUMN_NOTE},
};
static const struct column tree_columns[] = {
    {"depth", NULL, COLUMN_DEPTH}, {"share", "Share", COLUMN_FRACTION}, {"path", NULL, COLUMN_PATH}};

static bool has_several_runs(const struct profile_change *change)
{
    return change->runs.old > 1 || change->runs.new > 1;
}

/* Such as "calls +2%, self -15%". */
static void add_verdict(const struct function_change *row, struct table *table)
{
    static const char *const names[] = {"calls", "total", "self"};
    char verdict[128] = "";
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++) {
        const struct figure_change *change = &row->figures[figure];
        if (!figure_exceeds_noise(change))
            continue;
        char part[40];
        double percent = 100 * (double)(change->after - change->before) / (double)max_u64(change->before, 1);
        if (!change->before)
            snprintf(part, sizeof part, "%s new", names[figure]);
        else
            snprintf(part, sizeof part, fabs(percent) < 1 ? "%s %+.1g%%" : "%s %+.0f%%", names[figure],
                     percent);
        text_append(verdict, sizeof verdict, ", ", part);
    }
    table_add_text(table, verdict);
}

static void add_noise(const struct profile_change *change, const struct function_change *row,
                      bool is_of_calls, struct table *table)
{
    table_add_number(table, row->figures[FIGURE_TOTAL].spread, change->both_are_timed);
    table_add_number(table, row->figures[FIGURE_SELF].spread, change->both_are_timed && is_of_calls);
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        table_add_number(table, llround(row->figures[figure].p * WHOLE_SHARE),
                         change->is_tested && (figure == FIGURE_CALLS || change->both_are_timed));
    table_add_number(table, change_exceeds_noise(row), change->is_tested);
    add_verdict(row, table);
}

static void add_row(const struct profile_change *change, const struct function_change *row,
                    struct table *table)
{
    bool is_of_calls = !change->is_tree || row->depth;
    bool has_figure[] = {is_of_calls, true, is_of_calls};
    table_add_text(table, row->name);
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        table_add_figure(table, row->figures[figure].after,
                         has_figure[figure] && (figure == FIGURE_CALLS || change->after_is_timed),
                         row->figures[figure].after_mark);
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        table_add_figure(table, row->figures[figure].after - row->figures[figure].before,
                         has_figure[figure] && (figure == FIGURE_CALLS || change->both_are_timed),
                         row->figures[figure].change_mark);
    if (change->has_drops)
        table_add_text(table, row->is_dropped ? "partial" : "whole");
    table_add_quality(table, (struct mark){0});
    if (has_several_runs(change))
        add_noise(change, row, is_of_calls, table);
    if (!change->is_tree)
        return;
    const struct figure_change *total = &row->figures[FIGURE_TOTAL];
    uint64_t whole = (uint64_t)change->rows.items[0].figures[FIGURE_TOTAL].after;
    table_add_number(table, row->depth, true);
    table_add_figure(table, (int64_t)share_of((uint64_t)total->after, whole), true,
                     mark_estimated(total->after_mark.reasons));
    table_add_text(table, "");
}

void profile_change_tabulate(const struct profile_change *change, struct table *table)
{
    /* People see the spread of the figure by which the rows are sorted. */
    const struct column spreads[] = {{"total_spread_ns", change->is_tree ? "Spread" : NULL, COLUMN_TIME},
                                     {"self_spread_ns", change->is_tree ? NULL : "Spread", COLUMN_TIME}};
    table_add_columns(table, figures, COUNT_OF(figures));
    table_add_columns(table, &coverage_column, change->has_drops);
    table_add_quality_columns(table);
    if (has_several_runs(change)) {
        table_add_columns(table, spreads, COUNT_OF(spreads));
        table_add_columns(table, verdict_columns, COUNT_OF(verdict_columns));
    }
    table_add_columns(table, tree_columns, change->is_tree ? COUNT_OF(tree_columns) : 0);
    for (size_t i = 0; i < change->rows.count; i++)
        add_row(change, &change->rows.items[i], table);
    const char *order = change->both_are_timed ? "self_change" : "calls_change";
    table_sort(table, change->is_tree ? "total_change" : order, &(struct error){0});
    if (change->is_tested && !change->is_tree)
        table_sort(table, "exceeds_noise", &(struct error){0});
}
