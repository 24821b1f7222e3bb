#include "read/trail_file.h"

#include "format/chunk_reader.h"

#include <errno.h>
#include <unistd.h>

/*
 * A stream's next chunk is found by walking over the headers of other streams' chunks, which keeps the index
 * small. A chunk that lies more than this many chunks after the last one gets an entry of its own.
 */
#define LONGEST_WALK 32
/*
 * A chunk can unpack to thousands of times its size. A live trail's catalog cannot outgrow CATALOG_MAX_BYTES,
 * and each entry is saved once. The other chunks that are read at once are small, and hardly compress.
 */
#define OTHER_GROWTH_MAX_BYTES (16 * MB)

/* Chunks of one stream that lie close enough together to be found by walking from the first. */
struct chunk_series {
    uint64_t offset;
    uint64_t count;
};

struct stream_index {
    ARRAY(struct chunk_series) series;
    uint64_t last_position; /* of its last chunk, among all of the file's chunks */
};

struct trail_file {
    struct trace_source source;
    struct chunk_reader reader;
    ARRAY(struct stream_index) streams;
    ARRAY(uint64_t) stacks; /* the offsets of their chunks */
    uint64_t chunks;
};

struct file_stream_reader {
    struct piece_reader reader;
    struct trail_file *file;
    uint32_t stream;
    size_t next_series;
    uint64_t left_in_series;
    uint64_t offset; /* where the walk goes on */
    ARRAY(uint8_t) columns;
};

/* The chunks that describe the trace. Their sizes are added up before any of them is unpacked. */
struct descriptions {
    ARRAY(uint64_t) offsets;
    uint64_t catalog_bytes;
    uint64_t other_growth; /* how much more room the others take unpacked than in the file */
};

/* As chunk_find(), but it also notes any damage that it passes over. */
static bool find_chunk(struct trail_file *file, uint64_t *offset, struct chunk_header *header)
{
    uint64_t expected = *offset;
    bool is_found = chunk_find(&file->reader, offset, header);
    if (*offset != expected)
        source_note_damage(&file->source, expected);
    return is_found;
}

static int unpack_chunk(struct trail_file *file, uint64_t offset, const struct chunk_header *header,
                        void *out)
{
    int result = chunk_unpack(&file->reader, offset, header, out);
    if (result < 0)
        source_note_damage(&file->source, offset);
    return result;
}

static bool holds_records(const struct chunk_header *header)
{
    return header->type == CHUNK_RECORDS && header->stream < BUFFER_MAX_STREAMS &&
           header->raw_bytes <= COLUMNS_MAX_BYTES;
}

static bool next_piece(struct piece_reader *base, struct stream_piece *piece)
{
    struct file_stream_reader *reader = (struct file_stream_reader *)base;
    const struct stream_index *index = &reader->file->streams.items[reader->stream];
    if (!reader->left_in_series) {
        if (reader->next_series == index->series.count)
            return false;
        reader->offset = index->series.items[reader->next_series].offset;
        reader->left_in_series = index->series.items[reader->next_series++].count;
    }
    struct chunk_header header;
    uint64_t offset;
    do {
        if (!find_chunk(reader->file, &reader->offset, &header))
            return false;
        offset = reader->offset;
        reader->offset += sizeof header + header.stored_bytes;
    } while (!holds_records(&header) || header.stream != reader->stream);
    reader->left_in_series--;

    ARRAY_RESERVE(reader->columns, header.raw_bytes + 1U);
    bool is_sound = unpack_chunk(reader->file, offset, &header, reader->columns.items) == 0;
    *piece = (struct stream_piece){
        .first_record = header.first_record,
        .records = header.records,
        .size = header.raw_bytes,
        .columns = is_sound ? reader->columns.items : NULL,
        .offset = offset,
    };
    return true;
}

static void close_stream(struct piece_reader *reader)
{
    free(((struct file_stream_reader *)reader)->columns.items);
    free(reader);
}

static struct piece_reader *open_stream(struct trace_source *source, uint32_t stream)
{
    struct file_stream_reader *reader = allocate_zeroed(1, sizeof *reader);
    *reader = (struct file_stream_reader){
        .reader = {next_piece, close_stream}, .file = (struct trail_file *)source, .stream = stream};
    return &reader->reader;
}

