#include "read/merge.h"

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

void merge_gather(struct merge *merge)
{
    merge->heap_count = 0;
    for (size_t i = 0; i < merge->stream_count; i++)
        if (merge->streams[i].head.type != RAW_NONE)
            merge->heap[merge->heap_count++] = &merge->streams[i];
    for (size_t at = merge->heap_count / 2; at-- > 0;)
        sift_down(merge, at);
}

void merge_init(struct merge *merge, struct trace *trace, const struct plan *plan)
{
    *merge = (struct merge){
        .streams = allocate_zeroed(trace->streams.count, sizeof(struct stream)),
        .stream_count = trace->streams.count,
        .complete_until = UINT64_MAX,
        .heap = allocate_zeroed(trace->streams.count, sizeof(struct stream *)),
    };
    for (uint32_t i = 0; i < merge->stream_count; i++)
        stream_init(&merge->streams[i], trace, i, plan);
    merge_gather(merge);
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

void merge_consume(struct merge *merge, struct calls *calls, uint64_t until)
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

void merge_deinit(struct merge *merge)
{
    for (size_t i = 0; i < merge->stream_count; i++)
        stream_deinit(&merge->streams[i]);
    free(merge->streams);
    free(merge->heap);
}
