#include "read/replay.h"

#include "read/calls.h"
#include "read/census.h"

/* Even a single busy stream is interrupted this often, in ticks, so that progress can be shown. */
#define SLICE_TICKS (UINT64_C(1) << 24)

/* The streams that have records left, as a binary heap with the earliest head first. */
struct merge {
    struct stream *streams;
    size_t stream_count;
    struct stream **heap;
    size_t heap_count;
    uint64_t complete_until; /* after this, the collector may yet add records, or none is wanted */
};

/* Equal times are ordered by stream, so that the order is always the same. */
static bool comes_before(const struct stream *a, const struct stream *b)
{
    return a->head.time != b->head.time ? a->head.time < b->head.time : a < b;
}

static size_t earlier_child(const struct merge *merge, size_t at)
{
    size_t child = 2 * at + 1;
    return child +
           (child + 1 < merge->heap_count && comes_before(merge->heap[child + 1], merge->heap[child]));
}

static void sift_down(struct merge *merge, size_t at)
{
    for (size_t child; (child = earlier_child(merge, at)) < merge->heap_count; at = child) {
        struct stream *stream = merge->heap[at];
        if (comes_before(stream, merge->heap[child]))
            break;
        merge->heap[at] = merge->heap[child];
        merge->heap[child] = stream;
    }
}

static void merge_gather(struct merge *merge)
{
    merge->heap_count = 0;
    for (size_t i = 0; i < merge->stream_count; i++)
        if (merge->streams[i].head.type != RAW_NONE)
            merge->heap[merge->heap_count++] = &merge->streams[i];
    for (size_t at = merge->heap_count / 2; at-- > 0;)
        sift_down(merge, at);
}

static void merge_init(struct merge *merge, struct trace *trace)
{
    *merge = (struct merge){
        .streams = allocate_zeroed(trace->streams.count, sizeof(struct stream)),
        .stream_count = trace->streams.count,
        .complete_until = UINT64_MAX,
        .heap = allocate_zeroed(trace->streams.count, sizeof(struct stream *)),
    };
    for (uint32_t i = 0; i < merge->stream_count; i++)
        stream_init(&merge->streams[i], trace, i);
    merge_gather(merge);
}

static uint64_t merge_next_time(const struct merge *merge)
{
    return merge->heap_count ? merge->heap[0]->head.time : UINT64_MAX;
}

static bool is_from_collector(const struct stream *stream)
{
    return stream->sync.flags & SYNC_BY_TID;
}

