#include "views/profile.h"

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

static const struct column coverage_column = {"coverage", "Coverage", COLUMN_TEXT};

/* The names of the functions that a budget dropped. They are the first `count` of the table. */
struct dropped {
    struct name_table names;
    size_t count;
};

static void add_dropped(struct dropped *dropped, struct symbols *symbols)
{
    for (size_t i = 0; i < symbols->drops.count; i++)
        name_table_number(&dropped->names,
                          span_of(symbols_label(symbols, symbols->drops.items[i].function)->text));
    dropped->count = dropped->names.names.count;
}

static void add_coverage(struct dropped *dropped, const char *name, struct table *table)
{
    if (dropped->count)
        table_add_text(table, name_table_number(&dropped->names, span_of(name)) < dropped->count ? "partial"
                                                                                                 : "whole");
}

static int64_t ns_of(const struct profile *profile, uint64_t ticks)
{
    return (int64_t)min_u64(timeline_duration(&profile->trace->timeline, ticks), INT64_MAX);
}

static void add_row(const struct profile *profile, const struct profile_row *row, struct table *table)
{
    const struct spread *durations = &row->durations;
    bool is_timed = trace_times_calls(profile->trace) && (durations->count || row->total);
    table_add_text(table, row->name);
    table_add_number(table, (int64_t)row->calls, true);
    table_add_number(table, ns_of(profile, row->total), is_timed);
    table_add_number(table, ns_of(profile, row->self), is_timed);
    uint64_t marks[] = {durations->least, spread_percentile(durations, 500),
                        spread_percentile(durations, 990), spread_percentile(durations, 999),
                        durations->most};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        table_add_number(table, ns_of(profile, marks[i]), durations->count);
    uint64_t parts[] = {row->total - row->off_cpu.sleeping - row->off_cpu.preempted, row->off_cpu.sleeping,
                        row->off_cpu.preempted};
    for (size_t i = 0; i < COUNT_OF(parts) && profile->knows_off_cpu; i++)
        table_add_number(table, ns_of(profile, parts[i]), is_timed);
    if (profile->mode == PROFILE_PER_THREAD) {
        table_add_number(table, row->tid, true);
        table_add_text(table, row->thread);
    }
}

void profile_tabulate(const struct profile *profile, struct table *table)
{
    const char *title = profile->mode == PROFILE_CALLERS   ? "Caller"
                        : profile->mode == PROFILE_CALLEES ? "Callee"
                                                           : "Function";
    table_add_columns(table, &(struct column){"function", title, COLUMN_TEXT}, 1);
    table_add_columns(table, figures, COUNT_OF(figures));
    table_add_columns(table, off_cpu_figures, profile->knows_off_cpu ? COUNT_OF(off_cpu_figures) : 0);
    table_add_columns(table, thread_columns,
                      profile->mode == PROFILE_PER_THREAD ? COUNT_OF(thread_columns) : 0);
    struct dropped dropped = {0};
    add_dropped(&dropped, &profile->trace->symbols);
    table_add_columns(table, &coverage_column, dropped.count > 0);
    for (size_t i = 0; i < profile->rows.count; i++) {
        add_row(profile, &profile->rows.items[i], table);
        add_coverage(&dropped, profile->rows.items[i].name, table);
    }
    name_table_deinit(&dropped.names);
}

struct pair {
    int64_t figures[2][3]; /* before and after: calls, total and self */
};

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
            memcpy(ARRAY_AT(pairs, number)->figures[side],
                   (int64_t[]){(int64_t)row->calls, ns_of(sides[side], row->total),
                               ns_of(sides[side], row->self)},
                   sizeof pairs.items->figures[side]);
        }
    }
    bool is_timed = trace_times_calls(before->trace) && trace_times_calls(after->trace);
    struct dropped dropped = {0};
    add_dropped(&dropped, &before->trace->symbols);
    add_dropped(&dropped, &after->trace->symbols);
    table_add_columns(table, columns, COUNT_OF(columns));
    table_add_columns(table, &coverage_column, dropped.count > 0);
    for (size_t number = 0; number < names.names.count; number++) {
        const struct pair *pair = ARRAY_AT(pairs, number);
        table_add_text(table, names.names.items[number]);
        for (size_t i = 0; i < 3; i++)
            table_add_number(table, pair->figures[1][i], !i || trace_times_calls(after->trace));
        for (size_t i = 0; i < 3; i++)
            table_add_number(table, pair->figures[1][i] - pair->figures[0][i], !i || is_timed);
        add_coverage(&dropped, names.names.items[number], table);
    }
    table_sort(table, is_timed ? "self_change" : "calls_change", &(struct error){0});
    free(pairs.items);
    name_table_deinit(&dropped.names);
    name_table_deinit(&names);
}
