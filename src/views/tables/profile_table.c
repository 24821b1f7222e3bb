#include "analysis/profile.h"

#include "base/name_table.h"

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

static bool has_coverage(const struct profile *profile)
{
    return profile->reasons & REASON_BUDGET;
}

static int64_t ns_of(const struct profile *profile, uint64_t ticks)
{
    return (int64_t)min_u64(timeline_duration(&profile->trace->timeline, ticks), INT64_MAX);
}

static void add_row(const struct profile *profile, const struct profile_row *row, struct table *table)
{
    const struct histogram *durations = &row->durations;
    bool is_timed = trace_times_calls(profile->trace) && (durations->count || row->total);
    table_add_text(table, row->name);
    table_add_figure(table, (int64_t)row->calls, true, profile_mark(row, FIGURE_CALLS));
    table_add_figure(table, ns_of(profile, row->total), is_timed, profile_mark(row, FIGURE_TOTAL));
    table_add_figure(table, ns_of(profile, row->self), is_timed && !row->is_of_spans,
                     profile_mark(row, FIGURE_SELF));
    uint64_t ranks[] = {durations->least, histogram_percentile(durations, 500),
                        histogram_percentile(durations, 990), histogram_percentile(durations, 999),
                        durations->most};
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        table_add_figure(table, ns_of(profile, ranks[i]), durations->count,
                         profile_mark(row, FIGURE_DURATIONS));
    struct mark of_parts = profile_mark_of_parts(row);
    uint64_t parts[] = {row->total - row->off_cpu.sleeping - row->off_cpu.preempted - row->suspended,
                        row->off_cpu.sleeping, row->off_cpu.preempted};
    for (size_t i = 0; i < COUNT_OF(parts) && profile->knows_off_cpu; i++)
        table_add_figure(table, ns_of(profile, parts[i]), is_timed, of_parts);
    if (profile->mode == PROFILE_PER_THREAD) {
        table_add_number(table, row->tid, true);
        table_add_text(table, row->thread);
    }
    if (has_coverage(profile))
        table_add_text(table, row->is_dropped ? "partial" : "whole");
    if (profile->has_suspended_calls)
        table_add_figure(table, ns_of(profile, row->suspended), is_timed, of_parts);
    /* That a call has no time at all needs its reason too. */
    table_add_quality(
        table, mark_of(FIGURE_TOTAL, trace_times_calls(profile->trace) ? row->reasons[FIGURE_TOTAL] : 0));
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        table_add_text(table, figure == FIGURE_CALLS || trace_times_calls(profile->trace)
                                  ? quality_name(profile_mark(row, figure).quality)
                                  : "");
}

void profile_tabulate(const struct profile *profile, struct table *table)
{
    static const char *const titles[] = {[PROFILE_FUNCTIONS] = "Function",
                                         [PROFILE_PER_THREAD] = "Function",
                                         [PROFILE_CALLERS] = "Caller",
                                         [PROFILE_CALLEES] = "Callee"};
    table_add_columns(table, &(struct column){"function", titles[profile->mode], COLUMN_TEXT}, 1);
    table_add_columns(table, figures, COUNT_OF(figures));
    table_add_columns(table, off_cpu_figures, profile->knows_off_cpu ? COUNT_OF(off_cpu_figures) : 0);
    table_add_columns(table, thread_columns,
                      profile->mode == PROFILE_PER_THREAD ? COUNT_OF(thread_columns) : 0);
    table_add_columns(table, &coverage_column, has_coverage(profile));
    table_add_columns(table, &suspended_column, profile->has_suspended_calls);
    table_add_quality_columns(table);
    table_add_columns(table, figure_qualities, COUNT_OF(figure_qualities));
    for (size_t i = 0; i < profile->rows.count; i++)
        add_row(profile, &profile->rows.items[i], table);
}

/* Calls, total and self: the first of enum figure. */
#define COMPARED_FIGURES 3

/* A function's rows, before and after. NULL where it has none. */
struct pair {
    const struct profile_row *rows[2];
};

struct side {
    int64_t figures[COMPARED_FIGURES];
    unsigned reasons[COMPARED_FIGURES];
};

static struct side side_of(const struct profile *profile, const struct profile_row *row)
{
    if (!row)
        return (struct side){.reasons = {profile->reasons, profile->reasons, profile->reasons}};
    return (struct side){{(int64_t)row->calls, ns_of(profile, row->total), ns_of(profile, row->self)},
                         {row->reasons[FIGURE_CALLS], row->reasons[FIGURE_TOTAL], row->reasons[FIGURE_SELF]}};
}

static void add_change(const struct profile *before, const struct profile *after, struct pair pair,
                       struct table *table)
{
    struct side old = side_of(before, pair.rows[0]);
    struct side new = side_of(after, pair.rows[1]);
    bool is_timed = trace_times_calls(after->trace);
    table_add_text(table, (pair.rows[1] ? pair.rows[1] : pair.rows[0])->name);
    for (enum figure figure = 0; figure < COMPARED_FIGURES; figure++)
        table_add_figure(table, new.figures[figure], !figure || is_timed,
                         mark_of(figure, new.reasons[figure]));
    for (enum figure figure = 0; figure < COMPARED_FIGURES; figure++)
        table_add_figure(table, new.figures[figure] - old.figures[figure],
                         !figure || (is_timed && trace_times_calls(before->trace)),
                         mark_estimated(old.reasons[figure] | new.reasons[figure]));
    if (has_coverage(before) || has_coverage(after))
        table_add_text(table, (old.reasons[FIGURE_CALLS] | new.reasons[FIGURE_CALLS]) & REASON_BUDGET
                                  ? "partial"
                                  : "whole");
    table_add_quality(table, (struct mark){0});
}

void profile_tabulate_change(const struct profile *before, const struct profile *after, struct table *table)
{
    static const struct column columns[] = {
        {"function", "Function", COLUMN_TEXT},
        {"calls", "Calls", COLUMN_COUNT},
        {"total_ns", "Total", COLUMN_TIME},
        {"self_ns", "Self", COLUMN_TIME},
        {"calls_change", "Calls+/-", COLUMN_COUNT_CHANGE},
        {"total_change_ns", "Total+/-", COLUMN_TIME_CHANGE},
        {"self_change_ns", "Self+/-", COLUMN_TIME_CHANGE},
    };
    struct name_table names = {0};
    ARRAY(struct pair) pairs = {0};
    const struct profile *sides[] = {before, after};
    for (size_t side = COUNT_OF(sides); side-- > 0;) {
        for (size_t i = 0; i < sides[side]->rows.count; i++) {
            const struct profile_row *row = &sides[side]->rows.items[i];
            uint32_t number = name_table_number(&names, span_of(row->name));
            ARRAY_AT(pairs, number)->rows[side] = row;
        }
    }
    table_add_columns(table, columns, COUNT_OF(columns));
    table_add_columns(table, &coverage_column, has_coverage(before) || has_coverage(after));
    table_add_quality_columns(table);
    for (size_t number = 0; number < names.names.count; number++)
        add_change(before, after, *ARRAY_AT(pairs, number), table);
    bool is_timed = trace_times_calls(before->trace) && trace_times_calls(after->trace);
    table_sort(table, is_timed ? "self_change" : "calls_change", &(struct error){0});
    free(pairs.items);
    name_table_deinit(&names);
}
