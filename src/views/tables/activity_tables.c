/* The tables of "top". */
#include "base/text.h"
#include "views/event_fields.h"
#include "views/tables/results.h"

void activity_tabulate_functions(const struct activity_rates *rates, struct table *table)
{
    static const struct column columns[] = {{"function", "Function", COLUMN_TEXT},
                                            {"self_ns", "Self/s", COLUMN_TIME},
                                            {"calls", "Calls/s", COLUMN_COUNT},
                                            {"average_ns", "Average", COLUMN_TIME},
                                            {"max_ns", "Max", COLUMN_TIME}};
    table_add_columns(table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < rates->functions.count; i++) {
        const struct function_rate *rate = &rates->functions.items[i];
        table_add_text(table, symbols_label(rates->symbols, rate->function)->text);
        table_add_figure(table, (int64_t)rate->self_ns_per_second, rates->is_timed && rate->has_times,
                         rate->self_mark);
        table_add_figure(table, (int64_t)rate->calls_per_second, true, rate->calls_mark);
        table_add_figure(table, (int64_t)rate->average_ns, rates->is_timed && rate->has_times,
                         rate->durations_mark);
        table_add_figure(table, (int64_t)rate->max_ns, rates->is_timed && rate->has_times,
                         rate->durations_mark);
    }
    table_sort(table, "calls", &(struct error){0});
}

void activity_tabulate_events(const struct activity_rates *rates, struct table *table)
{
    static const struct column columns[] = {{"event", "Event", COLUMN_TEXT},
                                            {"rate", "Events/s", COLUMN_COUNT}};
    table_add_columns(table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < rates->events.count; i++) {
        struct event_title title = event_title(rates->symbols, rates->events.items[i].event);
        AUTO_FREE char *name = string_format("%s:%s", title.system, title.name);
        AUTO_FREE char *safe = text_escape(name);
        table_add_text(table, safe);
        table_add_number(table, (int64_t)rates->events.items[i].per_second, true);
    }
    table_sort(table, "rate", &(struct error){0});
}
