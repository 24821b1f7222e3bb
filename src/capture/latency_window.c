#include "capture/latency_window.h"

#include "base/memory.h"
#include "format/columns.h"

#include <string.h>

struct window_filter {
    const struct max_latency *max_latency;
    bool takes_any_thread;
    bool has_start;
    struct sync_record sync;
    struct ring_piece in;
    struct ring_piece out;
};

/*
 * Copies from `in` to `out` the records that lie within the delay, with their sync records. Only events and
 * the function tracer's calls are kept. Those stand alone, so any of them can be left out of a run.
 */
static void filter_piece(struct window_filter *filter)
{
    struct ring_piece *out = &filter->out;
    out->size = out->records = 0;
    bool has_sync = false;
    for (struct cursor rest = cursor_over(filter->in.bytes, filter->in.size); cursor_left(&rest);) {
        size_t size = record_size_at(&rest);
        const uint8_t *bytes = cursor_take(&rest, size);
        struct sync_record record = {0};
        memcpy(&record, bytes, min_u64(size, sizeof record));
        uint32_t kind = record.head & RECORD_KIND_MASK;
        if (kind == RECORD_SIZED && record.sized.type == SIZED_SYNC) {
            filter->sync = record;
            has_sync = false;
            continue;
        }
        const struct sync_payload *run = &filter->sync.payload;
        uint64_t time =
            run->time + (((record.head >> RECORD_KIND_BITS) - (uint32_t)run->time) & RECORD_TIME_MASK);
        if ((kind != RECORD_SIZED &&
             (kind != RECORD_WIDE || record.sized.payload_bytes >> 8 != WIDE_CALLER)) ||
            time < filter->max_latency->start || time > filter->max_latency->end || !run->thread ||
            (!filter->takes_any_thread && run->tid != filter->max_latency->tid) ||
            out->size + (has_sync ? 0 : sizeof filter->sync) + size > sizeof out->bytes)
            continue;
        uint8_t *end = mempcpy(
            mempcpy(out->bytes + out->size, &filter->sync, has_sync ? 0 : sizeof filter->sync), bytes, size);
        out->size = (uint32_t)(end - out->bytes);
        out->records += kind != RECORD_SIZED || sized_is_counted(record.sized.type);
        has_sync = true;
        filter->has_start |= time == filter->max_latency->start;
    }
}

bool latency_window_visit(const struct live_instance *instance, const struct max_latency *max_latency,
                          piece_visitor *visit, void *context)
{
    AUTO_FREE struct window_filter *filter = allocate_zeroed(1, sizeof *filter);
    filter->max_latency = max_latency;
    filter->takes_any_thread = tracer_has(instance->settings.tracer, TRAIT_LATENCY_SHOWS_ALL_THREADS);
    uint32_t stream = 0;
    for (const struct trace_buffer *buffer = instance->buffers.items;
         buffer < instance->buffers.items + instance->buffers.count; buffer++) {
        for (uint32_t index = 0; index < buffer->streams && stream < BUFFER_MAX_STREAMS; index++) {
            struct ring_reader reader = {.ring = buffer_ring(buffer, index)};
            uint64_t last = ring_newest(&reader.ring);
            filter->sync = (struct sync_record){0};
            filter->out.first_record = 0;
            for (uint32_t pieces = 0;
                 pieces <= reader.ring.sub_count && ring_read(&reader, last, &filter->in); pieces++) {
                filter_piece(filter);
                if (filter->out.size)
                    visit(context, stream, &filter->out);
                filter->out.first_record += filter->out.records;
            }
            stream += filter->out.first_record != 0;
        }
    }
    return filter->has_start;
}
