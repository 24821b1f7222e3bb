#include "capture/capture.h"

#include "base/memory.h"
#include "capture/epochs.h"
#include "capture/latency_window.h"
#include "event/hist/save.h"
#include "format/columns.h"
#include "ring/ring_reader.h"
#include "shm/change.h"
#include "shm/collector.h"
#include "tracers/tracer.h"

#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

struct captured_stream {
    struct ring_reader reader;
    uint64_t accounted; /* records read or overwritten so far */
    uint64_t base;      /* records that were cleared or consumed, and that the trace does not count */
};

struct capture {
    const struct live_instance *instance;
    struct trail *trail;
    const struct trace_buffer *buffer;
    struct chunk_sink *sink;
    bool is_snapshot;              /* the threads have moved on since, so their stacks are left out */
    const struct history *history; /* if it is not NULL, the records come from there, up to `until` */
    uint64_t until;
    uint64_t origin;
    bool has_identity;
    struct capture_totals totals;
    struct captured_stream *streams;

    uint64_t epochs_seen;
    size_t catalog_seen;
    ARRAY(size_t) unfinished; /* offsets of catalog entries that were still being written */

    struct ring_piece piece;
    struct column_encoder encoder;
};

/* A sink remembers its own failure, which matters here only for the count of records. */
static void send_chunk(struct capture *capture, enum chunk_type type, const void *payload, size_t size)
{
    capture->sink->put(capture->sink, (struct chunk_header){.type = type}, payload, size);
}

static void send_remark(void *capture, const char *remark)
{
    send_chunk(capture, CHUNK_REMARK, remark, strlen(remark) + 1);
}

struct file_info capture_info(const struct live_instance *instance)
{
    const struct settings *settings = &instance->settings;
    struct file_info info = {
        .tracer = settings->tracer.number,
        .clock = settings->clock,
        .tick_source = (uint16_t)instance->buffer.place.clock.source,
        .cpus = instance->buffer.place.shape.cpus,
        .max_graph_depth = settings->max_graph_depth,
        .buffer_kb = settings->buffer_kb,
        .thresh_ns = settings->thresh_ns,
    };
    bool keeps_latency = tracer_has(settings->tracer, TRAIT_KEEPS_MAX_LATENCY);
    info_set_options(&info, settings->options | (keeps_latency ? OPTION_LATENCY_FORMAT : 0));
    return info;
}

static void send_info(struct capture *capture, const char *command)
{
    struct file_info info = capture_info(capture->instance);
    struct utsname system = {0};
    uname(&system);
    size_t size = sizeof info + strlen(system.release) + 1 + strlen(command) + 1;
    AUTO_FREE char *payload = allocate_zeroed(size, 1);
    stpcpy(stpcpy(mempcpy(payload, &info, sizeof info), system.release) + 1, command);
    send_chunk(capture, CHUNK_INFO, payload, size);
    struct file_host host = {.to_unix_ns = (int64_t)(clock_ns(CLOCK_REALTIME) -
                                                     clock_ns(capture->buffer->place.clock.posix_clock))};
    stpcpy(host.name, system.nodename);
    _Static_assert(sizeof ARCH_NAME <= sizeof host.architecture, "a file has room for the CPU's name");
    stpcpy(host.architecture, ARCH_NAME);
    send_chunk(capture, CHUNK_HOST, &host, sizeof host);
    capture->origin = recording_origin(host.name, capture->buffer->place.created);
    if (settings_allow_untimed(&capture->instance->settings))
        send_chunk(capture, CHUNK_CLOCK_COST, &(uint32_t){clock_read_cost(capture->buffer->place.clock)},
                   sizeof(uint32_t));
    const struct tracer *tracer = tracer_of(&capture->instance->settings);
    if (tracer->remark)
        tracer->remark(capture->instance, send_remark, capture);
}

/*
 * A history numbers its records through all of the instance's trace buffers. Where one of several is read by
 * itself, its records have other numbers, so it counts as another recording. So does a change of tracer.
 */
static void send_identity(struct capture *capture)
{
    const struct live_instance *instance = capture->instance;
    struct {
        struct file_identity head;
        struct file_extent extents[BUFFER_MAX_STREAMS];
    } identity = {.head.recording = capture->origin};
    uint64_t use = (uint64_t)capture->buffer->place.serial << 32 | instance->settings.tracer.number;
    if (!capture->history && (instance->buffers.count > 1 || live_is_changeable(instance->live)))
        identity.head.recording = hash_bytes(capture->origin, &use, sizeof use);
    size_t count = 0;
    for (uint32_t index = 0; index < capture->buffer->streams; index++)
        if (capture->streams[index].base)
            identity.extents[count++] = (struct file_extent){capture->streams[index].base, .stream = index};
    send_chunk(capture, CHUNK_IDENTITY, &identity, sizeof identity.head + count * sizeof *identity.extents);
    capture->has_identity = true;
}

