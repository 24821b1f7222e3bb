#include "read/live_trace.h"

#include "base/io.h"
#include "read/stream.h"
#include "record/recorder.h"
#include "ring/ring_reader.h"

#include <string.h>

struct live_stream {
    struct ring_reader reader;
    uint64_t last;     /* the last sub-buffer to read */
    uint64_t base;     /* the records before the first that was read, and that are not lost to this reader */
    uint64_t finished; /* the sub-buffer before that of the piece in hand */
    uint64_t lost;     /* since the last consume */
    uint64_t next_record;
    ARRAY(uint8_t) columns;
};

struct live_trace {
    struct chunk_source source;
    struct trace trace;
    const struct live_instance *instance;
    size_t catalog_bytes;
    uint16_t swap;
    struct live_stream *streams;
    struct ring_piece piece;
    struct column_encoder encoder;
};

static const uint8_t *next_piece(struct chunk_source *source, uint32_t number, struct chunk_header *header)
{
    struct live_trace *live = (struct live_trace *)source;
    struct live_stream *stream = &live->streams[number];
    struct ring_piece *piece = &live->piece;
    if (!stream->last || !ring_read(&stream->reader, stream->last, piece))
        return NULL;
    stream->finished = stream->reader.finished - !stream->reader.bytes_read;
    stream->base = min_u64(stream->base, piece->first_record);
    stream->lost += excess_over(piece->first_record, stream->next_record);
    stream->next_record = max_u64(stream->next_record, piece->first_record + piece->records);

    struct record_counts counts;
    size_t size = columns_encode(&live->encoder, piece->bytes, piece->size, &counts);
    *header = (struct chunk_header){.raw_bytes = (uint32_t)size,
                                    .first_record = piece->first_record - stream->base,
                                    .records = piece->records};
    ARRAY_RESERVE(stream->columns, size);
    return memcpy(stream->columns.items, live->encoder.out, size);
}

struct live_trace *live_trace_create(const struct live_instance *instance, enum live_reach reach,
                                     uint32_t cpu)
{
    const struct trace_buffer *buffer = &instance->buffer;
    struct live_trace *live = allocate_zeroed(1, sizeof *live);
    live->source.next = next_piece;
    live->instance = instance;
    /* A snapshot may have come since the instance was opened. */
    union buffer_choice choice = instance_choice(instance->head);
    live->swap = (uint16_t)(choice.swap - (choice.serial && choice.serial != buffer->place.serial));
    live->streams = allocate_zeroed(buffer->streams, sizeof *live->streams);
    for (uint32_t number = 0; number < buffer->streams; number++) {
        struct live_stream *stream = &live->streams[number];
        stream->reader.ring = buffer_ring(buffer, number);
        if (number >= buffer->place.shape.cpus || cpu_selects(cpu, number))
            stream->last = reach != LIVE_ALL ? UINT64_MAX : ring_newest(&stream->reader.ring);
        if (reach == LIVE_FROM_NOW) {
            stream->base = stream->next_record = ring_count(&stream->reader.ring, &stream->finished);
            stream->reader.finished = stream->finished = excess_over(stream->finished, 1);
        } else if (reach == LIVE_FOLLOWS) {
            stream->finished = stream->reader.finished = LOAD(buffer_cursor(buffer, number)->consumed);
            stream->base = stream->next_record = LOAD(buffer_cursor(buffer, number)->records_read);
        }
    }
    struct trace *trace = &live->trace;
    trace->source = &live->source;
    trace->info = recorder_info(instance);
    ARRAY_RESERVE(trace->streams, buffer->streams);
    trace->streams.count = buffer->streams;
    untraced_publish(&instance->live->trail);
    live->catalog_bytes = symbols_load(&trace->symbols, &instance->live->trail);
    timeline_add(&trace->timeline, buffer->place.created);
    live_trace_keep_time(live);
    return live;
}

void live_trace_destroy(struct live_trace *live)
{
    for (size_t number = 0; number < live->trace.streams.count; number++)
        free(live->streams[number].columns.items);
    trace_close(&live->trace);
    free(live->streams);
    free(live);
}

struct trace *live_trace_of(struct live_trace *live)
{
    return &live->trace;
}

bool live_trace_is_stale(const struct live_trace *live)
{
    return LOAD(live->instance->head->version) != live->instance->version ||
           instance_choice(live->instance->head).swap != live->swap ||
           LOAD(live->instance->live->trail.header->catalog_bytes) != live->catalog_bytes;
}

void live_trace_keep_time(struct live_trace *live)
{
    live->trace.end.loss_counters[LOSS_UNHEARD] =
        LOAD(live->instance->live->trail.header->loss_counters[LOSS_UNHEARD]);
    struct timeline *timeline = &live->trace.timeline;
    struct clock_point now = live_clock_point(live->instance->live, live->instance->buffer.place.clock);
    uint64_t last = timeline->points.count ? timeline->points.items[timeline->points.count - 1].ns : 0;
    /* Ever more seldom, so that they take little room in a pipe that stays open for months. */
    if (timeline->points.count < 2 || now.ns - last > (last - timeline->points.items[0].ns) / 16) {
        timeline_add(timeline, now);
        timeline_finish(timeline);
    }
}

void live_trace_consume(struct live_trace *live, const struct stepping *stepping, bool in_pool_too)
{
    for (uint32_t number = 0; number < live->trace.streams.count; number++) {
        struct live_stream *stream = &live->streams[number];
        struct stream_cursor *cursor = stream->reader.ring.cursor;
        if (!stream->last || (number >= live->trace.info.cpus && !in_pool_too))
            continue;
        uint64_t taken = stream->base + stream_records_taken(stepping_stream(stepping, number));
        uint64_t before = LOAD(cursor->records_read);
        if (taken <= before)
            continue;
        FETCH_ADD(cursor->records_consumed, excess_over(taken - before, stream->lost));
        stream->lost = 0;
        STORE(cursor->records_read, taken);
        STORE_RELEASE(cursor->consumed, max_u64(LOAD(cursor->consumed), stream->finished));
    }
}

int live_trace_open_copy(struct trace *trace, const struct live_instance *instance, struct error *error)
{
    const char *name = instance->live->name;
    int fd = open_scratch_file();
    int result = fd < 0 ? fd : recorder_copy(instance, fd, name).failure;
    if (result == 0)
        return trace_open_fd(trace, fd, name, error);
    close_pointed_to(&fd);
    return FAIL(error, -result, "cannot copy the live trail: %s; set TMPDIR to a directory with room",
                strerror(-result));
}
