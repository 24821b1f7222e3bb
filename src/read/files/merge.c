#include "read/files/merge.h"

#include "read/files/merge_catalog.h"
#include "read/files/merge_description.h"
#include "read/files/runs.h"

struct merged_stream {
    const struct merged_part *part; /* NULL if it is empty */
    uint32_t number;                /* in the part */
    size_t first_outline;
};

struct merged_source {
    struct combined_source combined;
    ARRAY(struct merged_part) parts;
    ARRAY(struct merged_stream) streams;
    ARRAY(uint8_t) outlines;      /* of all pieces, by stream */
    ARRAY(size_t) outline_starts; /* of each of those, and then their end */
};

struct merged_reader {
    struct piece_reader reader;
    struct merged_stream stream;
    uint64_t next;
    bool has_moved;
    struct piece_reader
        *inner; /* there may be thousands of streams, so it is usually closed between pieces */
    uint64_t run_start;
    struct piece_builder output;
};

static void close_inner(struct merged_reader *reader)
{
    if (reader->inner)
        reader->inner->destroy(reader->inner);
    reader->inner = NULL;
}

/* A piece may continue a run, whose sync record is needed for the high bits of its times. */
static void find_run_start(struct merged_reader *reader)
{
    reader->run_start = 0;
    for (uint64_t number = reader->next; number && !reader->run_start;) {
        struct stream_piece piece;
        struct column_decoder columns;
        reader->inner->seek(reader->inner, --number);
        if (!reader->inner->next(reader->inner, &piece) || !piece.columns ||
            columns_open(&columns, piece.columns, piece.size) < 0)
            return;
        for (struct stored_record record; stored_next(&columns, &reader->run_start, &record);)
            continue;
    }
}

static bool next_piece(struct piece_reader *base, struct stream_piece *piece)
{
    struct merged_reader *reader = (struct merged_reader *)base;
    const struct merged_part *part = reader->stream.part;
    if (!part || reader->next >= part->trace->streams.items[reader->stream.number].pieces)
        return false;
    struct trace_source *source = part->trace->source;
    if (!reader->inner)
        reader->inner = source->operations->open_stream(source, reader->stream.number);
    if (reader->has_moved)
        find_run_start(reader);
    reader->has_moved = false;
    struct piece_facts facts = piece_facts_of(part->trace, reader->stream.number, reader->next);
    struct stream_piece stored;
    reader->inner->seek(reader->inner, reader->next++);
    combined_read_piece(part->trace, reader->inner, &stored);
    bool is_sound = translate_piece(&part->translation, &stored, &reader->run_start, &reader->output);
    *piece = piece_finish(&reader->output, facts.first_record);
    piece->records = facts.records;
    piece->offset = stored.offset;
    if (!is_sound || piece->size > COLUMNS_MAX_BYTES) {
        source_note_damage(source, stored.offset);
        piece->columns = NULL;
    }
    if (!combined_of(part->trace) || !combined_of(part->trace)->seeks_slowly)
        close_inner(reader);
    return true;
}

static void seek_piece(struct piece_reader *base, uint64_t number)
{
    struct merged_reader *reader = (struct merged_reader *)base;
    reader->has_moved |= number != reader->next;
    reader->next = number;
}

static void close_stream(struct piece_reader *base)
{
    struct merged_reader *reader = (struct merged_reader *)base;
    close_inner(reader);
    piece_builder_deinit(&reader->output);
    free(reader);
}

static struct piece_reader *open_stream(struct trace_source *source, uint32_t stream)
{
    struct merged_reader *reader = allocate_zeroed(1, sizeof *reader);
    *reader = (struct merged_reader){{next_piece, close_stream, seek_piece},
                                     .stream = ((struct merged_source *)source)->streams.items[stream]};
    return &reader->reader;
}

static struct piece_facts describe_piece(struct trace_source *source, uint32_t stream, uint64_t number)
{
    const struct merged_source *merged = (struct merged_source *)source;
    struct merged_stream found = merged->streams.items[stream];
    struct piece_facts facts = piece_facts_of(found.part->trace, found.number, number);
    const size_t *start = &merged->outline_starts.items[found.first_outline + number];
    facts.outline =
        cursor_over(start[1] > start[0] ? merged->outlines.items + start[0] : NULL, start[1] - start[0]);
    return facts;
}

