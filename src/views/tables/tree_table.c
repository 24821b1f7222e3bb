/* The table of a call tree. */
#include "views/tables/results.h"

static const struct column figures[] = {
    {"function", "Function", COLUMN_TEXT}, {"depth", NULL, COLUMN_DEPTH},
    {"share", "Share", COLUMN_FRACTION},   {"total_ns", "Total", COLUMN_TIME},
    {"self_ns", "Self", COLUMN_TIME},      {"folded_ns", "Folded", COLUMN_TIME},
    {"calls", "Calls", COLUMN_COUNT},
};
static const struct column thread_columns[] = {{"tid", NULL, COLUMN_COUNT}, {"pid", NULL, COLUMN_COUNT}};
/* The first three are in the order of enum figure. */
static const struct column last_columns[] = {{"calls_quality", NULL, COLUMN_TEXT},
                                             {"total_quality", NULL, COLUMN_TEXT},
                                             {"self_quality", NULL, COLUMN_TEXT},
                                             {"path", NULL, COLUMN_PATH}};

static void add_row(const struct tree_profile *profile, const struct tree_row *row, struct table *table)
{
    const struct tree_row *root = profile->rows.items;
    struct mark of_share = mark_estimated(row->marks[FIGURE_TOTAL].reasons | profile->reasons);
    table_add_text(table, row->name);
    table_add_number(table, row->depth, true);
    table_add_figure(table, (int64_t)share_of(row->values[FIGURE_TOTAL], root->values[FIGURE_TOTAL]), true,
                     of_share);
    table_add_figure(table, (int64_t)row->values[FIGURE_TOTAL], true, row->marks[FIGURE_TOTAL]);
    table_add_figure(table, (int64_t)row->values[FIGURE_SELF], row->is_of_calls, row->marks[FIGURE_SELF]);
    table_add_figure(table, (int64_t)row->folded, true, row->folded_mark);
    table_add_figure(table, (int64_t)row->values[FIGURE_CALLS], row->is_of_calls, row->marks[FIGURE_CALLS]);
    table_add_figure(table, (int64_t)row->recursive_calls, row->is_of_calls,
                     row->recursive_calls ? row->marks[FIGURE_CALLS] : (struct mark){0});
    if (profile->is_per_thread) {
        table_add_number(table, row->tid, row->depth);
        table_add_number(table, row->pid, row->pid);
    }
    table_add_quality(table, (struct mark){0});
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++)
        table_add_text(table, row->is_of_calls || figure == FIGURE_TOTAL
                                  ? quality_name(row->marks[figure].quality)
                                  : "");
    table_add_text(table, "");
}

void tree_profile_tabulate(const struct tree_profile *profile, struct table *table)
{
    struct column recursive = {"recursive_calls", NULL, COLUMN_COUNT};
    for (size_t i = 0; i < profile->rows.count; i++)
        recursive.title = profile->rows.items[i].recursive_calls ? "Recursive" : recursive.title;
    table_add_columns(table, figures, COUNT_OF(figures));
    table_add_columns(table, &recursive, 1);
    table_add_columns(table, thread_columns, profile->is_per_thread ? COUNT_OF(thread_columns) : 0);
    table_add_quality_columns(table);
    table_add_columns(table, last_columns, COUNT_OF(last_columns));
    for (size_t i = 0; i < profile->rows.count; i++)
        add_row(profile, &profile->rows.items[i], table);
}
