/* The answer of "ftrail why" when it is given no function. */
#include "views/json.h"
#include "views/why/words.h"

static uint64_t ns_of(const struct why_candidates *candidates, uint64_t ticks)
{
    return (uint64_t)profile_ns(&candidates->profile, ticks);
}

void why_candidates_tabulate(const struct why_candidates *candidates, struct table *table)
{
    static const struct column columns[] = {
        {"function", "Function", COLUMN_TEXT},  {"extra_ns", "Extra time", COLUMN_TIME},
        {"slow_calls", "Slow", COLUMN_COUNT},   {"calls", "Calls", COLUMN_COUNT},
        {"typical_ns", "Typical", COLUMN_TIME}, {"worst_ns", "Worst", COLUMN_TIME}};
    table_add_columns(table, columns, COUNT_OF(columns));
    table_add_quality_columns(table);
    for (size_t i = 0; i < candidates->all.count; i++) {
        const struct why_candidate *candidate = &candidates->all.items[i];
        const struct profile_row *row = candidate->row;
        struct mark mark = profile_mark(row, FIGURE_DURATIONS);
        table_add_text(table, row->name);
        table_add_figure(table, (int64_t)ns_of(candidates, (uint64_t)candidate->tail.extra), true, mark);
        table_add_figure(table, (int64_t)candidate->tail.count, true, mark);
        table_add_figure(table, (int64_t)row->calls, true, profile_mark(row, FIGURE_CALLS));
        table_add_figure(table, (int64_t)ns_of(candidates, candidate->tail.typical), true, mark);
        table_add_figure(table, (int64_t)ns_of(candidates, row->durations.most), true, mark);
        table_add_quality(table, mark);
    }
}

size_t why_candidates_best(const struct why_candidates *candidates, size_t most)
{
    for (size_t i = 0; i < min_u64(candidates->all.count, most); i++)
        if (!candidates->all.items[i].only_waits && label_has_name(candidates->all.items[i].row->name))
            return i;
    return 0;
}

void why_candidates_print_json(const struct why_candidates *candidates, size_t most, struct output *output)
{
    struct json json = {.output = output};
    json_open(&json, NULL, '{');
    json_literal(&json, "causes", "[]");
    json_literal(&json, "predictors", "[]");
    json_open(&json, "candidates", '[');
    for (size_t i = 0; i < min_u64(candidates->all.count, most); i++) {
        const struct why_candidate *candidate = &candidates->all.items[i];
        struct mark mark = profile_mark(candidate->row, FIGURE_DURATIONS);
        json_open(&json, NULL, '{');
        json_text(&json, "function", candidate->row->name);
        json_number(&json, "extra_ns", ns_of(candidates, (uint64_t)candidate->tail.extra), true);
        json_number(&json, "slow_calls", candidate->tail.count, true);
        json_number(&json, "calls", candidate->row->calls, true);
        json_number(&json, "typical_ns", ns_of(candidates, candidate->tail.typical), true);
        json_number(&json, "worst_ns", ns_of(candidates, candidate->row->durations.most), true);
        json_text(&json, "quality", quality_name(mark.quality));
        json_text(&json, "reason", reasons_text(mark.reasons).text);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
}