struct capture *capture_create(const struct live_instance *instance, const char *command, bool consumes,
                               struct chunk_sink *sink)
{
    const struct trace_buffer *buffer = &instance->buffer;
    struct capture *capture = allocate_zeroed(1, sizeof *capture);
    capture->instance = instance;
    capture->trail = &instance->live->trail;
    capture->buffer = buffer;
    capture->sink = sink;
    capture->streams = allocate_zeroed(BUFFER_MAX_STREAMS, sizeof *capture->streams);
    for (uint32_t index = 0; index < buffer->streams; index++)
        capture->streams[index].reader =
            (struct ring_reader){.ring = buffer_ring(buffer, index), .consumes = consumes};
    send_info(capture, command);
    send_chunk(capture, CHUNK_CLOCK, &buffer->place.created, sizeof buffer->place.created);
    /* Any other capture knows only at its end where its records come from. */
    if (consumes)
        send_identity(capture);
    return capture;
}

void capture_destroy(struct capture *capture)
{
    free(capture->unfinished.items);
    free(capture->streams);
    free(capture);
}

void capture_epochs(struct capture *capture)
{
    struct steady_clock *clock = &capture->instance->live->clock;
    steady_now(clock);
    for (struct file_epoch epoch; epochs_next(clock, &capture->buffer->place, &capture->epochs_seen, &epoch);)
        send_chunk(capture, CHUNK_EPOCH, &epoch, sizeof epoch);
}

uint64_t capture_clock(struct capture *capture)
{
    struct clock_point now = live_clock_point(capture->instance->live, capture->buffer->place.clock);
    capture_epochs(capture);
    send_chunk(capture, CHUNK_CLOCK, &now, sizeof now);
    return excess_over(now.ns, capture->buffer->place.created.ns);
}

/* Sends the entry at the start of `entries`, or remembers it for later. False if there is none. */
static bool send_catalog_entry(struct capture *capture, struct cursor *entries)
{
    const uint8_t *start = entries->at;
    uint32_t type;
    struct cursor payload;
    if (!catalog_next(entries, &type, &payload))
        return false;
    size_t size = (size_t)(entries->at - start);
    if (type == CATALOG_UNFINISHED) {
        ARRAY_PUSH(capture->unfinished, (size_t)(start - capture->trail->catalog));
        return true;
    }
    /* The sink must not be given bytes that another process can change while it reads them. */
    AUTO_FREE void *copy = allocate_zeroed(size, 1);
    send_chunk(capture, CHUNK_CATALOG, memcpy(copy, start, size), size);
    return true;
}

void capture_catalog(struct capture *capture)
{
    untraced_publish(capture->trail);
    struct cursor all = trail_catalog(capture->trail);
    /* An entry that is still unfinished goes back on the list, at or before its old place. */
    size_t waiting = capture->unfinished.count;
    capture->unfinished.count = 0;
    for (size_t i = 0; i < waiting; i++) {
        struct cursor entry = all;
        cursor_take(&entry, capture->unfinished.items[i]);
        send_catalog_entry(capture, &entry);
    }
    cursor_take(&all, capture->catalog_seen);
    while (send_catalog_entry(capture, &all))
        capture->catalog_seen = (size_t)(all.at - capture->trail->catalog);
}

/* Counts the records that are missing before the piece, and returns the header for its chunk. */
static struct chunk_header account_for(struct capture *capture, uint32_t index,
                                       const struct ring_piece *piece)
{
    struct captured_stream *stream = &capture->streams[index];
    stream->base = min_u64(stream->base, piece->first_record);
    FETCH_ADD(capture->totals.overwritten, excess_over(piece->first_record, stream->accounted));
    stream->accounted = piece->first_record + piece->records;
    return (struct chunk_header){
        .type = CHUNK_RECORDS,
        .stream = (uint16_t)index,
        .first_record = piece->first_record - stream->base,
        .records = piece->records,
    };
}

bool capture_take_piece(struct capture *capture, uint32_t index, uint64_t last, struct ring_piece *piece,
                        struct chunk_header *header)
{
    if (!ring_read(&capture->streams[index].reader, last, piece))
        return false;
    *header = account_for(capture, index, piece);
    return true;
}

uint64_t capture_last_finished(const struct capture *capture, uint32_t index)
{
    return capture->streams[index].reader.finished;
}

void capture_count_piece(struct capture *capture, const struct chunk_header *header,
                         struct record_counts counts, bool is_saved)
{
    FETCH_ADD(*(is_saved ? &capture->totals.records : &capture->totals.unsaved), header->records);
    FETCH_ADD(capture->totals.calls, is_saved ? counts.calls : 0);
    FETCH_ADD(capture->totals.events, is_saved ? counts.events : 0);
}

