#include "read/replay.h"

#include "read/call_stack.h"
#include "read/census.h"
#include "read/checkpoints.h"
#include "read/index/series_walk.h"
#include "read/merge.h"

/* The estimates for untimed calls are learned from this many ticks before the selected time. */
#define LEAD_TICKS (UINT64_C(1) << 26)
/* Making all of a trace's outlines takes about as long as replaying one part in this many of it. */
#define SCAN_DIVISOR 8

struct replay {
    struct trace *trace;
    struct plan *plan;
    struct merge merge;
    struct calls calls;
    unsigned reasons;
};

static void ignore(struct sink *sink, const struct event *event)
{
    (void)sink, (void)event;
}

static void ignore_plain(struct sink *sink, const struct thread_state *thread, const struct plain_call *calls,
                         size_t count)
{
    (void)sink, (void)thread, (void)calls, (void)count;
}

static struct calls calls_for(struct trace *trace, struct sink *sink, struct time_range range)
{
    return (struct calls){.sink = sink,
                          .trace = trace,
                          .from = range.from,
                          .to = range.to,
                          .estimates = sink->estimates_times && trace->expects_untimed,
                          .finds_overhead = sink->adds_up_time && !trace->keeps_overhead,
                          .lacks_durations = !trace_has_durations(trace),
                          .switch_id = symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH)};
}

static void report_progress(const struct merge *merge, const struct trace *trace, progress_callback *progress)
{
    uint64_t done = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < merge->stream_count; i++) {
        done += merge->streams[i].pieces_read;
        total += trace->streams.items[i].pieces;
    }
    progress(done, total);
}

/* Reports the losses that have no record after them. */
static void emit_last_losses(const struct merge *merge, const struct trace *trace, struct calls *calls)
{
    for (size_t i = 0; i < merge->stream_count; i++)
        calls_emit_lost(calls, i < trace->info.cpus ? (uint16_t)i : CPU_UNKNOWN, UINT64_MAX,
                        merge->streams[i].lost);
    calls_emit_lost(calls, CPU_UNKNOWN, UINT64_MAX, excess_over(trace->end.dropped, calls->dropped));
}

/* Whether losses are reported after the last replayed record. They may have happened before it. */
static bool has_later_losses(const struct merge *merge, const struct trace *trace, const struct calls *calls)
{
    for (size_t i = 0; i < merge->stream_count; i++)
        if (merge->streams[i].lost)
            return true;
    return trace->end.dropped > calls->dropped;
}

unsigned trace_reasons_of_settings(const struct trace *trace)
{
    bool has_threshold = trace_is_graph(trace) && trace->info.thresh_ns;
    return (has_threshold ? REASON_THRESHOLD : 0) | trace->symbols.steps.reasons;
}

static unsigned reasons_of_trace(const struct trace *trace)
{
    unsigned reasons = trace_reasons_of_settings(trace);
    if (!trace->has_end || LOAD(trace->source->first_damage) != UINT64_MAX)
        reasons |= REASON_PARTIAL;
    return trace->end.loss_counters[LOSS_RESUMED] ? reasons | REASON_SWITCH : reasons;
}

/* Takes over `plan`, which may be NULL. */
static void replay_init(struct replay *replay, struct trace *trace, struct time_range range,
                        struct sink *sink, struct plan *plan)
{
    *replay = (struct replay){.trace = trace, .plan = plan, .calls = calls_for(trace, sink, range)};
    merge_init(&replay->merge, trace, plan);
}

static void replay_deinit(struct replay *replay)
{
    replay->calls.sink = &(struct sink){.take = ignore};
    calls_finish(&replay->calls, 0);
    calls_deinit(&replay->calls);
    merge_deinit(&replay->merge);
    if (replay->plan)
        plan_destroy(replay->plan);
}

/* If a sink adds up time, no call reaches it from beyond the end of a slice, where there may be a checkpoint.
 */
static void run_until(struct replay *replay, uint64_t until, progress_callback *progress)
{
    struct merge *merge = &replay->merge;
    struct calls *calls = &replay->calls;
    calls->takes_plain_calls =
        calls->sink->take_plain && !has_general_doubts(replay->trace) && !index_is_off();
    for (uint64_t next;
         merge->heap_count && (next = merge_next_time(merge)) <= until && !calls->sink->done;) {
        if (progress)
            report_progress(merge, replay->trace, progress);
        uint64_t end = min_u64(next | (REPLAY_SLICE_TICKS - 1), until);
        calls->slice = next / REPLAY_SLICE_TICKS + 1;
        merge->complete_until = calls->sink->adds_up_time ? end : UINT64_MAX;
        merge_consume(merge, calls, end);
    }
}

/* Takes the records before `time` without telling the sink, and passes a checkpoint there. */
static void pass_over(struct replay *replay, uint64_t time, progress_callback *progress)
{
    struct calls *calls = &replay->calls;
    struct sink *sink = calls->sink;
    struct sink nobody = {.take = ignore, .take_plain = ignore_plain, .adds_up_time = true};
    bool estimates = calls->estimates;
    if (!time)
        return;
    calls->sink = &nobody;
    calls->estimates = false;
    run_until(replay, time - 1, progress);
    checkpoints_pass(calls, time);
    calls->sink = sink;
    calls->estimates = estimates;
    calls->reasons &= ~REASON_UNTIMED;
}

static void finish(struct replay *replay)
{
    const struct trace *trace = replay->trace;
    struct merge *merge = &replay->merge;
    struct calls *calls = &replay->calls;
    replay->reasons |=
        calls->reasons | reasons_of_trace(trace) | (has_later_losses(merge, trace, calls) ? REASON_LOST : 0);
    if (!merge->heap_count)
        emit_last_losses(merge, trace, calls);
    /* A call whose end is inferred may have returned since its thread's last record. */
    bool are_still_open = merge->heap_count && !calls->sink->done && !trace->end.loss_counters[LOSS_INFERRED];
    calls_finish(calls, are_still_open ? calls->to : 0);
    replay->reasons |= calls->reasons & REASON_UNTIMED;
}

