#include "read/index/index.h"

#include "base/parallel.h"
#include "format/contents.h"
#include "read/index/store.h"

#include <string.h>

/* A thread takes this many pieces at a time. */
#define BATCH_PIECES 64
/* So many outlines are quicker to make than to keep. An unfinished file lacks up to half as many. */
#define FEW_PIECES (2 * CONTENTS_MOST_CHUNKS)

struct piece_name {
    uint32_t stream;
    uint64_t number;
};

struct stream_outlines {
    ARRAY(struct cursor) made; /* by piece; none for those that the source has itself */
};

struct trace_index {
    ARRAY(struct stream_outlines) streams;
    /* The outlines that the source lacks, by stream and piece, each after its size. */
    struct stored outlines;
};

struct scan {
    struct trace *trace;
    progress_callback *progress;
    ARRAY(struct piece_name) missing;
    struct stored *batches;
    size_t batch_count;
    size_t next_batch;
};

bool index_is_off(void)
{
    const char *value = getenv(INDEX_VARIABLE);
    return value && strcmp(value, "off") == 0;
}

bool index_is_possible(const struct trace *trace)
{
    return trace->source->operations->describe_piece && trace->records / 2 >= trace->interval_records;
}

static void scan_batch(const struct scan *scan, size_t batch, struct outline_builder *builder)
{
    struct trace_source *source = scan->trace->source;
    struct piece_reader *reader = NULL;
    for (size_t i = batch * BATCH_PIECES; i < min_u64((batch + 1) * BATCH_PIECES, scan->missing.count); i++) {
        const struct piece_name *name = &scan->missing.items[i];
        if (reader && name[-1].stream != name->stream)
            reader->destroy(reader);
        if (!reader || name[-1].stream != name->stream)
            reader = source->operations->open_stream(source, name->stream);
        reader->seek(reader, name->number);
        struct stream_piece piece = {0};
        reader->next(reader, &piece);
        struct cursor outline = outline_of_columns(builder, piece.columns, piece.columns ? piece.size : 0);
        if (outline.failed)
            source_note_damage(source, piece.offset);
        size_t size = outline.failed ? 0 : cursor_left(&outline);
        stored_put(&scan->batches[batch], size);
        ARRAY_APPEND(scan->batches[batch].bytes, outline.at, size);
    }
    if (reader)
        reader->destroy(reader);
}

static void scan_batches(void *context, unsigned worker)
{
    struct scan *scan = context;
    AUTO_FREE struct outline_builder *builder = allocate_zeroed(1, sizeof *builder);
    for (size_t batch; (batch = FETCH_ADD(scan->next_batch, 1)) < scan->batch_count;) {
        if (!worker && scan->progress)
            scan->progress(batch, scan->batch_count);
        if (scan->trace->before_each_piece)
            scan->trace->before_each_piece();
        scan_batch(scan, batch, builder);
    }
}

static struct stored make_outlines(struct scan *scan)
{
    scan->batch_count = (scan->missing.count + BATCH_PIECES - 1) / BATCH_PIECES;
    scan->batches = allocate_zeroed(scan->batch_count, sizeof *scan->batches);
    parallel_run((unsigned)min_u64(parallel_cpus(), scan->batch_count), scan_batches, scan);
    struct stored all = {0};
    for (size_t i = 0; i < scan->batch_count; i++) {
        ARRAY_APPEND(all.bytes, scan->batches[i].bytes.items, scan->batches[i].bytes.count);
        free(scan->batches[i].bytes.items);
    }
    free(scan->batches);
    return all;
}

/* Takes over `outlines`. Returns NULL if they are not one for each missing piece. */
static struct trace_index *index_create(const struct scan *scan, struct stored outlines)
{
    struct trace_index *index = allocate_zeroed(1, sizeof *index);
    index->outlines = outlines;
    ARRAY_RESERVE(index->streams, scan->trace->streams.count);
    struct cursor rest = stored_cursor(&outlines);
    for (size_t i = 0; i < scan->missing.count && !rest.failed; i++) {
        struct piece_name name = scan->missing.items[i];
        uint64_t size = stored_take(&rest);
        const void *bytes = cursor_take(&rest, size);
        *ARRAY_AT(index->streams.items[name.stream].made, name.number) = cursor_over(bytes, bytes ? size : 0);
    }
    if (!rest.failed && !cursor_left(&rest))
        return index;
    index_destroy(index);
    return NULL;
}

static bool complete(struct trace *trace, bool may_take_long, progress_callback *progress)
{
    static const char kind[] = "outlines";
    if (trace->index)
        return true;
    struct scan scan = {.trace = trace, .progress = progress};
    for (uint32_t stream = 0; stream < trace->streams.count; stream++) {
        for (uint64_t number = 0; number < trace->streams.items[stream].pieces; number++) {
            struct piece_facts facts =
                trace->source->operations->describe_piece(trace->source, stream, number);
            if (!cursor_left(&facts.outline))
                ARRAY_PUSH(scan.missing, (struct piece_name){stream, number});
        }
    }
    bool are_many = scan.missing.count > FEW_PIECES;
    struct stored outlines;
    if (are_many && store_read(trace, kind, sizeof kind, &outlines))
        trace->index = index_create(&scan, outlines);
    if (!trace->index && (may_take_long || !are_many)) {
        outlines = make_outlines(&scan);
        if (are_many)
            store_write(trace, kind, sizeof kind, &outlines);
        trace->index = index_create(&scan, outlines);
    }
    free(scan.missing.items);
    return trace->index;
}

void index_build(struct trace *trace, progress_callback *progress)
{
    complete(trace, true, progress);
}

bool index_load(struct trace *trace)
{
    return complete(trace, false, NULL);
}

void index_destroy(struct trace_index *index)
{
    for (size_t i = 0; i < index->streams.capacity; i++)
        free(index->streams.items[i].made.items);
    free(index->streams.items);
    free(index->outlines.bytes.items);
    free(index);
}

struct piece_facts index_piece(const struct trace *trace, uint32_t stream, uint64_t number)
{
    struct piece_facts facts = trace->source->operations->describe_piece(trace->source, stream, number);
    if (!cursor_left(&facts.outline))
        facts.outline = trace->index->streams.items[stream].made.items[number];
    return facts;
}