static void send_piece(void *context, uint32_t index, const struct ring_piece *piece)
{
    struct capture *capture = context;
    /* Names go first, so that a cut file has them for all of its records. */
    capture_catalog(capture);
    struct chunk_header header = account_for(capture, index, piece);
    struct record_counts counts;
    size_t size = columns_encode(&capture->encoder, piece->bytes, piece->size, &counts);
    int result = capture->sink->put(capture->sink, header, capture->encoder.out, size);
    capture_count_piece(capture, &header, counts, result == 0);
}

static bool send_next_piece(struct capture *capture, uint32_t index, uint64_t last)
{
    if (!ring_read(&capture->streams[index].reader, last, &capture->piece))
        return false;
    send_piece(capture, index, &capture->piece);
    return true;
}

void capture_stack(struct capture *capture, const struct shadow_stack *shared, bool even_if_exiting)
{
    struct shadow_stack shadow = *shared;
    size_t frames = min_u64(shadow.head.depth, SHADOW_STACK_FRAMES);
    if (frames && (even_if_exiting || !shadow.head.exiting))
        send_chunk(capture, CHUNK_STACK, &shadow, sizeof shadow.head + frames * sizeof *shadow.frames);
}

static void send_max_latency(struct capture *capture)
{
    struct trigger_context context = live_instance_trigger_context(capture->instance);
    struct max_latency max_latency;
    if (!max_latency_read(&context, &max_latency))
        return;
    send_chunk(capture, CHUNK_MAX_LATENCY, &max_latency, sizeof max_latency);
    if (!latency_window_visit(capture->instance, &max_latency, send_piece, capture))
        send_remark(
            capture,
            "the first records of this delay were overwritten; a larger buffer_size_kb (-b) keeps more");
}

static void send_rings(struct capture *capture)
{
    for (uint32_t index = 0; index < capture->buffer->streams; index++) {
        /* Writers may still be adding sub-buffers, so the last one to read is fixed first. */
        const struct ring *ring = &capture->streams[index].reader.ring;
        uint64_t last = ring_newest(ring);
        for (uint32_t pieces = 0; pieces <= ring->sub_count && send_next_piece(capture, index, last);)
            pieces++;
    }
}

static void send_collector_problems(struct capture *capture)
{
    const struct live_instance *instance = capture->instance;
    const struct event_collector_state *collector = &instance->head->collector;
    AUTO_FREE char *problem = string_format("%.*s", (int)sizeof collector->problem, collector->problem);
    bool has_collector = LOAD(instance->head->collectors[COLLECTOR_OF_EVENTS].pid);
    if (*problem && (has_collector || !live_is_changeable(instance->live)))
        send_remark(capture, problem);
    if (has_collector && !live_is_claimed(instance->live, instance->index, CLAIM_EVENT_COLLECTOR))
        send_remark(capture, COLLECTOR_DIED_REMARK);
}

char *capture_describe_waits(const struct live_instance *instance)
{
    struct recorder_waits waits = instance->live->trail.header->waits;
    if (!waits.count)
        return NULL;
    AUTO_FREE char *when =
        waits.first_began_ns
            ? string_format(", for %.3f s over all threads, between %.3f and %.3f s into the recording",
                            (double)waits.total_ns / NS_PER_S,
                            (double)excess_over(waits.first_began_ns, waits.origin_ns) / NS_PER_S,
                            (double)excess_over(waits.last_ended_ns, waits.origin_ns) / NS_PER_S)
            : string_copy("");
    return string_format("the program waited for the recorder %" PRIu64 " time%s%s", waits.count,
                         waits.count == 1 ? "" : "s", when);
}

/* A trail whose settings can change is read while programs run, so it shows only dead processes' stacks. */
static bool shows_stack(const struct capture *capture, uint32_t owner)
{
    return !live_is_changeable(capture->instance->live) ||
           (capture->instance->settings.tracer.calls == CALLS_AS_GRAPH &&
            !live_owner_is_alive(capture->instance->live, owner));
}

static void send_counts(struct capture *capture)
{
    AUTO_FREE uint64_t *sums = allocate_zeroed(1, sizeof(call_counter_row));
    uint32_t columns = call_counters_sum(capture->trail, sums);
    AUTO_FREE struct file_count *counts = allocate_zeroed(columns, sizeof *counts);
    for (uint32_t column = 0; column < columns; column++) {
        counts[column] = (struct file_count){LOAD(capture->trail->header->call_counters.functions[column]),
                                             .calls = sums[column]};
    }
    if (columns)
        send_chunk(capture, CHUNK_COUNTS, counts, columns * sizeof *counts);
}

