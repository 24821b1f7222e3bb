#include "read/live_copy.h"

#include "capture/capture.h"

#include <string.h>

struct copied_stream {
    ARRAY(struct stream_piece) pieces; /* each owns its columns */
};

struct copied_stack {
    void *bytes;
    size_t size;
};

struct live_copy {
    struct trace_source source;
    ARRAY(struct copied_stream) streams;
    ARRAY(struct copied_stack) stacks;
};

struct copy_stream_reader {
    struct piece_reader reader;
    const struct copied_stream *stream;
    size_t next;
};

struct copying_sink {
    struct chunk_sink sink;
    struct live_copy *copy;
    struct trace *trace;
};

static bool next_piece(struct piece_reader *base, struct stream_piece *piece)
{
    struct copy_stream_reader *reader = (struct copy_stream_reader *)base;
    if (reader->next == reader->stream->pieces.count)
        return false;
    *piece = reader->stream->pieces.items[reader->next++];
    return true;
}

static void close_stream(struct piece_reader *reader)
{
    free(reader);
}

static struct piece_reader *open_stream(struct trace_source *source, uint32_t stream)
{
    struct copy_stream_reader *reader = allocate_zeroed(1, sizeof *reader);
    reader->reader = (struct piece_reader){.next = next_piece, .destroy = close_stream};
    reader->stream = &((struct live_copy *)source)->streams.items[stream];
    return &reader->reader;
}

static ssize_t read_stack(struct trace_source *source, size_t index, struct shadow_stack *shadow)
{
    struct copied_stack stack = ((struct live_copy *)source)->stacks.items[index];
    memcpy(shadow, stack.bytes, stack.size);
    return (ssize_t)stack.size;
}

static void destroy(struct trace_source *source)
{
    struct live_copy *copy = (struct live_copy *)source;
    for (size_t number = 0; number < copy->streams.capacity; number++) {
        struct copied_stream *stream = &copy->streams.items[number];
        for (size_t i = 0; i < stream->pieces.count; i++)
            free((void *)stream->pieces.items[i].columns);
        free(stream->pieces.items);
    }
    for (size_t i = 0; i < copy->stacks.count; i++)
        free(copy->stacks.items[i].bytes);
    free(copy->streams.items);
    free(copy->stacks.items);
    free(copy);
}

static int keep_chunk(struct chunk_sink *base, struct chunk_header header, const void *payload, size_t size)
{
    struct copying_sink *sink = (struct copying_sink *)base;
    struct live_copy *copy = sink->copy;
    void *bytes = memcpy(allocate_zeroed(size, 1), payload, size);
    uint64_t offset = copy->source.bytes;
    copy->source.bytes += size;
    if (header.type == CHUNK_RECORDS) {
        struct copied_stream *stream = ARRAY_AT(copy->streams, header.stream);
        ARRAY_PUSH(stream->pieces,
                   (struct stream_piece){header.first_record, header.records, (uint32_t)size, bytes, offset});
        trace_count_piece(sink->trace, &header);
    } else if (header.type == CHUNK_STACK) {
        ARRAY_PUSH(copy->stacks, (struct copied_stack){bytes, size});
        sink->trace->stack_count++;
    } else if (trace_describe(sink->trace, header.type, bytes, size) < 0) {
        source_note_damage(&copy->source, offset);
    }
    return 0;
}

void trace_open_live_copy(struct trace *trace, const struct live_instance *instance)
{
    static const struct source_operations operations = {
        .open_stream = open_stream, .read_stack = read_stack, .destroy = destroy};
    struct live_copy *copy = allocate_zeroed(1, sizeof *copy);
    copy->source = source_make(&operations, 0);
    trace_init(trace, instance->live->name, &copy->source);
    struct copying_sink sink = {{keep_chunk}, copy, trace};
    capture_instance(instance, instance->live->name, &sink.sink);
    trace_finish(trace);
}
