#include "read/live_trace.h"

#include "capture/capture.h"
#include "read/stream.h"
#include "ring/ring_reader.h"

#include <string.h>

struct live_stream {
    struct piece_reader pieces;
    struct live_trace *live;
    struct ring_reader reader;
    uint64_t last;     /* the last sub-buffer to read */
    uint64_t base;     /* records before this reader's start, which do not count as lost */
    uint64_t finished; /* the sub-buffer before the one that is being replayed */
    uint64_t lost;     /* records lost since the last live_trace_consume() */
    uint64_t next_record;
    ARRAY(uint8_t) columns;
};

struct live_trace {
    struct trace_source source;
    struct trace trace;
    const struct live_instance *instance;
    size_t catalog_bytes;
    uint16_t swap;
    struct live_stream *streams;
    struct ring_piece piece;
    struct column_encoder encoder;
};

static bool next_piece(struct piece_reader *pieces, struct stream_piece *next)
{
    struct live_stream *stream = (struct live_stream *)pieces;
    struct live_trace *live = stream->live;
    struct ring_piece *piece = &live->piece;
    if (!stream->last || !ring_read(&stream->reader, stream->last, piece))
        return false;
    stream->finished = stream->reader.finished - !stream->reader.bytes_read;
    stream->base = min_u64(stream->base, piece->first_record);
    stream->lost += excess_over(piece->first_record, stream->next_record);
    stream->next_record = max_u64(stream->next_record, piece->first_record + piece->records);

    struct record_counts counts;
    size_t size = columns_encode(&live->encoder, piece->bytes, piece->size, &counts);
    ARRAY_RESERVE(stream->columns, size);
    *next = (struct stream_piece){
        .first_record = piece->first_record - stream->base,
        .records = piece->records,
        .size = (uint32_t)size,
        .columns = memcpy(stream->columns.items, live->encoder.out, size),
    };
    return true;
}

/* The position in the ring outlives its reader, and is freed with the source. */
static void close_stream(struct piece_reader *pieces)
{
    (void)pieces;
}

static struct piece_reader *open_stream(struct trace_source *source, uint32_t number)
{
    struct live_trace *live = (struct live_trace *)source;
    struct live_stream *stream = &live->streams[number];
    stream->pieces = (struct piece_reader){.next = next_piece, .destroy = close_stream};
    stream->live = live;
    return &stream->pieces;
}

static void free_streams(struct trace_source *source)
{
    struct live_trace *live = (struct live_trace *)source;
    for (size_t number = 0; number < live->trace.streams.count; number++)
        free(live->streams[number].columns.items);
    free(live->streams);
}

struct live_trace *live_trace_create(const struct live_instance *instance, enum live_reach reach,
                                     uint32_t cpu)
{
    const struct trace_buffer *buffer = &instance->buffer;
    struct live_trace *live = allocate_zeroed(1, sizeof *live);
    static const struct source_operations operations = {.open_stream = open_stream, .destroy = free_streams};
    live->source = source_make(&operations, 0);
    live->instance = instance;
    /*
     * If a snapshot has swapped the buffers since the instance was opened, the trace is stale from the start.
     */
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
    trace_init(trace, instance->live->name, &live->source);
    trace->info = capture_info(instance);
    trace->expects_untimed = settings_allow_untimed(&instance->settings);
    trace->clock_cost = clock_read_cost(buffer->place.clock);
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
    trace_close(&live->trace);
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
    live->trace.end.loss_counters[LOSS_UNSEEN_SWITCH] =
        LOAD(live->instance->live->trail.header->loss_counters[LOSS_UNSEEN_SWITCH]);
    struct timeline *timeline = &live->trace.timeline;
    struct clock_point now = live_clock_point(live->instance->live, live->instance->buffer.place.clock);
    uint64_t last = timeline->points.count ? timeline->points.items[timeline->points.count - 1].ns : 0;
    /*
     * Points are added ever more rarely, so that they take little room in a pipe that stays open for months.
     */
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
        /* Pairs with the load of `consumed` in next_sub_buffer(), after which writers reuse sub-buffers. */
        STORE_RELEASE(cursor->consumed, max_u64(LOAD(cursor->consumed), stream->finished));
    }
}