static void send_hist(void *capture, const void *bytes, size_t size)
{
    send_chunk(capture, CHUNK_HIST, bytes, size);
    ((struct capture *)capture)->totals.hists++;
}

void capture_finish(struct capture *capture, enum program_ending ending, uint32_t code)
{
    struct trail *trail = capture->trail;
    capture_clock(capture);
    capture_catalog(capture);
    struct file_end end = {.ending = ending, .code = code};
    if (capture->history)
        history_visit(capture->history, capture->until, send_piece, capture);
    else if (tracer_has(capture->instance->settings.tracer, TRAIT_KEEPS_MAX_LATENCY))
        send_max_latency(capture);
    else
        send_rings(capture);
    /* The records of a delay are numbered from its start, and so have no place among those of other files. */
    if (!capture->has_identity &&
        (capture->history || !tracer_has(capture->instance->settings.tracer, TRAIT_KEEPS_MAX_LATENCY)))
        send_identity(capture);
    /* The counts and the histograms have no times, so they cannot be cut to a snapshot's. */
    if (!capture->is_snapshot && capture->instance->index == TOP_INSTANCE)
        send_counts(capture);
    hist_save_tables(capture->instance, capture->is_snapshot ? 0 : UINT64_MAX, send_hist, capture);
    send_collector_problems(capture);
    AUTO_FREE char *waits = capture_describe_waits(capture->instance);
    if (waits)
        send_remark(capture, waits);
    for (uint32_t i = 0; i < SHADOW_STACK_COUNT && !capture->is_snapshot; i++)
        if (shadow_stack_owner(trail, i) && shows_stack(capture, shadow_stack_owner(trail, i)))
            capture_stack(capture, &trail->shadow_stacks[i], ending == ENDING_SIGNAL);
    memcpy(end.loss_counters, trail->header->loss_counters, sizeof end.loss_counters);
    const struct instance_head *head = capture->instance->head;
    capture->totals.dropped = end.dropped =
        excess_over(live_instance_dropped(capture->instance), LOAD(head->dropped_seen));
    send_chunk(capture, CHUNK_END, &end, sizeof end);
}

/* The sub-buffer in which a reader stopped is sent whole, since its records need their sync record. */
static void skip_what_was_read(struct capture *capture)
{
    for (uint32_t index = 0; index < capture->buffer->streams; index++) {
        struct captured_stream *stream = &capture->streams[index];
        stream->reader.finished = LOAD(stream->reader.ring.cursor->consumed);
        stream->base = stream->accounted = LOAD(stream->reader.ring.cursor->records_read);
    }
    uint64_t times[BUFFER_MAX_CPUS + 1];
    uint32_t cpus = capture->buffer->place.shape.cpus;
    for (uint32_t cpu = 0; cpu <= cpus; cpu++)
        times[cpu] = LOAD(*buffer_read_until(capture->buffer, cpu));
    send_chunk(capture, CHUNK_START, times, (cpus + 1) * sizeof *times);
}

void capture_use_history(struct capture *capture, const struct history *history)
{
    capture->history = history;
    capture->until = UINT64_MAX;
}

struct capture_totals capture_totals(const struct capture *capture)
{
    const struct capture_totals *totals = &capture->totals;
    return (struct capture_totals){
        LOAD(totals->calls), LOAD(totals->events),  LOAD(totals->records), LOAD(totals->overwritten),
        totals->dropped,     LOAD(totals->unsaved), totals->hists};
}

static struct capture_totals finish_and_destroy(struct capture *capture)
{
    capture_finish(capture, ENDING_UNKNOWN, 0);
    struct capture_totals totals = capture->totals;
    capture_destroy(capture);
    return totals;
}

struct capture_totals capture_instance(const struct live_instance *instance, const char *name,
                                       struct chunk_sink *sink)
{
    collector_await(instance->live, instance->index);
    struct capture *capture = capture_create(instance, name, false, sink);
    capture->is_snapshot = instance->shows_snapshot;
    if (live_is_changeable(instance->live) && !tracer_has(instance->settings.tracer, TRAIT_KEEPS_MAX_LATENCY))
        skip_what_was_read(capture);
    return finish_and_destroy(capture);
}

struct capture_totals capture_snapshot(const struct live_instance *instance, const struct history *history,
                                       uint64_t until, const char *command, const char *cause,
                                       struct chunk_sink *sink)
{
    struct capture *capture = capture_create(instance, command, false, sink);
    AUTO_FREE char *remark = string_format("snapshot: %s", cause);
    send_remark(capture, remark);
    capture->history = history;
    capture->until = until;
    capture->is_snapshot = true;
    return finish_and_destroy(capture);
}
