#include "analysis/activity.h"

#include "analysis/profile.h"
#include "base/text.h"
#include "read/live_trace.h"
#include "read/replay.h"
#include "shm/collector.h"
#include "views/event_fields.h"

#include <errno.h>

#define STEP_TICKS (UINT64_C(1) << 18)
#define POLL_BUDGET_NS (20 * NS_PER_MS)

/* Times are in ticks. */
struct heat {
    uint64_t calls;
    uint64_t self;
    uint64_t time;
    uint64_t longest;
    uint8_t reasons;
    uint8_t self_reasons;
};

struct activity {
    struct sink sink;
    struct live_trail *live;
    unsigned index;
    /* Made anew whenever the settings or the catalog change. */
    struct live_instance *instance;
    struct live_trace *trace;
    struct stepping *stepping;
    uint64_t attached_at;

    uint64_t since_ns;
    ARRAY(struct heat) functions;
    uint64_t events[EVENT_ID_LIMIT];
    struct activity_summary summary;
};

static void take(struct sink *sink, const struct event *event)
{
    struct activity *activity = (struct activity *)sink;
    if (event->time < activity->attached_at || (event->kind > EVENT_LOST) || event->kind == EVENT_ENTRY)
        return;
    activity->summary.records += event->kind != EVENT_LOST;
    if (event->kind == EVENT_LOST) {
        activity->summary.lost += event->lost;
    } else if (event->kind == EVENT_RECORD) {
        activity->events[event->function % EVENT_ID_LIMIT]++;
    } else if (event->function < live_trace_of(activity->trace)->symbols.id_limit) {
        struct heat *heat = ARRAY_AT(activity->functions, event->function);
        heat->calls++;
        heat->reasons |= event->reasons;
        heat->self_reasons |= event->self_reasons;
        heat->self += event->self;
        heat->time += event->duration;
        heat->longest = max_u64(heat->longest, event->duration);
    }
}

struct activity *activity_create(struct live_trail *live, unsigned index)
{
    struct activity *activity = allocate_zeroed(1, sizeof *activity);
    activity->sink.take = take;
    activity->live = live;
    activity->index = index;
    activity->since_ns = clock_ns(CLOCK_MONOTONIC);
    return activity;
}

static void detach(struct activity *activity)
{
    if (!activity->instance)
        return;
    stepping_destroy(activity->stepping);
    live_trace_destroy(activity->trace);
    live_instance_close(activity->instance);
    activity->instance = NULL;
}

void activity_destroy(struct activity *activity)
{
    detach(activity);
    free(activity->functions.items);
    free(activity);
}

int activity_poll(struct activity *activity)
{
    if (live_is_orphaned(activity->live))
        return -ENOENT;
    if (!activity->instance || live_trace_is_stale(activity->trace)) {
        detach(activity);
        if (live_instance_open(activity->live, activity->index, &activity->instance, &(struct error){0}) < 0)
            return -ENOENT;
        activity->attached_at = live_instance_now(activity->instance);
        activity->trace = live_trace_create(activity->instance, LIVE_FROM_NOW, ALL_CPUS);
        activity->stepping = stepping_create(live_trace_of(activity->trace), &activity->sink);
    }
    live_trace_keep_time(activity->trace);
    uint64_t limit =
        min_u64(live_instance_now(activity->instance) - 1, collector_horizon(activity->instance->head));
    for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + POLL_BUDGET_NS; clock_ns(CLOCK_MONOTONIC) < end;)
        if (!stepping_advance(activity->stepping, STEP_TICKS, limit, UINT64_MAX))
            return false;
    return true;
}

static int64_t per_second(uint64_t amount, uint64_t ns)
{
    return (int64_t)((double)amount * (double)NS_PER_S / (double)ns + 0.5);
}

static void tabulate_functions(struct activity *activity, uint64_t ns, struct table *table)
{
    static const struct column columns[] = {{"function", "Function", COLUMN_TEXT},
                                            {"self_ns", "Self/s", COLUMN_TIME},
                                            {"calls", "Calls/s", COLUMN_COUNT},
                                            {"average_ns", "Average", COLUMN_TIME},
                                            {"max_ns", "Max", COLUMN_TIME}};
    struct trace *trace = live_trace_of(activity->trace);
    bool is_timed = trace_times_calls(trace);
    unsigned common = trace_reasons_of_settings(trace) | (activity->summary.lost ? REASON_LOST : 0);
    table_add_columns(table, columns, COUNT_OF(columns));
    for (uint32_t id = 0; id < activity->functions.capacity; id++) {
        struct heat heat = activity->functions.items[id];
        if (!heat.calls)
            continue;
        activity->functions.items[id] = (struct heat){0};
        table_add_text(table, symbols_label(&trace->symbols, id)->text);
        struct mark of_durations = mark_of(FIGURE_DURATIONS, common | heat.reasons);
        table_add_figure(table, per_second(timeline_duration(&trace->timeline, heat.self), ns), is_timed,
                         mark_of(FIGURE_SELF, common | heat.self_reasons));
        table_add_figure(table, per_second(heat.calls, ns), true, mark_of(FIGURE_CALLS, common));
        table_add_figure(table, (int64_t)timeline_duration(&trace->timeline, heat.time / heat.calls),
                         is_timed, of_durations);
        table_add_figure(table, (int64_t)timeline_duration(&trace->timeline, heat.longest), is_timed,
                         of_durations);
        activity->summary.reasons |= common | heat.self_reasons;
    }
    table_sort(table, "calls", &(struct error){0});
}

static void tabulate_events(struct activity *activity, uint64_t ns, struct table *table)
{
    static const struct column columns[] = {{"event", "Event", COLUMN_TEXT},
                                            {"rate", "Events/s", COLUMN_COUNT}};
    table_add_columns(table, columns, COUNT_OF(columns));
    for (uint32_t id = 0; id < EVENT_ID_LIMIT; id++) {
        if (!activity->events[id])
            continue;
        struct event_title title = event_title(&live_trace_of(activity->trace)->symbols, id);
        AUTO_FREE char *name = string_format("%s:%s", title.system, title.name);
        AUTO_FREE char *safe = text_escape(name);
        table_add_text(table, safe);
        table_add_number(table, per_second(activity->events[id], ns), true);
        activity->events[id] = 0;
    }
    table_sort(table, "rate", &(struct error){0});
}

struct activity_summary activity_take(struct activity *activity, struct table *functions,
                                      struct table *events)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    uint64_t ns = max_u64(now - activity->since_ns, 1);
    activity->since_ns = now;
    tabulate_functions(activity, ns, functions);
    tabulate_events(activity, ns, events);
    struct activity_summary summary = activity->summary;
    summary.tracer = activity->instance->settings.tracer;
    summary.is_on = LOAD(activity->instance->head->on);
    activity->summary = (struct activity_summary){0};
    return summary;
}

const struct symbols *activity_symbols(const struct activity *activity)
{
    return &live_trace_of(activity->trace)->symbols;
}
