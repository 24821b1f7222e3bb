#include "analysis/durations.h"

#include "analysis/summary.h"
#include "read/markers.h"
#include "read/plain_calls.h"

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
    struct call_fields fields;
    bool keeps_probes;
    size_t wanted;
    uint64_t cutoff; /* once there are enough slow calls, a new one must be at least this long */
};

static int compare_calls(const void *a, const void *b)
{
    const struct slow_call *first = a;
    const struct slow_call *second = b;
    if (first->duration != second->duration)
        return first->duration > second->duration ? -1 : 1;
    if (first->end != second->end)
        return first->end < second->end ? -1 : 1;
    if (first->task.id != second->task.id)
        return first->task.id < second->task.id ? -1 : 1;
    return (first->function > second->function) - (first->function < second->function);
}

static void keep_slowest(struct duration_pass *pass)
{
    struct slowest_calls *slowest = pass->slowest;
    if (slowest->calls.count)
        qsort(slowest->calls.items, slowest->calls.count, sizeof *slowest->calls.items, compare_calls);
    if (slowest->calls.count > pass->wanted) {
        while (slowest->calls.count > pass->wanted)
            kept_fields_destroy(slowest->calls.items[--slowest->calls.count].fields);
        pass->cutoff = slowest->calls.items[pass->wanted - 1].duration;
    }
}

