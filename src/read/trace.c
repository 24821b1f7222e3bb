#include "read/trace.h"

#include "base/io.h"
#include "base/text.h"
#include "read/census.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* In chunks. Walking keeps the index from growing with the trace, and this keeps the walks cheap. */
#define LONGEST_WALK 32
/*
 * A chunk can unpack to thousands of times its size. A live trail's catalog cannot outgrow CATALOG_MAX_BYTES,
 * and each entry is saved once. The other chunks that are read at once are small, and hardly compress.
 */
#define OTHER_GROWTH_MAX_BYTES (16 * MB)

/* What the headers promise, added up before anything is unpacked. */
struct demand {
    uint64_t catalog_bytes;
    uint64_t other_growth;   /* beyond the room that they take in the file */
    ARRAY(uint64_t) offsets; /* of both kinds */
};

static bool read_info(struct trace *trace, struct cursor payload)
{
    struct file_info info;
    cursor_read(&payload, sizeof info, &info);
    const char *release = (const char *)payload.at;
    cursor_take(&payload, strnlen(release, cursor_left(&payload)) + 1);
    const char *command = (const char *)payload.at;
    cursor_take(&payload, strnlen(command, cursor_left(&payload)) + 1);
    if (payload.failed || trace->command || info.tracer >= TRACER_COUNT || info.clock >= TRACE_CLOCK_COUNT ||
        !info.cpus || info.cpus > BUFFER_MAX_CPUS)
        return false;
    trace->info = info;
    trace->kernel_release = text_escape(release);
    trace->command = text_escape(command);
    return true;
}

static bool index_records(struct trace *trace, uint64_t offset, const struct chunk_header *header)
{
    if (!chunk_holds_records(header))
        return false;
    struct trace_stream *stream = ARRAY_AT(trace->streams, header->stream);
    trace->streams.count = max_u64(trace->streams.count, header->stream + 1U);
    if (!stream->series.count || trace->chunks - stream->last_position > LONGEST_WALK)
        ARRAY_PUSH(stream->series, (struct chunk_series){.offset = offset});
    stream->series.items[stream->series.count - 1].count++;
    stream->last_position = trace->chunks;
    stream->chunks++;
    trace->records += header->records;
    stream->lost += excess_over(header->first_record, stream->accounted);
    trace->lost += excess_over(header->first_record, stream->accounted);
    stream->accounted = header->first_record + header->records;
    return true;
}

/* False if the chunk is sound but makes no sense. A type from a later version is passed over. */
static bool index_chunk(struct trace *trace, uint64_t offset, const struct chunk_header *header,
                        struct demand *demand)
{
    if (header->type == CHUNK_RECORDS)
        return index_records(trace, offset, header);
    if (header->type == CHUNK_STACK)
        ARRAY_PUSH(trace->stacks, offset);
    if (header->type == CHUNK_STACK || header->type >= CHUNK_TYPES)
        return true;
    ARRAY_PUSH(demand->offsets, offset);
    if (header->type == CHUNK_CATALOG)
        demand->catalog_bytes += header->raw_bytes;
    else
        demand->other_growth += excess_over(header->raw_bytes, sizeof *header + header->stored_bytes);
    return true;
}

/* False if the chunk is sound but makes no sense. */
static bool take_chunk(struct trace *trace, uint64_t offset, const struct chunk_header *header)
{
    AUTO_FREE void *bytes = allocate_zeroed(header->raw_bytes, 1);
    if (!chunk_unpack(&trace->file, offset, header, bytes))
        return true;
    struct cursor payload = cursor_over(bytes, header->raw_bytes);
    switch (header->type) {
    case CHUNK_INFO:
        return read_info(trace, payload);
    case CHUNK_CATALOG: {
        void *entries = bytes;
        bytes = NULL;
        return symbols_add(&trace->symbols, entries, header->raw_bytes);
    }
    case CHUNK_CLOCK:
        for (struct clock_point point; cursor_read(&payload, sizeof point, &point);)
            timeline_add(&trace->timeline, point);
        return true;
    case CHUNK_EPOCH:
        for (struct file_epoch epoch; cursor_read(&payload, sizeof epoch, &epoch);)
            timeline_add_epoch(&trace->timeline, epoch);
        return true;
    case CHUNK_START:
        for (uint64_t time;
             trace->shown_from.count <= BUFFER_MAX_CPUS && cursor_read(&payload, sizeof time, &time);)
            ARRAY_PUSH(trace->shown_from, time);
        return true;
    case CHUNK_HOST:
        cursor_read(&payload, sizeof trace->host, &trace->host);
        trace->host.name[sizeof trace->host.name - 1] = '\0';
        return !payload.failed;
    case CHUNK_MAX_LATENCY:
        cursor_read(&payload, sizeof trace->max_latency, &trace->max_latency);
        trace->max_latency.name[THREAD_NAME_BYTES - 1] = '\0';
        return !payload.failed;
    case CHUNK_REMARK:
        if (!memchr(bytes, '\0', header->raw_bytes))
            return false;
        ARRAY_PUSH(trace->remarks, text_escape(bytes));
        return true;
    default:
        trace->has_end = cursor_read(&payload, sizeof trace->end, &trace->end);
        return trace->has_end;
    }
}

