#include "analysis/activity.h"

#include "analysis/profile.h"
#include "read/live_trace.h"
#include "read/replay.h"
#include "shm/collector.h"

#include <errno.h>

#define STEP_TICKS (UINT64_C(1) << 18)
#define POLL_BUDGET_NS (20 * NS_PER_MS)

/* Times are in ticks. */
struct function_totals {
    uint64_t calls;
    uint64_t counted; /* further calls, which have no records */
    uint64_t self;
    uint64_t time;
    uint64_t max_duration;
    uint16_t reasons;
    uint16_t self_reasons;
};

struct activity {
    struct sink sink;
    struct live_trail *live;
    unsigned index;
    /* These four are made anew whenever the settings or the catalog change. */
    struct live_instance *instance;
    struct live_trace *trace;
    struct stepping *stepping;
    uint64_t opened_at;

    /* The totals of the current interval, by id. */
    uint64_t since_ns;
    ARRAY(struct function_totals) functions;
    uint64_t events[EVENT_ID_LIMIT];
    call_counter_row counted; /* the sums of the call counters when it began */
    uint64_t records;
    uint64_t lost;
};

static void take(struct sink *sink, const struct event *event)
{
    struct activity *activity = (struct activity *)sink;
    if (event->time < activity->opened_at || event->kind > EVENT_LOST || event->kind == EVENT_ENTRY)
        return;
    activity->records += event->kind != EVENT_LOST;
    if (event->kind == EVENT_LOST) {
        activity->lost += event->lost;
    } else if (event->kind == EVENT_RECORD) {
        activity->events[event->function % EVENT_ID_LIMIT]++;
    } else if (event->function < live_trace_of(activity->trace)->symbols.id_limit) {
        struct function_totals *totals = ARRAY_AT(activity->functions, event->function);
        totals->calls++;
        totals->reasons |= event->reasons;
        totals->self_reasons |= event->self_reasons;
        totals->self += event->self;
        totals->time += event->duration;
        if (!(event->flags & EVENT_UNTIMED))
            totals->max_duration = max_u64(totals->max_duration, event->duration);
    }
}

struct activity *activity_create(struct live_trail *live, unsigned index)
{
    struct activity *activity = allocate_zeroed(1, sizeof *activity);
    activity->sink = (struct sink){.take = take, .estimates_times = true};
    activity->live = live;
    activity->index = index;
    activity->since_ns = clock_ns(CLOCK_MONOTONIC);
    call_counters_sum(&live->trail, activity->counted);
    return activity;
}

static void close_trace(struct activity *activity)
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
    close_trace(activity);
    free(activity->functions.items);
    free(activity);
}

int activity_poll(struct activity *activity)
{
    if (live_is_orphaned(activity->live))
        return -ENOENT;
    if (!activity->instance || live_trace_is_stale(activity->trace)) {
        close_trace(activity);
        if (live_instance_open(activity->live, activity->index, &activity->instance, &(struct error){0}) < 0)
            return -ENOENT;
        activity->opened_at = live_instance_now(activity->instance);
        activity->trace = live_trace_create(activity->instance, LIVE_FROM_NOW, ALL_CPUS);
        activity->stepping = stepping_create(live_trace_of(activity->trace), &activity->sink);
    }
    live_trace_keep_time(activity->trace);
    uint64_t limit =
        min_u64(live_instance_now(activity->instance) - 1, collector_horizon(activity->instance->head));
    for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + POLL_BUDGET_NS; clock_ns(CLOCK_MONOTONIC) < end;)
        if (!stepping_advance(activity->stepping, STEP_TICKS, limit, UINT64_MAX))
            return 0;
    return 1;
}

static uint64_t per_second(uint64_t amount, uint64_t ns)
{
    return (uint64_t)((double)amount * (double)NS_PER_S / (double)ns + 0.5);
}

static void take_counts(struct activity *activity)
{
    const struct trail *trail = &activity->live->trail;
    AUTO_FREE uint64_t *sums = allocate_zeroed(1, sizeof(call_counter_row));
    for (uint32_t column = call_counters_sum(trail, sums); column-- > 0;) {
        uint32_t function = LOAD(trail->header->call_counters.functions[column]);
        /* A sum falls when the trace is cleared. */
        uint64_t before = sums[column] < activity->counted[column] ? 0 : activity->counted[column];
        if (function < live_trace_of(activity->trace)->symbols.id_limit)
            ARRAY_AT(activity->functions, function)->counted += sums[column] - before;
        activity->counted[column] = sums[column];
    }
}

static void take_function_rates(struct activity *activity, uint64_t ns, struct activity_rates *rates)
{
    struct trace *trace = live_trace_of(activity->trace);
    unsigned common = trace_reasons_of_settings(trace) | (activity->lost ? REASON_LOST : 0);
    for (uint32_t id = 0; id < activity->functions.capacity; id++) {
        struct function_totals totals = activity->functions.items[id];
        if (!totals.calls && !totals.counted)
            continue;
        struct coverage coverage = steps_coverage(&trace->symbols.steps, id);
        unsigned own = common & ~REASONS_OF_STEPS;
        activity->functions.items[id] = (struct function_totals){0};
        struct function_rate rate = {
            .function = id,
            .has_times = totals.calls,
            .calls_per_second = per_second(totals.calls + totals.counted, ns),
            .self_ns_per_second = per_second(timeline_duration(&trace->timeline, totals.self), ns),
            .average_ns = timeline_duration(&trace->timeline, totals.time / max_u64(totals.calls, 1)),
            .max_ns = timeline_duration(&trace->timeline, totals.max_duration),
            .calls_mark = mark_of(FIGURE_CALLS, own | (coverage.level == LEVEL_OFF ? coverage.reasons : 0)),
            .self_mark = mark_of(FIGURE_SELF, common | totals.self_reasons),
            .durations_mark = mark_of(FIGURE_DURATIONS, own | coverage.reasons | totals.reasons),
        };
        ARRAY_PUSH(rates->functions, rate);
        rates->reasons |= common | totals.self_reasons;
    }
}

static void take_event_rates(struct activity *activity, uint64_t ns, struct activity_rates *rates)
{
    for (uint32_t id = 0; id < EVENT_ID_LIMIT; id++) {
        if (activity->events[id])
            ARRAY_PUSH(rates->events, (struct event_rate){id, per_second(activity->events[id], ns)});
        activity->events[id] = 0;
    }
}

void activity_rates_init(struct activity_rates *rates, struct activity *activity)
{
    struct trace *trace = live_trace_of(activity->trace);
    *rates = (struct activity_rates){.symbols = &trace->symbols,
                                     .tracer = tracer_of(&activity->instance->settings),
                                     .is_on = LOAD(activity->instance->head->on),
                                     .is_timed = trace_times_calls(trace),
                                     .lost = activity->lost,
                                     .records = activity->records};
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    uint64_t ns = max_u64(now - activity->since_ns, 1);
    if (activity->index == TOP_INSTANCE)
        take_counts(activity);
    take_function_rates(activity, ns, rates);
    take_event_rates(activity, ns, rates);
    activity->since_ns = now;
    activity->lost = activity->records = 0;
}

void activity_rates_deinit(struct activity_rates *rates)
{
    free(rates->functions.items);
    free(rates->events.items);
}
