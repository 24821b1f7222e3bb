#include "read/trail_file.h"

#include "format/contents.h"
#include "read/index/index.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * A chunk can unpack to thousands of times its size. A live trail's catalog cannot outgrow CATALOG_MAX_BYTES,
 * and each entry is saved once. The other chunks that are read at once are small, and hardly compress.
 */
#define OTHER_GROWTH_MAX_BYTES (16 * MB)

struct records_chunk {
    uint64_t offset;
    uint64_t first_record;
    uint32_t records;
    uint32_t outline_bytes; /* 0 if no Contents chunk lists it */
    const uint8_t *outline;
};

struct stream_chunks {
    ARRAY(struct records_chunk) chunks;
};

struct trail_file {
    struct trace_source source;
    struct chunk_reader reader;
    struct contents contents;
    ARRAY(struct stream_chunks) streams;
    ARRAY(uint64_t) stacks; /* the offsets of their chunks */
};

struct file_stream_reader {
    struct piece_reader reader;
    struct trail_file *file;
    struct chunk_reader chunks; /* its own, so that it can be used on any thread */
    uint32_t stream;
    uint64_t next;
    ARRAY(uint8_t) columns;
    ARRAY(uint8_t) expanded;
};

struct chunk_survey {
    struct trail_file *file;
    struct trace *trace;
    /* The chunks that describe the trace. Their sizes are added up before any of them is unpacked. */
    ARRAY(uint64_t) descriptions;
    uint64_t catalog_bytes;
    uint64_t hist_bytes;
    uint64_t other_growth; /* how much more room the others take unpacked than in the file */
};

static int unpack_chunk(struct trail_file *file, uint64_t offset, const struct chunk_header *header,
                        void *out)
{
    int result = chunk_unpack(&file->reader, offset, header, out);
    if (result < 0)
        source_note_damage(&file->source, offset);
    return result;
}

static bool read_header(struct trail_file *file, uint64_t offset, struct chunk_header *header)
{
    bool is_sound = chunk_is_at(&file->reader, offset, header);
    if (!is_sound)
        source_note_damage(&file->source, offset);
    return is_sound;
}

static bool holds_records(const struct chunk_header *header)
{
    return header->type == CHUNK_RECORDS && header->stream < BUFFER_MAX_STREAMS &&
           header->raw_bytes <= COLUMNS_MAX_BYTES;
}

static bool next_piece(struct piece_reader *base, struct stream_piece *piece)
{
    struct file_stream_reader *reader = (struct file_stream_reader *)base;
    const struct stream_chunks *stream = &reader->file->streams.items[reader->stream];
    if (reader->next >= stream->chunks.count)
        return false;
    const struct records_chunk *chunk = &stream->chunks.items[reader->next++];
    *piece = (struct stream_piece){
        .first_record = chunk->first_record, .records = chunk->records, .offset = chunk->offset};
    struct chunk_header header;
    if (!chunk_is_at(&reader->chunks, chunk->offset, &header) || !holds_records(&header) ||
        header.stream != reader->stream || header.first_record != chunk->first_record)
        return true;
    ARRAY_RESERVE(reader->columns, header.raw_bytes + 1U);
    piece->size = header.raw_bytes;
    if (chunk_unpack(&reader->chunks, chunk->offset, &header, reader->columns.items) < 0)
        return true;
    piece->columns = reader->columns.items;
    if (columns_are_packed(piece->columns, piece->size)) {
        ARRAY_RESERVE(reader->expanded, COLUMNS_MAX_BYTES);
        piece->size = (uint32_t)columns_expand(piece->columns, piece->size, reader->expanded.items);
        piece->columns = piece->size ? reader->expanded.items : NULL;
    }
    return true;
}

static void seek_piece(struct piece_reader *reader, uint64_t number)
{
    ((struct file_stream_reader *)reader)->next = number;
}

static void close_stream(struct piece_reader *base)
{
    struct file_stream_reader *reader = (struct file_stream_reader *)base;
    chunk_reader_deinit(&reader->chunks);
    free(reader->columns.items);
    free(reader->expanded.items);
    free(reader);
}

static struct piece_reader *open_stream(struct trace_source *source, uint32_t stream)
{
    struct trail_file *file = (struct trail_file *)source;
    struct file_stream_reader *reader = allocate_zeroed(1, sizeof *reader);
    *reader = (struct file_stream_reader){.reader = {next_piece, close_stream, seek_piece},
                                          .file = file,
                                          .chunks = chunk_reader_twin(&file->reader),
                                          .stream = stream};
    return &reader->reader;
}

static struct piece_facts describe_piece(struct trace_source *source, uint32_t stream, uint64_t number)
{
    const struct records_chunk *chunk =
        &((struct trail_file *)source)->streams.items[stream].chunks.items[number];
    return (struct piece_facts){chunk->first_record, chunk->records,
                                cursor_over(chunk->outline, chunk->outline_bytes)};
}

static ssize_t read_stack(struct trace_source *source, size_t index, struct shadow_stack *shadow)
{
    struct trail_file *file = (struct trail_file *)source;
    uint64_t offset = file->stacks.items[index];
    struct chunk_header header;
    if (!read_header(file, offset, &header) || header.raw_bytes > sizeof *shadow)
        return -EBADMSG;
    int result = unpack_chunk(file, offset, &header, shadow);
    return result < 0 ? result : (ssize_t)header.raw_bytes;
}