/* Without its first chunk, a file still reads as what it most likely is. */
static void assume_info(struct trace *trace)
{
    trace->info = (struct file_info){
        .tracer = TRACER_FUNCTION_GRAPH,
        .options = DEFAULT_OPTIONS,
        .cpus = 1,
    };
    trace->kernel_release = string_copy("?");
    trace->command = string_copy("?");
}

static int check_demand(const struct demand *demand, const char *name, struct error *error)
{
    bool is_catalog = demand->catalog_bytes > CATALOG_MAX_BYTES;
    if (!is_catalog && demand->other_growth <= OTHER_GROWTH_MAX_BYTES)
        return 0;
    return FAIL(error, EFBIG,
                "cannot read %s: its %s to more than %zu MB, which is the limit; no recording does that",
                name, is_catalog ? "names and formats unpack" : "remarks, clock points and headers unpack",
                (is_catalog ? CATALOG_MAX_BYTES : OTHER_GROWTH_MAX_BYTES) / MB);
}

static int read_chunks(struct trace *trace, struct error *error)
{
    struct demand demand = {0};
    struct chunk_header header;
    for (uint64_t offset = sizeof(struct file_header); chunk_find(&trace->file, &offset, &header);
         offset += sizeof header + header.stored_bytes, trace->chunks++)
        if (!index_chunk(trace, offset, &header, &demand))
            chunk_note_damage(&trace->file, offset);
    int result = check_demand(&demand, trace->name, error);
    for (size_t i = 0; i < demand.offsets.count && result == 0; i++) {
        uint64_t offset = demand.offsets.items[i];
        if (chunk_find(&trace->file, &offset, &header) && !take_chunk(trace, offset, &header))
            chunk_note_damage(&trace->file, offset);
    }
    free(demand.offsets.items);
    return result;
}

int trace_open_fd(struct trace *trace, int fd, const char *name, struct error *error)
{
    *trace = (struct trace){0};
    int result = chunk_reader_init(&trace->file, fd, name, error);
    if (result < 0) {
        close(fd);
        return result;
    }
    trace->name = string_copy(name);
    result = read_chunks(trace, error);
    if (result < 0) {
        trace_close(trace);
        return result;
    }
    if (!trace->command)
        assume_info(trace);
    trace->lost += trace->end.dropped;
    symbols_finish(&trace->symbols);
    timeline_finish(&trace->timeline);
    if (trace->shown_from.count)
        trace->records = census_of(trace, ALL_CPUS).records;
    return 0;
}

void trace_close(struct trace *trace)
{
    if (!trace->source) {
        close(trace->file.fd);
        chunk_reader_deinit(&trace->file);
    }
    free(trace->shown_from.items);
    for (size_t i = 0; i < trace->remarks.count; i++)
        free(trace->remarks.items[i]);
    free(trace->remarks.items);
    symbols_deinit(&trace->symbols);
    timeline_deinit(&trace->timeline);
    for (size_t i = 0; i < trace->streams.count; i++)
        free(trace->streams.items[i].series.items);
    free(trace->streams.items);
    free(trace->stacks.items);
    free(trace->name);
    free(trace->kernel_release);
    free(trace->command);
}

size_t trace_stack(struct trace *trace, size_t index, struct shadow_stack *shadow)
{
    uint64_t offset = trace->stacks.items[index];
    struct chunk_header header;
    if (!chunk_find(&trace->file, &offset, &header) || header.raw_bytes < sizeof shadow->head ||
        header.raw_bytes > sizeof *shadow || !chunk_unpack(&trace->file, offset, &header, shadow))
        return 0;
    shadow->head.name[THREAD_NAME_BYTES - 1] = '\0';
    return (header.raw_bytes - sizeof shadow->head) / sizeof *shadow->frames;
}