static ssize_t read_stack(struct trace_source *source, size_t index, struct shadow_stack *shadow)
{
    const struct merged_source *merged = (struct merged_source *)source;
    struct part_stack stack = merged->combined.stacks.items[index];
    const struct merged_part *part = &merged->parts.items[stack.part];
    *shadow = (struct shadow_stack){0};
    ssize_t size = part->trace->source->operations->read_stack(part->trace->source, stack.index, shadow);
    translate_stack(&part->translation, shadow);
    return size;
}

static void destroy(struct trace_source *source)
{
    struct merged_source *merged = (struct merged_source *)source;
    for (size_t i = 0; i < merged->parts.count; i++)
        merged_part_deinit(&merged->parts.items[i]);
    free(merged->parts.items);
    free(merged->streams.items);
    free(merged->outlines.items);
    free(merged->outline_starts.items);
    free(merged->combined.stacks.items);
    free(merged);
}

static void add_stream(struct merged_source *merged, const struct merged_part *part, uint32_t stream)
{
    ARRAY_PUSH(merged->streams, (struct merged_stream){part, stream, merged->outline_starts.count - 1});
    AUTO_FREE struct outline_builder *builder = allocate_zeroed(1, sizeof *builder);
    uint64_t run_start = 0;
    for (uint64_t number = 0; number < part->trace->streams.items[stream].pieces; number++) {
        struct cursor outline = translate_outline(
            &part->translation, piece_facts_of(part->trace, stream, number).outline, &run_start, builder);
        ARRAY_APPEND(merged->outlines, outline.at, cursor_left(&outline));
        ARRAY_PUSH(merged->outline_starts, merged->outlines.count);
    }
}

static int add_streams(struct trace *trace, struct merged_source *merged, size_t index, struct error *error)
{
    const struct merged_part *part = &merged->parts.items[index];
    const struct trace *other = part->trace;
    AUTO_FREE uint32_t *numbers = allocate_zeroed(other->streams.count + 1, sizeof *numbers);
    for (uint32_t stream = 0; stream < other->streams.count; stream++) {
        numbers[stream] = (uint32_t)merged->streams.count;
        if (!other->streams.items[stream].pieces)
            continue;
        add_stream(merged, part, stream);
        ARRAY_PUSH(trace->streams, other->streams.items[stream]);
        trace->lost += other->streams.items[stream].lost;
    }
    numbers[other->streams.count] = (uint32_t)merged->streams.count;
    trace->records += other->records;
    for (size_t i = 0; i < other->stack_count; i++)
        ARRAY_PUSH(merged->combined.stacks, (struct part_stack){index, i});
    trace->stack_count += other->stack_count;
    return merge_add_recordings(trace, part, numbers, error);
}

static int add_parts(struct trace *trace, struct merged_source *merged, struct error *error)
{
    uint64_t tick;
    int result = line_up(merged->parts.items, merged->parts.count, &tick, error);
    struct merged_catalog catalog = {0};
    for (struct merged_part *part = merged->parts.items;
         part < merged->parts.items + merged->parts.count && result == 0; part++)
        if (merged_catalog_add(&catalog, part->trace, &part->translation) < 0)
            result = FAIL(error, ERANGE,
                          "these recordings have more functions or events between them than one trace can "
                          "have; read fewer at once");
    if (result == 0)
        result = merge_describe(trace, merged->parts.items, merged->parts.count, tick, error);
    /* The first streams of any trace are taken to be those of its CPUs, so they stay empty. */
    for (size_t cpu = 0; cpu < trace->info.cpus; cpu++) {
        ARRAY_PUSH(merged->streams, (struct merged_stream){0});
        ARRAY_PUSH(trace->streams, (struct trace_stream){0});
    }
    for (size_t i = 0; i < merged->parts.count && result == 0; i++)
        result = add_streams(trace, merged, i, error);
    for (size_t i = 0; i < catalog.entries.entries.count; i++)
        ARRAY_PUSH(trace->catalog, catalog.entries.entries.items[i]);
    if (result == 0)
        catalog_install(trace);
    merged_catalog_deinit(&catalog);
    return result;
}

int trace_open_merged(struct trace *trace, struct trace **parts, size_t count, struct error *error)
{
    struct merged_source *merged = allocate_zeroed(1, sizeof *merged);
    combined_init(trace, &merged->combined,
                  (struct source_operations){open_stream, read_stack, destroy, describe_piece}, parts, count);
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(merged->parts, (struct merged_part){.trace = parts[i]});
    ARRAY_PUSH(merged->outline_starts, 0);
    int result = add_parts(trace, merged, error);
    if (result < 0)
        trace_close(trace);
    else
        trace_finish(trace);
    return result;
}