static ssize_t read_stack(struct trace_source *source, size_t index, struct shadow_stack *shadow)
{
    struct trail_file *file = (struct trail_file *)source;
    uint64_t offset = file->stacks.items[index];
    struct chunk_header header;
    if (!find_chunk(file, &offset, &header) || header.raw_bytes > sizeof *shadow)
        return -EBADMSG;
    int result = unpack_chunk(file, offset, &header, shadow);
    return result < 0 ? result : (ssize_t)header.raw_bytes;
}

static void destroy(struct trace_source *source)
{
    struct trail_file *file = (struct trail_file *)source;
    close(file->reader.fd);
    chunk_reader_deinit(&file->reader);
    for (size_t i = 0; i < file->streams.capacity; i++)
        free(file->streams.items[i].series.items);
    free(file->streams.items);
    free(file->stacks.items);
    free(file);
}

static void index_records(struct trail_file *file, uint64_t offset, uint32_t stream)
{
    struct stream_index *index = ARRAY_AT(file->streams, stream);
    if (!index->series.count || file->chunks - index->last_position > LONGEST_WALK)
        ARRAY_PUSH(index->series, (struct chunk_series){.offset = offset});
    index->series.items[index->series.count - 1].count++;
    index->last_position = file->chunks;
}

/* A chunk whose type is from a later version is passed over. */
static void index_chunk(struct trail_file *file, uint64_t offset, const struct chunk_header *header,
                        struct trace *trace, struct descriptions *descriptions)
{
    if (holds_records(header)) {
        index_records(file, offset, header->stream);
        trace_count_piece(trace, header);
    } else if (header->type == CHUNK_RECORDS) {
        source_note_damage(&file->source, offset);
    } else if (header->type == CHUNK_STACK) {
        ARRAY_PUSH(file->stacks, offset);
        trace->stack_count++;
    } else if (header->type < CHUNK_TYPES) {
        ARRAY_PUSH(descriptions->offsets, offset);
        if (header->type == CHUNK_CATALOG)
            descriptions->catalog_bytes += header->raw_bytes;
        else
            descriptions->other_growth +=
                excess_over(header->raw_bytes, sizeof *header + header->stored_bytes);
    }
}

static int check_sizes(const struct descriptions *descriptions, const char *name, struct error *error)
{
    bool is_catalog = descriptions->catalog_bytes > CATALOG_MAX_BYTES;
    if (!is_catalog && descriptions->other_growth <= OTHER_GROWTH_MAX_BYTES)
        return 0;
    return FAIL(error, EFBIG,
                "cannot read %s: its %s to more than %zu MB, which is the limit; no recording does that",
                name, is_catalog ? "names and formats unpack" : "remarks, clock points and headers unpack",
                (is_catalog ? CATALOG_MAX_BYTES : OTHER_GROWTH_MAX_BYTES) / MB);
}

static void read_description(struct trail_file *file, uint64_t offset, struct trace *trace)
{
    struct chunk_header header;
    if (!find_chunk(file, &offset, &header))
        return;
    void *bytes = allocate_zeroed(header.raw_bytes, 1);
    if (unpack_chunk(file, offset, &header, bytes) < 0)
        free(bytes);
    else if (trace_describe(trace, header.type, bytes, header.raw_bytes) < 0)
        source_note_damage(&file->source, offset);
}

static int read_chunks(struct trail_file *file, struct trace *trace, struct error *error)
{
    struct descriptions descriptions = {0};
    struct chunk_header header;
    for (uint64_t offset = sizeof(struct file_header); find_chunk(file, &offset, &header);
         offset += sizeof header + header.stored_bytes, file->chunks++)
        index_chunk(file, offset, &header, trace, &descriptions);
    int result = check_sizes(&descriptions, trace->name, error);
    for (size_t i = 0; i < descriptions.offsets.count && result == 0; i++)
        read_description(file, descriptions.offsets.items[i], trace);
    free(descriptions.offsets.items);
    return result;
}

int trace_open_fd(struct trace *trace, int fd, const char *name, struct error *error)
{
    static const struct source_operations operations = {open_stream, read_stack, destroy};
    struct chunk_reader reader;
    int result = chunk_reader_init(&reader, fd, name, error);
    if (result < 0) {
        close(fd);
        return result;
    }
    struct trail_file *file = allocate_zeroed(1, sizeof *file);
    *file = (struct trail_file){.source = source_make(&operations, reader.size), .reader = reader};
    trace_init(trace, name, &file->source);
    result = read_chunks(file, trace, error);
    if (result < 0)
        trace_close(trace);
    else
        trace_finish(trace);
    return result;
}