/* `event` is the call's, or the record of a span. */
static void add_call(struct duration_pass *pass, const struct event *call, const struct event *event)
{
    uint64_t *unsampled = ARRAY_AT(pass->unsampled, call->function);
    if (call->flags & EVENT_UNTIMED) {
        ++*unsampled;
    } else if (pass->counts) {
        uint64_t ns = min_u64(timeline_duration(&pass->trace->timeline, call->duration), INT64_MAX / 2);
        pass->counts->buckets[ns ? 64 - __builtin_clzll(ns) : 0] += 1 + *unsampled;
        *unsampled = 0;
    } else if (call->duration >= pass->cutoff) {
        ARRAY_PUSH(pass->slowest->calls,
                   (struct slow_call){.duration = call->duration,
                                      .end = event_end(call),
                                      .function = call->function,
                                      .task = *call->task,
                                      .first_tid = first_thread_of(pass->trace, event),
                                      .fields = call_fields_keep(&pass->fields, event)});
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
    const struct event *call = event;
    if (UNLIKELY(pass->keeps_probes))
        call_fields_take(&pass->fields, event);
    if (UNLIKELY(event->kind == EVENT_RECORD) && marker_of(pass->trace, event, &marker) &&
        marker_span(&marker, event, pass->from, &span))
        call = &span;
    if ((call->kind != EVENT_EXIT && call->kind != EVENT_CALL) || !is_chosen(pass, call->function))
        return;
    pass->reasons |= call->reasons & (call->flags & EVENT_UNTIMED ? ~0U : ~(unsigned)REASON_UNTIMED);
    if (!(call->flags & (EVENT_INEXACT | EVENT_NOT_A_CALL)))
        add_call(pass, call, event);
}

static void take_plain(struct sink *sink, const struct thread_state *thread, const struct plain_call *calls,
                       size_t count)
{
    struct duration_pass *pass = (struct duration_pass *)sink;
    for (const struct plain_call *call = calls; call < calls + count; call++) {
        if (call->duration < pass->cutoff || !is_chosen(pass, call->function))
            continue;
        struct event event = {.kind = EVENT_CALL,
                              .function = call->function,
                              .task = &thread->task,
                              .time = call->start,
                              .duration = call->duration};
        add_call(pass, &event, &event);
    }
}

/* `reasons` are those of the whole replay. */
static void add_common_reasons(struct duration_pass *pass, unsigned reasons)
{
    const struct symbols *symbols = &pass->trace->symbols;
    /* Steps and untimed calls matter only if they are of the chosen functions. */
    pass->reasons |= reasons & ~(unsigned)(REASONS_OF_STEPS | REASON_UNTIMED);
    for (uint32_t function = 1; function < symbols->id_limit && symbols->steps.reasons; function++)
        if (is_chosen(pass, function))
            pass->reasons |= steps_coverage(&symbols->steps, function).reasons;
}

static void run_pass(struct duration_pass *pass, struct narrowing *narrowing, progress_callback *progress)
{
    pass->sink =
        (struct sink){.take = take, .ignores_self = !pass->keeps_probes, .wants_probes = pass->keeps_probes};
    pass->from = narrowing_range(narrowing).from;
    add_common_reasons(pass, narrowing_replay(narrowing, &pass->sink, progress));
    free(pass->unsampled.items);
    call_fields_deinit(&pass->fields);
}

/* Replays only the intervals that can hold one of the slowest calls. Returns false if the index is of no use.
 */
static bool search_intervals(struct duration_pass *pass, struct summary *summary, progress_callback *progress)
{
    unsigned reasons;
    AUTO_FREE bool *wanted = summary_find_slowest(summary, pass->chosen, pass->wanted, &reasons);
    if (!wanted)
        return false;
    index_build(pass->trace, progress);
    struct interval_work work = {.wanted = wanted,
                                 .workers = intervals_workers(&summary->intervals, pass->trace),
                                 .progress = progress};
    AUTO_FREE struct sink **sinks = work.sinks = allocate_zeroed(work.workers, sizeof *sinks);
    AUTO_FREE struct duration_pass *passes = allocate_zeroed(work.workers, sizeof *passes);
    AUTO_FREE struct slowest_calls *found = allocate_zeroed(work.workers, sizeof *found);
    for (unsigned i = 0; i < work.workers; i++) {
        passes[i] = *pass;
        passes[i].sink = (struct sink){
            .take = take, .take_plain = take_plain, .wants_values_of = pass->chosen, .adds_up_time = true};
        passes[i].slowest = &found[i];
        sinks[i] = &passes[i].sink;
    }
    bool is_sound = intervals_replay(&summary->intervals, pass->trace, &work);
    for (unsigned i = 0; i < work.workers; i++) {
        if (is_sound) {
            ARRAY_APPEND(pass->slowest->calls, found[i].calls.items, found[i].calls.count);
            found[i].calls.count = 0;
        }
        slowest_calls_deinit(&found[i]);
        free(passes[i].unsampled.items);
    }
    if (is_sound) {
        pass->reasons = reasons;
        add_common_reasons(pass, summary->profile.reasons);
    }
    return is_sound;
}

static void find_slowest(struct duration_pass *pass, struct narrowing *narrowing, progress_callback *progress)
{
    struct summary summary;
    bool is_found = false;
    /* A call's probes may lie in an interval that the search would pass over. */
    if (!pass->keeps_probes && narrowing_keeps_all(narrowing) && index_serves(pass->trace) &&
        summary_init_unshown(&summary, pass->trace, progress)) {
        is_found = search_intervals(pass, &summary, progress);
        summary_deinit(&summary);
    }
    if (!is_found)
        run_pass(pass, narrowing, progress);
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
    struct duration_pass pass = {.trace = trace,
                                 .chosen = chosen,
                                 .slowest = slowest,
                                 .fields.symbols = &trace->symbols,
                                 .keeps_probes = symbols_have_probes(&trace->symbols),
                                 .wanted = count};
    find_slowest(&pass, narrowing, progress);
    keep_slowest(&pass);
    for (size_t i = 0; i < slowest->calls.count; i++) {
        struct slow_call *call = &slowest->calls.items[i];
        call->values = kept_fields_text(call->fields, &trace->symbols);
        if (timeline_may_jump(&trace->timeline, slow_call_start(call), call->end))
            call->mark = mark_estimated(REASON_CLOCK);
    }
    /* A threshold leaves out only quick calls, so it cannot change the ranking. */
    slowest->ranking_mark = mark_of(FIGURE_DURATIONS, pass.reasons & ~(unsigned)REASON_THRESHOLD);
}

void slowest_calls_deinit(struct slowest_calls *slowest)
{
    for (size_t i = 0; i < slowest->calls.count; i++) {
        kept_fields_destroy(slowest->calls.items[i].fields);
        free(slowest->calls.items[i].values);
    }
    free(slowest->calls.items);
}
