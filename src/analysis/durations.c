#include "analysis/durations.h"

#include "read/markers.h"

/* One pass over the trace, which fills either `counts` or `slowest`. */
struct duration_pass {
    struct sink sink;
    struct trace *trace;
    const bool *chosen;
    uint64_t from;
    unsigned reasons; /* why calls are missing */
    struct duration_counts *counts;
    struct slowest_calls *slowest;
    ARRAY(uint64_t) unsampled; /* by function id: its untimed calls since the last timed one */
    size_t wanted;
    uint64_t cutoff; /* once there are enough slow calls, a new one must be longer than this; 0 until then */
};

static int compare_calls(const void *a, const void *b)
{
    const struct slow_call *first = a;
    const struct slow_call *second = b;
    if (first->duration != second->duration)
        return first->duration > second->duration ? -1 : 1;
    return (first->end > second->end) - (first->end < second->end);
}

static void keep_slowest(struct duration_pass *pass)
{
    struct slowest_calls *slowest = pass->slowest;
    if (slowest->calls.count)
        qsort(slowest->calls.items, slowest->calls.count, sizeof *slowest->calls.items, compare_calls);
    if (slowest->calls.count > pass->wanted) {
        slowest->calls.count = pass->wanted;
        pass->cutoff = slowest->calls.items[pass->wanted - 1].duration;
    }
}

static void add_call(struct duration_pass *pass, const struct event *call)
{
    uint64_t *unsampled = ARRAY_AT(pass->unsampled, call->function);
    if (call->flags & EVENT_UNTIMED) {
        ++*unsampled;
    } else if (pass->counts) {
        uint64_t ns = min_u64(timeline_duration(&pass->trace->timeline, call->duration), INT64_MAX / 2);
        pass->counts->buckets[ns ? 64 - __builtin_clzll(ns) : 0] += 1 + *unsampled;
        *unsampled = 0;
    } else if (!pass->cutoff || call->duration > pass->cutoff) {
        ARRAY_PUSH(pass->slowest->calls, (struct slow_call){.duration = call->duration,
                                                            .end = event_end(call),
                                                            .function = call->function,
                                                            .task = *call->task});
        if (pass->slowest->calls.count >= 2 * pass->wanted)
            keep_slowest(pass);
    }
}

static bool is_chosen(const struct duration_pass *pass, uint32_t function)
{
    return function < pass->trace->symbols.id_limit && pass->chosen[function];
}

static void take(struct sink *sink, const struct event *event)
{
    struct duration_pass *pass = (struct duration_pass *)sink;
    struct marker_payload marker;
    struct event span;
    if (UNLIKELY(event->kind == EVENT_RECORD) && marker_of(&pass->trace->symbols, event, &marker) &&
        marker_span(&marker, event, pass->from, &span))
        event = &span;
    if ((event->kind != EVENT_EXIT && event->kind != EVENT_CALL) || !is_chosen(pass, event->function))
        return;
    pass->reasons |= event->reasons;
    if (!(event->flags & (EVENT_INEXACT | EVENT_NOT_A_CALL)))
        add_call(pass, event);
}

static void run_pass(struct duration_pass *pass, struct narrowing *narrowing, progress_callback *progress)
{
    const struct symbols *symbols = &pass->trace->symbols;
    pass->sink.take = take;
    pass->from = narrowing_range(narrowing).from;
    unsigned reasons = narrowing_replay(narrowing, &pass->sink, progress);
    /* Steps and untimed calls matter only if they are of the chosen functions. */
    pass->reasons |= reasons & ~(unsigned)(REASONS_OF_STEPS | REASON_UNTIMED);
    free(pass->unsampled.items);
    for (uint32_t function = 1; function < symbols->id_limit && symbols->steps.reasons; function++)
        if (is_chosen(pass, function))
            pass->reasons |= steps_coverage(&symbols->steps, function).reasons;
}

void duration_counts_init(struct duration_counts *counts, struct trace *trace, struct narrowing *narrowing,
                          const bool *chosen, progress_callback *progress)
{
    *counts = (struct duration_counts){0};
    struct duration_pass pass = {.trace = trace, .chosen = chosen, .counts = counts};
    run_pass(&pass, narrowing, progress);
    counts->count_mark =
        mark_worse(mark_of(FIGURE_CALLS, pass.reasons), mark_estimated(pass.reasons & REASON_CLOCK));
    counts->shape_mark = mark_of(FIGURE_DURATIONS, pass.reasons);
}

void slowest_calls_init(struct slowest_calls *slowest, struct trace *trace, struct narrowing *narrowing,
                        const bool *chosen, size_t count, progress_callback *progress)
{
    *slowest = (struct slowest_calls){.trace = trace};
    struct duration_pass pass = {.trace = trace, .chosen = chosen, .slowest = slowest, .wanted = count};
    run_pass(&pass, narrowing, progress);
    keep_slowest(&pass);
    for (size_t i = 0; i < slowest->calls.count; i++) {
        struct slow_call *call = &slowest->calls.items[i];
        if (timeline_may_jump(&trace->timeline, slow_call_start(call), call->end))
            call->mark = mark_estimated(REASON_CLOCK);
    }
    /* A threshold leaves out only quick calls, so it cannot change the ranking. */
    slowest->ranking_mark = mark_of(FIGURE_DURATIONS, pass.reasons & ~(unsigned)REASON_THRESHOLD);
}

void slowest_calls_deinit(struct slowest_calls *slowest)
{
    free(slowest->calls.items);
}
