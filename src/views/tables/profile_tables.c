/* The table of a profile. */
#include "views/tables/results.h"

static const struct column figures[] = {
    {"calls", "Calls", COLUMN_COUNT},  {"total_ns", "Total", COLUMN_TIME}, {"self_ns", "Self", COLUMN_TIME},
    {"min_ns", "Min", COLUMN_TIME},    {"p50_ns", "p50", COLUMN_TIME},     {"p99_ns", "p99", COLUMN_TIME},
    {"p999_ns", "p99.9", COLUMN_TIME}, {"max_ns", "Max", COLUMN_TIME},
};
static const struct column off_cpu_figures[] = {{"running_ns", "Running", COLUMN_TIME},
                                                {"sleeping_ns", "Sleeping", COLUMN_TIME},
                                                {"preempted_ns", "Preempted", COLUMN_TIME}};
static const struct column thread_columns[] = {{"tid", "TID", COLUMN_COUNT},
                                               {"thread", "Thread", COLUMN_TEXT}};

static const struct column suspended_column = {"suspended_ns", "Suspended", COLUMN_TIME};
static const struct column coverage_column = {"coverage", "Coverage", COLUMN_TEXT};
/* In the order of enum figure. */
static const struct column figure_qualities[] = {{"calls_quality", NULL, COLUMN_TEXT},
                                                 {"total_quality", NULL, COLUMN_TEXT},
                                                 {"self_quality", NULL, COLUMN_TEXT},
                                                 {"durations_quality", NULL, COLUMN_TEXT}};

static const struct column overhead_columns[] = {{"overhead_ns", NULL, COLUMN_TIME},
                                                 {"self_overhead_ns", NULL, COLUMN_TIME}};

static const char *coverage_text(const struct profile_row *row)
{
    if (!row->coverage.reasons)
        return "whole";
    return row->reasons[FIGURE_CALLS] & REASONS_OF_STEPS ? "partial" : "counted";
}

static void add_row(const struct profile *profile, const struct profile_row *row, struct table *table)
{
    const struct histogram *durations = &row->durations;
    bool is_timed = trace_times_calls(profile->trace) && (durations->count || row->total);
    table_add_text(table, row->name);
    table_add_figure(table, (int64_t)row->calls, true, profile_mark(row, FIGURE_CALLS));
    table_add_figure(table, profile_ns(profile, row->total), is_timed, profile_mark(row, FIGURE_TOTAL));
    table_add_figure(table, profile_ns(profile, row->self), is_timed && !row->is_of_spans,
                     profile_mark(row, FIGURE_SELF));
    uint64_t ranks[] = {durations->least, histogram_percentile(durations, 500),
                        histogram_percentile(durations, 990), histogram_percentile(durations, 999),
                        durations->most};
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        table_add_figure(table, profile_ns(profile, ranks[i]), durations->count,
                         profile_mark(row, FIGURE_DURATIONS));
    struct mark of_parts = profile_mark_of_parts(row);
    uint64_t parts[] = {profile_running_time(row), row->off_cpu.sleeping, row->off_cpu.preempted};
    for (size_t i = 0; i < COUNT_OF(parts) && profile->knows_off_cpu; i++)
        table_add_figure(table, profile_ns(profile, parts[i]), is_timed && !row->is_of_spans, of_parts);
    if (profile->mode == PROFILE_PER_THREAD) {
        table_add_number(table, row->tid, true);
        table_add_text(table, row->thread);
    }
    if (profile_has_drops(profile))
        table_add_text(table, coverage_text(row));
    if (profile->has_suspended_calls)
        table_add_figure(table, profile_ns(profile, row->suspended), is_timed, of_parts);
    /* A row whose times are all unknown has no marked cell, but must still show why they are unknown. */
    table_add_quality(
        table, mark_of(FIGURE_TOTAL, trace_times_calls(profile->trace) ? row->reasons[FIGURE_TOTAL] : 0));
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        table_add_text(table, figure == FIGURE_CALLS || trace_times_calls(profile->trace)
                                  ? quality_name(profile_mark(row, figure).quality)
                                  : "");
    if (profile->has_overhead) {
        table_add_number(table, profile_ns(profile, row->overhead), is_timed);
        table_add_number(table, profile_ns(profile, row->self_overhead), is_timed);
    }
    if (row->value)
        table_add_text(table, row->value);
}

void profile_tabulate(const struct profile *profile, struct table *table)
{
    static const char *const titles[] = {[PROFILE_FUNCTIONS] = "Function",
                                         [PROFILE_PER_THREAD] = "Function",
                                         [PROFILE_CALLERS] = "Caller",
                                         [PROFILE_CALLEES] = "Callee",
                                         [PROFILE_BY_VALUE] = "Function"};
    table_add_columns(table, &(struct column){"function", titles[profile->mode], COLUMN_TEXT}, 1);
    table_add_columns(table, figures, COUNT_OF(figures));
    table_add_columns(table, off_cpu_figures, profile->knows_off_cpu ? COUNT_OF(off_cpu_figures) : 0);
    table_add_columns(table, thread_columns,
                      profile->mode == PROFILE_PER_THREAD ? COUNT_OF(thread_columns) : 0);
    table_add_columns(table, &coverage_column, profile_has_drops(profile));
    table_add_columns(table, &suspended_column, profile->has_suspended_calls);
    table_add_quality_columns(table);
    table_add_columns(table, figure_qualities, COUNT_OF(figure_qualities));
    table_add_columns(table, overhead_columns, profile->has_overhead ? COUNT_OF(overhead_columns) : 0);
    table_add_columns(table, &(struct column){"value", "Value", COLUMN_VALUE},
                      profile->mode == PROFILE_BY_VALUE);
    for (size_t i = 0; i < profile->rows.count; i++)
        add_row(profile, &profile->rows.items[i], table);
}
