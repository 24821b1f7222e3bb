/* The tables of "profile --histogram" and "profile --slowest". */
#include "views/call_flags.h"
#include "views/tables/results.h"

#define BAR_WIDTH 40

void duration_counts_tabulate(const struct duration_counts *counts, struct table *table)
{
    static const struct column columns[] = {{NULL, "Share", COLUMN_TEXT},
                                            {"from_ns", "From", COLUMN_TIME},
                                            {"below_ns", "Below", COLUMN_TIME},
                                            {"calls", "Calls", COLUMN_COUNT}};
    size_t first = DURATION_BUCKETS;
    size_t end = 0;
    uint64_t most = 1;
    for (size_t bucket = 0; bucket < DURATION_BUCKETS; bucket++) {
        if (!counts->buckets[bucket])
            continue;
        first = min_u64(first, bucket);
        end = bucket + 1;
        most = max_u64(most, counts->buckets[bucket]);
    }
    table_add_columns(table, columns, COUNT_OF(columns));
    table_add_quality_columns(table);
    for (size_t bucket = first; bucket < end; bucket++) {
        char bar[BAR_WIDTH + 1] = "";
        memset(bar, '#', (counts->buckets[bucket] * BAR_WIDTH + most - 1) / most);
        table_add_text(table, bar);
        table_add_number(table, (INT64_C(1) << bucket) / 2, true);
        table_add_number(table, INT64_C(1) << bucket, true);
        table_add_figure(table, (int64_t)counts->buckets[bucket], true, counts->count_mark);
        table_add_quality(table, counts->shape_mark);
    }
}

void slowest_calls_tabulate(const struct slowest_calls *slowest, struct table *table)
{
    static const struct column columns[] = {
        {"function", "Function", COLUMN_TEXT},
        {"duration_ns", "Duration", COLUMN_TIME},
        {"tid", NULL, COLUMN_COUNT},
        {"thread", "Thread", COLUMN_TEXT},
        {"from", NULL, COLUMN_TIMESTAMP},
        {"to", NULL, COLUMN_TIMESTAMP},
        {NULL, "To see it: ftrail report", COLUMN_TEXT},
    };
    struct trace *trace = slowest->trace;
    table_add_columns(table, columns, COUNT_OF(columns));
    table_add_quality_columns(table);
    bool has_values = false;
    for (size_t i = 0; i < slowest->calls.count; i++)
        has_values |= slowest->calls.items[i].values != NULL;
    table_add_columns(table, &(struct column){"values", "Values", COLUMN_VALUE}, has_values);
    for (size_t i = 0; i < slowest->calls.count; i++) {
        const struct slow_call *call = &slowest->calls.items[i];
        AUTO_FREE char *flags = flags_for_call(trace, (struct time_range){slow_call_start(call), call->end},
                                               call->first_tid, call->task.tid);
        table_add_located_text(table, symbols_label(&trace->symbols, call->function)->text,
                               (struct location){.function = call->function});
        table_add_figure(table, (int64_t)timeline_duration(&trace->timeline, call->duration), true,
                         call->mark);
        table_add_number(table, call->task.tid, true);
        table_add_text(table, call->task.name);
        table_add_text(table, timestamp_text(trace, slow_call_start(call)).text);
        table_add_text(table, timestamp_text(trace, call->end).text);
        table_add_text(table, flags);
        table_add_quality(table, slowest->ranking_mark);
        if (has_values)
            table_add_text(table, call->values ? call->values : "");
    }
}