static void destroy(struct trace_source *source)
{
    struct trail_file *file = (struct trail_file *)source;
    close(file->reader.fd);
    chunk_reader_deinit(&file->reader);
    contents_deinit(&file->contents);
    for (size_t i = 0; i < file->streams.capacity; i++)
        free(file->streams.items[i].chunks.items);
    free(file->streams.items);
    free(file->stacks.items);
    free(file);
}

/* A chunk whose type is from a later version is passed over. */
static void note_chunk(void *context, uint64_t offset, const struct chunk_header *header,
                       struct cursor outline)
{
    struct chunk_survey *survey = context;
    struct trail_file *file = survey->file;
    if (holds_records(header)) {
        struct stream_chunks *stream = ARRAY_AT(file->streams, header->stream);
        ARRAY_PUSH(stream->chunks, (struct records_chunk){offset, header->first_record, header->records,
                                                          (uint32_t)cursor_left(&outline), outline.at});
        trace_count_piece(survey->trace, header);
    } else if (header->type == CHUNK_RECORDS) {
        source_note_damage(&file->source, offset);
    } else if (header->type == CHUNK_STACK) {
        ARRAY_PUSH(file->stacks, offset);
        survey->trace->stack_count++;
    } else if (header->type < CHUNK_TYPES && header->type != CHUNK_CONTENTS) {
        ARRAY_PUSH(survey->descriptions, offset);
        if (header->type == CHUNK_CATALOG)
            survey->catalog_bytes += header->raw_bytes;
        else if (header->type == CHUNK_HIST)
            survey->hist_bytes += header->raw_bytes;
        else
            survey->other_growth += excess_over(header->raw_bytes, sizeof *header + header->stored_bytes);
    }
}

/* Notes the chunks from `offset` on, and any damage between them. */
static void walk_chunks(struct chunk_survey *survey, uint64_t offset)
{
    for (struct chunk_header header;; offset += sizeof header + header.stored_bytes) {
        uint64_t expected = offset;
        bool is_found = chunk_find(&survey->file->reader, &offset, &header);
        if (offset != expected)
            source_note_damage(&survey->file->source, expected);
        if (!is_found)
            return;
        note_chunk(survey, offset, &header, (struct cursor){0});
    }
}

static int check_sizes(const struct chunk_survey *survey, struct error *error)
{
    if (survey->hist_bytes > CHUNK_MAX_BYTES)
        return FAIL(error, EFBIG,
                    "cannot read %s: its histograms unpack to more than %zu MB; no recording's do",
                    survey->trace->name, CHUNK_MAX_BYTES / MB);
    bool is_catalog = survey->catalog_bytes > CATALOG_MAX_BYTES;
    if (!is_catalog && survey->other_growth <= OTHER_GROWTH_MAX_BYTES)
        return 0;
    return FAIL(error, EFBIG,
                "cannot read %s: its %s to more than %zu MB, which is the limit; no recording does that",
                survey->trace->name,
                is_catalog ? "names and formats unpack" : "remarks, clock points and headers unpack",
                (is_catalog ? CATALOG_MAX_BYTES : OTHER_GROWTH_MAX_BYTES) / MB);
}

static void read_description(struct trail_file *file, uint64_t offset, struct trace *trace)
{
    struct chunk_header header;
    if (!read_header(file, offset, &header))
        return;
    void *bytes = allocate_zeroed(header.raw_bytes, 1);
    if (unpack_chunk(file, offset, &header, bytes) < 0)
        free(bytes);
    else if (trace_describe(trace, header.type, bytes, header.raw_bytes) < 0)
        source_note_damage(&file->source, offset);
}

/* A Contents chunk is taken at its word for records. Any other chunk is judged by its own header. */
static void note_listed_chunk(void *context, uint64_t offset, const struct chunk_header *listed,
                              struct cursor outline)
{
    struct chunk_header header;
    if (listed->type == CHUNK_RECORDS)
        note_chunk(context, offset, listed, outline);
    else if (read_header(((struct chunk_survey *)context)->file, offset, &header))
        note_chunk(context, offset, &header, (struct cursor){0});
}

static int read_chunks(struct trail_file *file, struct trace *trace, struct error *error)
{
    struct chunk_survey survey = {.file = file, .trace = trace};
    if (!index_is_off())
        contents_init(&file->contents, &file->reader);
    contents_visit(&file->contents, note_listed_chunk, &survey);
    walk_chunks(&survey, max_u64(file->contents.end, sizeof(struct file_header)));
    int result = check_sizes(&survey, error);
    for (size_t i = 0; i < survey.descriptions.count && result == 0; i++)
        read_description(file, survey.descriptions.items[i], trace);
    free(survey.descriptions.items);
    return result;
}

/* Any write to a file changes its ctime. A file that has no name will never be opened again. */
static void identify(struct trail_file *file, const struct trace *trace)
{
    struct stat status;
    if (fstat(file->reader.fd, &status) < 0 || !status.st_nlink)
        return;
    const uint64_t facts[] = {status.st_dev,
                              status.st_ino,
                              (uint64_t)status.st_ctim.tv_sec,
                              (uint64_t)status.st_ctim.tv_nsec,
                              (uint64_t)status.st_mtim.tv_sec,
                              (uint64_t)status.st_mtim.tv_nsec,
                              file->reader.size,
                              trace->records,
                              trace->timeline.points.items[0].ticks};
    digest_add(&file->source.identity, facts, sizeof facts);
}

int trace_open_fd(struct trace *trace, int fd, const char *name, struct error *error)
{
    static const struct source_operations operations = {open_stream, read_stack, destroy, describe_piece};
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
    if (result < 0) {
        trace_close(trace);
        return result;
    }
    trace_finish(trace);
    identify(file, trace);
    return 0;
}
