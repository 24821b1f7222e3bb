#include "read/trace.h"

#include "base/text.h"
#include "event/hist/saved.h"
#include "format/first_architecture.h"
#include "read/census.h"
#include "read/index/index.h"
#include "read/span_names.h"

#include <errno.h>
#include <string.h>

/* An interval takes some tens of milliseconds to replay. */
#define INTERVAL_RECORDS (1U << 21)

void trace_init(struct trace *trace, const char *name, struct trace_source *source)
{
    *trace =
        (struct trace){.name = string_copy(name), .source = source, .interval_records = INTERVAL_RECORDS};
}

void trace_close(struct trace *trace)
{
    if (trace->index)
        index_destroy(trace->index);
    trace->source->operations->destroy(trace->source);
    for (size_t i = 0; i < trace->parts.count; i++) {
        trace_close(trace->parts.items[i]);
        free(trace->parts.items[i]);
    }
    free(trace->parts.items);
    for (size_t i = 0; i < trace->recordings.count; i++)
        free(trace->recordings.items[i].command);
    free(trace->recordings.items);
    free(trace->catalog.items);
    free(trace->withheld_counts.items);
    free(trace->extents.items);
    free(trace->shown_from.items);
    free(trace->counts.items);
    for (size_t i = 0; i < trace->hists.count; i++)
        free(trace->hists.items[i].bytes);
    free(trace->hists.items);
    for (size_t i = 0; i < trace->remarks.count; i++)
        free(trace->remarks.items[i]);
    free(trace->remarks.items);
    symbols_deinit(&trace->symbols);
    timeline_deinit(&trace->timeline);
    free(trace->streams.items);
    free(trace->name);
    free(trace->kernel_release);
    free(trace->command);
}

void trace_count_piece(struct trace *trace, const struct chunk_header *header)
{
    struct trace_stream *stream = ARRAY_AT(trace->streams, header->stream);
    trace->streams.count = max_u64(trace->streams.count, header->stream + 1U);
    uint64_t lost = excess_over(header->first_record, stream->accounted);
    stream->pieces++;
    stream->lost += lost;
    stream->accounted = header->first_record + header->records;
    trace->records += header->records;
    trace->lost += lost;
}

static bool read_info(struct trace *trace, struct cursor payload)
{
    struct file_info info;
    cursor_read(&payload, sizeof info, &info);
    const char *release = (const char *)payload.at;
    cursor_take(&payload, strnlen(release, cursor_left(&payload)) + 1);
    const char *command = (const char *)payload.at;
    cursor_take(&payload, strnlen(command, cursor_left(&payload)) + 1);
    if (payload.failed || trace->command || info.clock >= TRACE_CLOCK_COUNT || !info.cpus ||
        info.cpus > BUFFER_MAX_CPUS)
        return false;
    trace->info = info;
    trace->kernel_release = text_escape(release);
    trace->command = text_escape(command);
    return true;
}

static bool read_host(struct file_host *host, struct cursor payload)
{
    if (!cursor_read(&payload, offsetof(struct file_host, architecture), host))
        return false;
    if (!cursor_read(&payload, sizeof host->architecture, host->architecture))
        stpcpy(host->architecture, FIRST_ARCHITECTURE);
    host->name[sizeof host->name - 1] = host->architecture[sizeof host->architecture - 1] = '\0';
    return true;
}

static bool read_identity(struct trace *trace, struct cursor payload)
{
    if (!cursor_read(&payload, sizeof trace->identity, &trace->identity))
        return false;
    for (struct file_extent extent; cursor_read(&payload, sizeof extent, &extent);) {
        if (extent.stream >= BUFFER_MAX_STREAMS)
            return false;
        *ARRAY_AT(trace->extents, extent.stream) = extent;
        trace->extents.count = max_u64(trace->extents.count, extent.stream + 1U);
    }
    return true;
}

static bool read_recording(struct trace *trace, struct cursor payload)
{
    struct trace_recording recording;
    if (!cursor_read(&payload, sizeof recording.head, &recording.head) ||
        !memchr(payload.at, '\0', cursor_left(&payload)))
        return false;
    recording.head.host[sizeof recording.head.host - 1] = '\0';
    recording.head.architecture[sizeof recording.head.architecture - 1] = '\0';
    recording.command = text_escape((const char *)payload.at);
    ARRAY_PUSH(trace->recordings, recording);
    return true;
}

/* Returns whether the chunk makes sense. */
static bool read_description(struct trace *trace, enum chunk_type type, const void *bytes, size_t size)
{
    struct cursor payload = cursor_over(bytes, size);
    switch (type) {
    case CHUNK_INFO:
        return read_info(trace, payload);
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
        return read_host(&trace->host, payload);
    case CHUNK_MAX_LATENCY:
        cursor_read(&payload, sizeof trace->max_latency, &trace->max_latency);
        trace->max_latency.name[THREAD_NAME_BYTES - 1] = '\0';
        return !payload.failed;
    case CHUNK_CLOCK_COST:
        trace->clock_cost = cursor_u32(&payload);
        trace->expects_untimed = true;
        return !payload.failed;
    case CHUNK_CALIBRATION:
        return cursor_read(&payload,
                           size > sizeof trace->calibration.costs ? sizeof trace->calibration
                                                                  : sizeof trace->calibration.costs,
                           &trace->calibration);
    case CHUNK_COUNTS:
        for (struct file_count count; cursor_read(&payload, sizeof count, &count);)
            ARRAY_PUSH(trace->counts, count);
        return true;
    case CHUNK_IDENTITY:
        return read_identity(trace, payload);
    case CHUNK_RECORDING:
        return read_recording(trace, payload);
    case CHUNK_REMARK:
        if (!memchr(bytes, '\0', size))
            return false;
        ARRAY_PUSH(trace->remarks, text_escape(bytes));
        return true;
    default:
        trace->has_end = cursor_read(&payload, sizeof trace->end, &trace->end);
        return trace->has_end;
    }
}