static uint64_t horizon_of(const struct merge *merge)
{
    uint64_t horizon = merge->complete_until;
    for (size_t i = 0; i < merge->heap_count; i++)
        horizon = is_from_collector(merge->heap[i]) ? min_u64(horizon, merge->heap[i]->head.time) : horizon;
    return horizon;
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

static void merge_consume(struct merge *merge, struct calls *calls, uint64_t until)
{
    calls->horizon = horizon_of(merge);
    while (merge->heap_count && merge->heap[0]->head.time <= until && !calls->sink->done) {
        struct stream *first = merge->heap[0];
        size_t second = earlier_child(merge, 0);
        bool moves_horizon = is_from_collector(first);
        calls_consume(calls, first,
                      second < merge->heap_count ? min_u64(merge->heap[second]->head.time, until) : until);
        if (moves_horizon || is_from_collector(first))
            calls->horizon = horizon_of(merge);
        if (first->head.type == RAW_NONE)
            merge->heap[0] = merge->heap[--merge->heap_count];
        sift_down(merge, 0);
    }
}

static void merge_deinit(struct merge *merge)
{
    for (size_t i = 0; i < merge->stream_count; i++)
        stream_deinit(&merge->streams[i]);
    free(merge->streams);
    free(merge->heap);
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
    if (!trace->has_end || trace->source->first_damage != UINT64_MAX)
        reasons |= REASON_PARTIAL;
    return trace->end.loss_counters[LOSS_RESUMED] ? reasons | REASON_SWITCH : reasons;
}

unsigned replay(struct trace *trace, struct time_range range, struct sink *sink, progress_callback *progress)
{
    struct merge merge;
    merge_init(&merge, trace);
    merge.complete_until = sink->adds_up_time ? range.to : UINT64_MAX;
    struct calls calls = calls_for(trace, sink, range);
    for (uint64_t next; merge.heap_count && (next = merge_next_time(&merge)) <= range.to && !sink->done;) {
        if (progress)
            report_progress(&merge, trace, progress);
        merge_consume(&merge, &calls, next + min_u64(SLICE_TICKS, range.to - next));
    }
    unsigned reasons =
        calls.reasons | reasons_of_trace(trace) | (has_later_losses(&merge, trace, &calls) ? REASON_LOST : 0);
    if (!merge.heap_count)
        emit_last_losses(&merge, trace, &calls);
    /* A call whose end is inferred may have returned since its thread's last record. */
    bool are_still_open = merge.heap_count && !sink->done && !trace->end.loss_counters[LOSS_INFERRED];
    calls_finish(&calls, are_still_open ? range.to : 0);
    reasons |= calls.reasons & REASON_UNTIMED;
    calls_deinit(&calls);
    merge_deinit(&merge);
    return reasons;
}

uint64_t replay_first_time(struct trace *trace)
{
    struct merge merge;
    merge_init(&merge, trace);
    uint64_t time = merge.heap_count ? merge.heap[0]->head.time : 0;
    merge_deinit(&merge);
    uint64_t shown = trace->shown_from.count ? UINT64_MAX : 0;
    for (size_t cpu = 0; cpu < trace->shown_from.count; cpu++)
        shown = min_u64(shown, trace->shown_from.items[cpu]);
    return time && shown > time ? census_of(trace, ALL_CPUS).oldest : time;
}

uint64_t replay_last_time(struct trace *trace)
{
    uint64_t time = 0;
    for (uint32_t number = 0; number < trace->streams.count; number++) {
        struct stream stream;
        for (stream_init(&stream, trace, number); stream.head.type != RAW_NONE; stream_advance(&stream))
            if (!trace_hides(trace, stream.sync.cpu, stream.head.time))
                time = max_u64(time, stream.head.time);
        stream_deinit(&stream);
    }
    return time;
}

struct stepping {
    struct merge merge;
    struct calls calls;
};

struct stepping *stepping_create(struct trace *trace, struct sink *sink)
{
    struct stepping *stepping = allocate_zeroed(1, sizeof *stepping);
    merge_init(&stepping->merge, trace);
    stepping->calls = calls_for(trace, sink, ALL_TIME);
    return stepping;
}

static void ignore(struct sink *sink, const struct event *event)
{
    (void)sink, (void)event;
}

void stepping_destroy(struct stepping *stepping)
{
    stepping->calls.sink = &(struct sink){.take = ignore};
    calls_finish(&stepping->calls, 0);
    calls_deinit(&stepping->calls);
    merge_deinit(&stepping->merge);
    free(stepping);
}

bool stepping_advance(struct stepping *stepping, uint64_t ticks, uint64_t limit, uint64_t complete_until)
{
    struct merge *merge = &stepping->merge;
    merge->complete_until = complete_until;
    for (size_t i = 0; i < merge->stream_count; i++)
        if (merge->streams[i].head.type == RAW_NONE)
            stream_refill(&merge->streams[i]);
    merge_gather(merge);
    uint64_t next = merge_next_time(merge);
    if (!merge->heap_count || next > limit)
        return false;
    merge_consume(merge, &stepping->calls, next + min_u64(ticks, limit - next));
    return true;
}

const struct stream *stepping_stream(const struct stepping *stepping, uint32_t number)
{
    return &stepping->merge.streams[number];
}