static bool lies_early(const struct timeline *timeline, uint64_t time)
{
    uint64_t first = timeline->points.items[0].ticks;
    return excess_over(time, first) <
           (timeline->points.items[timeline->points.count - 1].ticks - first) / SCAN_DIVISOR;
}

/* Returns NULL if all records are to be read. */
static struct plan *choose_plan(struct trace *trace, struct time_range range, uint64_t start,
                                const struct sink *sink, progress_callback *progress)
{
    /* The estimate for one untimed call rests on all of the calls before it. */
    bool skips_calls = sink->least_ticks && !trace->expects_untimed;
    if ((!start && !skips_calls) || !index_serves(trace))
        return NULL;
    if (!index_load(trace) && lies_early(&trace->timeline, skips_calls ? range.to : start))
        return NULL;
    index_build(trace, progress);
    struct plan *plan = skips_calls ? plan_long_calls(trace, range.from, range.to + (range.to < UINT64_MAX),
                                                      sink->least_ticks)
                                    : NULL;
    return plan ? plan : plan_seek(trace, start);
}

unsigned replay(struct trace *trace, struct time_range range, struct sink *sink, progress_callback *progress)
{
    uint64_t start =
        excess_over(range.from, sink->estimates_times && trace->expects_untimed ? LEAD_TICKS : 0);
    struct replay replay;
    replay_init(&replay, trace, range, sink, choose_plan(trace, range, start, sink, progress));
    pass_over(&replay, start, progress);
    run_until(&replay, range.to, progress);
    finish(&replay);
    replay_deinit(&replay);
    return replay.reasons;
}

struct replay *replay_start_at(struct trace *trace, uint64_t start, struct sink *sink)
{
    struct replay *replay = allocate_zeroed(1, sizeof *replay);
    replay_init(replay, trace, ALL_TIME, sink, start ? plan_seek(trace, start) : NULL);
    replay->calls.adds_up_parts = true;
    pass_over(replay, start, NULL);
    return replay;
}

bool replay_interval(struct replay *replay, uint64_t end, progress_callback *progress)
{
    struct calls *calls = &replay->calls;
    run_until(replay, end - 1, progress);
    if (end)
        checkpoints_pass(calls, end);
    else
        finish(replay);
    replay->reasons |= calls->reasons;
    /* Untimed calls that came without notice are estimated from then on, whatever the checkpoints. */
    return !calls->has_broken_part && (!calls->estimates || replay->trace->expects_untimed);
}

unsigned replay_destroy(struct replay *replay)
{
    unsigned reasons = replay->reasons;
    replay_deinit(replay);
    free(replay);
    return reasons;
}

uint64_t replay_first_time(struct trace *trace)
{
    struct merge merge;
    merge_init(&merge, trace, NULL);
    uint64_t time = merge.heap_count ? merge.heap[0]->head.time : 0;
    merge_deinit(&merge);
    uint64_t shown = trace->shown_from.count ? UINT64_MAX : 0;
    for (size_t cpu = 0; cpu < trace->shown_from.count; cpu++)
        shown = min_u64(shown, trace->shown_from.items[cpu]);
    return time && shown > time ? census_of(trace, ALL_CPUS).oldest : time;
}

static uint64_t last_outlined_time(struct trace *trace)
{
    uint64_t time = 0;
    index_build(trace, NULL);
    struct series_walk *walk = series_walk_create(trace);
    for (const struct placed_series *placed; (placed = series_walk_next(walk, UINT64_MAX));)
        time = max_u64(time, placed->series.thread ? placed->series.last_time : 0);
    series_walk_destroy(walk);
    return time;
}

uint64_t replay_last_time(struct trace *trace)
{
    if (index_serves(trace) && !trace->shown_from.count)
        return last_outlined_time(trace);
    uint64_t time = 0;
    for (uint32_t number = 0; number < trace->streams.count; number++) {
        struct stream stream;
        for (stream_init(&stream, trace, number, NULL); stream.head.type != RAW_NONE; stream_advance(&stream))
            if (!trace_hides(trace, stream.sync.cpu, stream.head.time))
                time = max_u64(time, stream.head.time);
        stream_deinit(&stream);
    }
    return time;
}

struct stepping {
    struct replay replay;
};

struct stepping *stepping_create(struct trace *trace, struct sink *sink)
{
    struct stepping *stepping = allocate_zeroed(1, sizeof *stepping);
    replay_init(&stepping->replay, trace, ALL_TIME, sink, NULL);
    return stepping;
}

void stepping_destroy(struct stepping *stepping)
{
    replay_deinit(&stepping->replay);
    free(stepping);
}

bool stepping_advance(struct stepping *stepping, uint64_t ticks, uint64_t limit, uint64_t complete_until)
{
    struct merge *merge = &stepping->replay.merge;
    merge->complete_until = complete_until;
    for (size_t i = 0; i < merge->stream_count; i++)
        if (merge->streams[i].head.type == RAW_NONE)
            stream_refill(&merge->streams[i]);
    merge_gather(merge);
    uint64_t next = merge_next_time(merge);
    if (!merge->heap_count || next > limit)
        return false;
    merge_consume(merge, &stepping->replay.calls, next + min_u64(ticks, limit - next));
    return true;
}

const struct stream *stepping_stream(const struct stepping *stepping, uint32_t number)
{
    return &stepping->replay.merge.streams[number];
}