int trace_describe(struct trace *trace, enum chunk_type type, void *bytes, size_t size)
{
    if (type == CHUNK_CATALOG) {
        ARRAY_PUSH(trace->catalog, cursor_over(bytes, size));
        return symbols_add(&trace->symbols, bytes, size);
    }
    if (type == CHUNK_HIST && size >= sizeof(struct saved_hist)) {
        ARRAY_PUSH(trace->hists, (struct trace_hist){bytes, size});
        return 0;
    }
    bool makes_sense = type != CHUNK_HIST && read_description(trace, type, bytes, size);
    free(bytes);
    return makes_sense ? 0 : -EBADMSG;
}

void trace_add_hists(struct trace *trace, const struct trace *other, uint32_t image_offset)
{
    for (size_t i = 0; i < other->hists.count; i++) {
        struct trace_hist hist = other->hists.items[i];
        struct saved_hist *copy = memcpy(allocate_zeroed(hist.size, 1), hist.bytes, hist.size);
        copy->image_offset += image_offset;
        ARRAY_PUSH(trace->hists, (struct trace_hist){copy, hist.size});
    }
}

/* A file that has lost its first chunk is read as the most usual kind of trace. */
static void assume_info(struct trace *trace)
{
    trace->info = (struct file_info){
        .tracer = tracer_for_calls(CALLS_AS_GRAPH)->traits.number,
        .low_options = DEFAULT_OPTIONS,
        .cpus = 1,
    };
    trace->kernel_release = string_copy("?");
    trace->command = string_copy("?");
}

/* Counts have no times, so they are true of no part of a recording. */
static void withhold_counts(struct trace *trace)
{
    for (size_t i = 0; i < trace->counts.count; i++)
        ARRAY_PUSH(trace->withheld_counts, trace->counts.items[i]);
    trace->counts.count = 0;
}

void trace_finish(struct trace *trace)
{
    if (!trace->command)
        assume_info(trace);
    if (trace->identity.counted_records && trace->identity.counted_records != trace->records)
        withhold_counts(trace);
    trace->lost += trace->end.dropped;
    symbols_finish(&trace->symbols);
    symbols_name_spans(&trace->symbols);
    timeline_finish(&trace->timeline);
    if (trace->shown_from.count)
        trace->records = census_of(trace, ALL_CPUS).records;
}

size_t trace_stack(struct trace *trace, size_t index, struct shadow_stack *shadow)
{
    ssize_t size = trace->source->operations->read_stack(trace->source, index, shadow);
    if (size < (ssize_t)sizeof shadow->head)
        return 0;
    shadow->head.name[THREAD_NAME_BYTES - 1] = '\0';
    return ((size_t)size - sizeof shadow->head) / sizeof *shadow->frames;
}

struct file_extent trace_extent(const struct trace *trace, uint32_t stream)
{
    struct file_extent extent =
        stream < trace->extents.count ? trace->extents.items[stream] : (struct file_extent){0};
    extent.stream = stream;
    if (!(extent.flags & EXTENT_IS_SPARSE))
        extent.end =
            extent.first + (stream < trace->streams.count ? trace->streams.items[stream].accounted : 0);
    return extent;
}

/* The last recording whose member at `offset` is at most `number`; failing that, the first. */
static const struct file_recording *find_recording(const struct trace *trace, size_t offset, uint32_t number)
{
    const struct trace_recording *recordings = trace->recordings.items;
    size_t at = 0;
    for (size_t end = trace->recordings.count; end - at > 1;) {
        size_t middle = at + (end - at) / 2;
        if (*(const uint32_t *)((const char *)&recordings[middle].head + offset) <= number)
            at = middle;
        else
            end = middle;
    }
    return trace->recordings.count ? &recordings[at].head : NULL;
}

const struct file_recording *trace_recording_of(const struct trace *trace, uint32_t image)
{
    return find_recording(trace, offsetof(struct file_recording, first_image), image);
}

bool trace_mixes_switches(const struct trace *trace)
{
    for (size_t i = 0; i < trace->recordings.count; i++)
        if (trace->recordings.items[i].head.lacks_switches)
            return symbols_builtin_id(&trace->symbols, BUILTIN_SWITCH);
    return false;
}

struct stream_costs trace_costs(const struct trace *trace, uint32_t stream)
{
    const struct file_calibration *calibration = &trace->calibration;
    const struct file_recording *recording =
        calibration_is_empty(calibration)
            ? NULL
            : find_recording(trace, offsetof(struct file_recording, first_stream), stream);
    enum ring_kind rings = ring_kind_of(stream, recording ? recording->first_pool_stream : trace->info.cpus);
    return (struct stream_costs){recording ? recording->costs[rings] : calibration->costs[rings],
                                 calibration->value_costs[rings]};
}
