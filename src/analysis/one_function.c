#include "analysis/one_function.h"

#include "read/markers.h"

#include <inttypes.h>
#include <stdio.h>

#define BAR_WIDTH 40
#define BUCKETS 64

struct slow_call {
    uint64_t duration;
    uint64_t end;
    uint32_t function;
    struct task task;
};

struct call_view {
    struct sink sink;
    struct trace *trace;
    const bool *chosen;
    uint64_t from;
    uint64_t buckets[BUCKETS]; /* number n holds durations below 2^n nanoseconds */
    size_t wanted;
    uint64_t bar; /* a call must be longer, once there are enough */
    ARRAY(struct slow_call) slowest;
    unsigned reasons; /* why calls are missing */
};

static int compare_calls(const void *a, const void *b)
{
    const struct slow_call *first = a;
    const struct slow_call *second = b;
    return first->duration != second->duration ? (first->duration > second->duration ? -1 : 1)
                                               : (first->end > second->end) - (first->end < second->end);
}

static void keep_slowest(struct call_view *view)
{
    if (view->slowest.count)
        qsort(view->slowest.items, view->slowest.count, sizeof *view->slowest.items, compare_calls);
    if (view->slowest.count > view->wanted)
        view->bar = view->slowest.items[(view->slowest.count = view->wanted) - 1].duration;
}

static void take(struct sink *sink, const struct event *event)
{
    struct call_view *view = (struct call_view *)sink;
    struct marker_payload marker;
    struct event span;
    if (UNLIKELY(event->kind == EVENT_RECORD) && marker_of(&view->trace->symbols, event, &marker) &&
        marker_span(&marker, event, view->from, &span))
        event = &span;
    if ((event->kind != EVENT_EXIT && event->kind != EVENT_CALL) ||
        event->function >= view->trace->symbols.id_limit || !view->chosen[event->function])
        return;
    view->reasons |= event->reasons;
    if (event->flags & (EVENT_INEXACT | EVENT_NOT_A_CALL))
        return;
    uint64_t ns = min_u64(timeline_duration(&view->trace->timeline, event->duration), INT64_MAX / 2);
    view->buckets[ns ? 64 - __builtin_clzll(ns) : 0]++;
    if (!view->wanted || (view->bar && event->duration <= view->bar))
        return;
    ARRAY_PUSH(view->slowest,
               (struct slow_call){event->duration, event_end(event), event->function, *event->task});
    if (view->slowest.count >= 2 * view->wanted)
        keep_slowest(view);
}

static void gather(struct call_view *view, struct narrowing *narrowing, progress_callback *progress)
{
    const struct symbols *symbols = &view->trace->symbols;
    view->from = narrowing_range(narrowing).from;
    unsigned reasons = narrowing_replay(narrowing, &view->sink, progress);
    view->reasons |= reasons & ~(unsigned)REASON_BUDGET;
    for (size_t i = 0; i < symbols->drops.count; i++) {
        uint32_t function = symbols->drops.items[i].function;
        view->reasons |= function < symbols->id_limit && view->chosen[function] ? REASON_BUDGET : 0;
    }
}

void tabulate_histogram(struct trace *trace, struct narrowing *narrowing, const bool *chosen,
                        progress_callback *progress, struct table *table)
{
    static const struct column columns[] = {{NULL, "Share", COLUMN_TEXT},
                                            {"from_ns", "From", COLUMN_TIME},
                                            {"below_ns", "Below", COLUMN_TIME},
                                            {"calls", "Calls", COLUMN_COUNT}};
    struct call_view view = {.sink.take = take, .trace = trace, .chosen = chosen};
    gather(&view, narrowing, progress);
    size_t first = BUCKETS;
    size_t end = 0;
    uint64_t most = 1;
    for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
        first = view.buckets[bucket] ? min_u64(first, bucket) : first;
        end = view.buckets[bucket] ? bucket + 1 : end;
        most = max_u64(most, view.buckets[bucket]);
    }
    table_add_columns(table, columns, COUNT_OF(columns));
    table_add_quality_columns(table);
    for (size_t bucket = first; bucket < end; bucket++) {
        char bar[BAR_WIDTH + 1] = "";
        memset(bar, '#', (view.buckets[bucket] * BAR_WIDTH + most - 1) / most);
        table_add_text(table, bar);
        table_add_number(table, (INT64_C(1) << bucket) / 2, true);
        table_add_number(table, INT64_C(1) << bucket, true);
        table_add_figure(
            table, (int64_t)view.buckets[bucket], true,
            mark_worse(mark_of(FIGURE_CALLS, view.reasons), mark_estimated(view.reasons & REASON_CLOCK)));
        table_add_quality(table, mark_of(FIGURE_DURATIONS, view.reasons));
    }
}

/* As report prints it. The caller frees it. */
static char *timestamp_text(struct trace *trace, uint64_t ticks)
{
    uint64_t ns = timeline_ns(&trace->timeline, ticks);
    return trace_has_seconds(trace)
               ? string_format("%" PRIu64 ".%06" PRIu64, ns / NS_PER_S, ns % NS_PER_S / NS_PER_US)
               : string_format("%" PRIu64, ticks);
}

void tabulate_slowest(struct trace *trace, struct narrowing *narrowing, const bool *chosen, size_t count,
                      progress_callback *progress, struct table *table)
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
    struct call_view view = {.sink.take = take, .trace = trace, .chosen = chosen, .wanted = count};
    gather(&view, narrowing, progress);
    keep_slowest(&view);
    table_add_columns(table, columns, COUNT_OF(columns));
    table_add_quality_columns(table);
    for (size_t i = 0; i < view.slowest.count; i++) {
        const struct slow_call *call = &view.slowest.items[i];
        AUTO_FREE char *from = timestamp_text(trace, excess_over(call->end, call->duration));
        AUTO_FREE char *to = timestamp_text(trace, call->end);
        AUTO_FREE char *flags = string_format("--thread %u --from %s --to %s", call->task.tid, from, to);
        table_add_text(table, symbols_label(&trace->symbols, call->function)->text);
        bool may_jump =
            timeline_may_jump(&trace->timeline, excess_over(call->end, call->duration), call->end);
        table_add_figure(table, (int64_t)timeline_duration(&trace->timeline, call->duration), true,
                         mark_estimated(may_jump ? REASON_CLOCK : 0));
        table_add_number(table, call->task.tid, true);
        table_add_text(table, call->task.name);
        table_add_text(table, from);
        table_add_text(table, to);
        table_add_text(table, flags);
        /* A slower call may be missing. A threshold leaves out only quicker ones. */
        table_add_quality(table, mark_of(FIGURE_DURATIONS, view.reasons & ~(unsigned)REASON_THRESHOLD));
    }
    free(view.slowest.items);
}
