#include "read/replay.h"

#include "read/calls.h"

/* A single busy stream still comes up for air this often, in ticks, so that progress can be shown. */
#define SLICE_TICKS (UINT64_C(1) << 24)

/* The streams that have records left, as a binary heap with the earliest head first. */
struct merge {
    struct stream *streams;
    size_t stream_count;
    struct stream **heap;
    size_t heap_count;
};

/* Equal times go by stream, so the order is always the same. */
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

static void merge_init(struct merge *merge, struct trace *trace)
{
    *merge = (struct merge){
        .streams = allocate_zeroed(trace->streams.count, sizeof(struct stream)),
        .stream_count = trace->streams.count,
        .heap = allocate_zeroed(trace->streams.count, sizeof(struct stream *)),
    };
    for (uint32_t i = 0; i < merge->stream_count; i++) {
        stream_init(&merge->streams[i], trace, i);
        if (merge->streams[i].head.type != RAW_NONE)
            merge->heap[merge->heap_count++] = &merge->streams[i];
    }
    for (size_t at = merge->heap_count / 2; at-- > 0;)
        sift_down(merge, at);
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
        done += merge->streams[i].chunks_read;
        total += trace->streams.items[i].chunks;
    }
    progress(done, total);
}

/* Losses that no later record could report. */
static void emit_last_losses(const struct merge *merge, const struct trace *trace, struct calls *calls)
{
    for (size_t i = 0; i < merge->stream_count; i++)
        calls_emit_lost(calls, i < trace->info.cpus ? (uint16_t)i : CPU_UNKNOWN, UINT64_MAX,
                        merge->streams[i].lost);
    calls_emit_lost(calls, CPU_UNKNOWN, UINT64_MAX, excess_over(trace->end.dropped, calls->dropped));
}

void replay(struct trace *trace, struct time_range range, struct sink *sink, progress_callback *progress)
{
    struct merge merge;
    merge_init(&merge, trace);
    struct calls calls = {.sink = sink, .from = range.from, .untimed = !trace_has_durations(trace)};
    uint64_t slice_end = 0;
    while (merge.heap_count && merge.heap[0]->head.time <= range.to && !sink->done) {
        struct stream *first = merge.heap[0];
        if (first->head.time > slice_end) {
            slice_end = first->head.time + min_u64(SLICE_TICKS, range.to - first->head.time);
            if (progress)
                report_progress(&merge, trace, progress);
        }
        size_t second = earlier_child(&merge, 0);
        calls_consume(&calls, first,
                      second < merge.heap_count ? min_u64(merge.heap[second]->head.time, slice_end)
                                                : slice_end);
        if (first->head.type == RAW_NONE)
            merge.heap[0] = merge.heap[--merge.heap_count];
        sift_down(&merge, 0);
    }
    if (!merge.heap_count)
        emit_last_losses(&merge, trace, &calls);
    calls_finish(&calls, merge.heap_count && !sink->done ? range.to : 0);
    calls_deinit(&calls);
    merge_deinit(&merge);
}

uint64_t replay_first_time(struct trace *trace)
{
    struct merge merge;
    merge_init(&merge, trace);
    uint64_t time = merge.heap_count ? merge.heap[0]->head.time : 0;
    merge_deinit(&merge);
    return time;
}
