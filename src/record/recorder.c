#include "record/recorder.h"

#include "base/io.h"
#include "format/chunk_writer.h"
#include "format/columns.h"
#include "record/epochs.h"
#include "record/latency_window.h"
#include "ring/ring_reader.h"
#include "shm/change.h"
#include "shm/collector.h"
#include "shm/growth.h"

#include <poll.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

/* How stale the file may be for a program that writes slowly, should the recorder be killed. */
#define FLUSH_INTERVAL_NS (100 * NS_PER_MS)
#define CLOCK_INTERVAL_MAX_NS (10 * NS_PER_S)
/* Until then, only the rings in use get the rest of their memory. */
#define GROW_ALL_AFTER_NS (3 * NS_PER_S)
#define POLL_MIN_NS (20 * NS_PER_US)
#define POLL_MAX_NS NS_PER_MS
/* A busy thread fills about half a byte a nanosecond; look several times before it can fill a ring. */
#define POLL_BYTES_PER_NS 4
/* One busy stream must not keep the others waiting. */
#define PIECES_PER_TURN 8

struct stream {
    struct ring_reader reader;
    uint64_t accounted; /* records read or overwritten so far */
    uint64_t base;      /* records that were cleared or consumed, and that the file knows nothing of */
};

struct recorder {
    const struct live_instance *instance;
    struct trail *trail;
    const struct trace_buffer *buffer;
    bool is_streaming;
    bool is_snapshot;              /* the threads have moved on since, so their stacks are left out */
    const struct history *history; /* if it has one, its records come from there */
    uint64_t until;
    struct chunk_writer writer;
    struct recorder_totals totals;
    struct stream *streams;

    uint64_t epochs_seen;
    uint64_t next_clock_ns;
    uint64_t next_flush_ns;
    uint64_t started_ns;
    bool grown;

    size_t catalog_seen;
    ARRAY(size_t) unfinished; /* offsets of entries that were still being written */

    struct ring_piece piece;
    struct column_encoder encoder;
};

static void save(struct recorder *recorder, enum chunk_type type, const void *payload, size_t size)
{
    chunk_write(&recorder->writer, (struct chunk_header){.type = type}, payload, size);
}

static void save_remark(struct recorder *recorder, const char *remark)
{
    save(recorder, CHUNK_REMARK, remark, strlen(remark) + 1);
}

struct file_info recorder_info(const struct live_instance *instance)
{
    const struct settings *settings = &instance->settings;
    return (struct file_info){
        .tracer = settings->tracer,
        .clock = settings->clock,
        .tick_source = instance->buffer.place.clock.source,
        .options =
            settings->options | (tracer_keeps_max_latency(settings->tracer) ? OPTION_LATENCY_FORMAT : 0),
        .cpus = instance->buffer.place.shape.cpus,
        .max_graph_depth = settings->max_graph_depth,
        .buffer_kb = settings->buffer_kb,
        .thresh_ns = settings->thresh_ns,
    };
}

static void save_info(struct recorder *recorder, const char *command)
{
    struct file_info info = recorder_info(recorder->instance);
    struct utsname system = {0};
    uname(&system);
    size_t size = sizeof info + strlen(system.release) + 1 + strlen(command) + 1;
    AUTO_FREE char *payload = allocate_zeroed(size, 1);
    stpcpy(stpcpy(mempcpy(payload, &info, sizeof info), system.release) + 1, command);
    save(recorder, CHUNK_INFO, payload, size);
    struct file_host host = {.to_unix_ns = (int64_t)(clock_ns(CLOCK_REALTIME) -
                                                     clock_ns(recorder->buffer->place.clock.posix_clock))};
    stpcpy(host.name, system.nodename);
    save(recorder, CHUNK_HOST, &host, sizeof host);
    if (tracer_is_hwlat(info.tracer) && LOAD(recorder->instance->head->hwlat_is_blind))
        save_remark(recorder, HWLAT_BLIND_REMARK);
    static const char dead[] =
        "the process of hwlat has died, and nothing is being sampled; write current_tracer again";
    if (tracer_is_hwlat(info.tracer) &&
        !live_is_claimed(recorder->instance->live, recorder->instance->index, CLAIM_HWLAT))
        save_remark(recorder, dead);
}

static void save_epochs(struct recorder *recorder)
{
    struct steady_clock *clock = &recorder->instance->live->clock;
    steady_now(clock);
    for (struct file_epoch epoch;
         epochs_next(clock, &recorder->buffer->place, &recorder->epochs_seen, &epoch);)
        save(recorder, CHUNK_EPOCH, &epoch, sizeof epoch);
}

/* Points come quickly at first, so that even a file cut early gives the clock's rate. */
static void save_clock(struct recorder *recorder)
{
    struct clock_point now = live_clock_point(recorder->instance->live, recorder->buffer->place.clock);
    save_epochs(recorder);
    save(recorder, CHUNK_CLOCK, &now, sizeof now);
    uint64_t age = excess_over(now.ns, recorder->buffer->place.created.ns);
    recorder->next_clock_ns = clock_ns(CLOCK_MONOTONIC) + min_u64(age, CLOCK_INTERVAL_MAX_NS);
}

/* Saves the entry at the start of `entries`, or remembers it for later. False if there is none. */
static bool save_catalog_entry(struct recorder *recorder, struct cursor *entries)
{
    const uint8_t *start = entries->at;
    uint32_t type;
    struct cursor payload;
    if (!catalog_next(entries, &type, &payload))
        return false;
    size_t size = (size_t)(entries->at - start);
    if (type == CATALOG_UNFINISHED) {
        ARRAY_PUSH(recorder->unfinished, (size_t)(start - recorder->trail->catalog));
        return true;
    }
    /* zstd must not read bytes that can change under it. */
    AUTO_FREE void *copy = allocate_zeroed(size, 1);
    save(recorder, CHUNK_CATALOG, memcpy(copy, start, size), size);
    return true;
}

static void save_catalog(struct recorder *recorder)
{
    untraced_publish(recorder->trail);
    struct cursor all = trail_catalog(recorder->trail);
    /* An entry that is still unfinished goes back on the list, at or before its old place. */
    size_t waiting = recorder->unfinished.count;
    recorder->unfinished.count = 0;
    for (size_t i = 0; i < waiting; i++) {
        struct cursor entry = all;
        cursor_take(&entry, recorder->unfinished.items[i]);
        save_catalog_entry(recorder, &entry);
    }
    cursor_take(&all, recorder->catalog_seen);
    while (save_catalog_entry(recorder, &all))
        recorder->catalog_seen = (size_t)(all.at - recorder->trail->catalog);
}

static void write_piece(void *context, uint32_t index, const struct ring_piece *piece)
{
    struct recorder *recorder = context;
    struct stream *stream = &recorder->streams[index];
    /* Names go first, so that a cut file has them for all of its records. */
    save_catalog(recorder);
    stream->base = min_u64(stream->base, piece->first_record);
    recorder->totals.overwritten += excess_over(piece->first_record, stream->accounted);
    stream->accounted = piece->first_record + piece->records;

    struct record_counts counts;
    size_t size = columns_encode(&recorder->encoder, piece->bytes, piece->size, &counts);
    struct chunk_header header = {
        .type = CHUNK_RECORDS,
        .stream = (uint16_t)index,
        .first_record = piece->first_record - stream->base,
        .records = piece->records,
    };
    if (chunk_write(&recorder->writer, header, recorder->encoder.out, size)) {
        recorder->totals.calls += counts.calls;
        recorder->totals.events += counts.events;
        recorder->totals.records += piece->records;
    } else {
        recorder->totals.unsaved += piece->records;
    }
}

static bool save_piece(struct recorder *recorder, uint32_t index, uint64_t last)
{
    if (!ring_read(&recorder->streams[index].reader, last, &recorder->piece))
        return false;
    write_piece(recorder, index, &recorder->piece);
    return true;
}

/* Gives each stream a turn. Returns whether any had more to save. */
static bool save_streams(struct recorder *recorder, bool unfilled_too)
{
    bool behind = false;
    for (uint32_t index = 0; index < recorder->buffer->streams; index++) {
        uint64_t last = excess_over(ring_newest(&recorder->streams[index].reader.ring), !unfilled_too);
        int pieces = 0;
        while (pieces < PIECES_PER_TURN && save_piece(recorder, index, last))
            pieces++;
        behind |= pieces == PIECES_PER_TURN;
    }
    return behind;
}

static uint32_t shadow_stack_owner(const struct trail *trail, uint32_t shadow)
{
    uint32_t owner = LOAD(trail->header->shadow_stack_owners[shadow]);
    return owner == OWNER_NOT_READY ? 0 : owner;
}

static void save_stack(struct recorder *recorder, const struct shadow_stack *shared, bool even_if_exiting)
{
    struct shadow_stack shadow = *shared;
    size_t frames = min_u64(shadow.head.depth, SHADOW_STACK_FRAMES);
    if (frames && (even_if_exiting || !shadow.head.exiting))
        save(recorder, CHUNK_STACK, &shadow, sizeof shadow.head + frames * sizeof *shadow.frames);
}

/* Takes back what dead processes held. */
static void sweep(struct recorder *recorder)
{
    struct trail *trail = recorder->trail;
    for (uint32_t i = 0; i < SHADOW_STACK_COUNT; i++) {
        uint32_t owner = shadow_stack_owner(trail, i);
        if (owner && !owner_is_alive(owner)) {
            save_stack(recorder, &trail->shadow_stacks[i], false);
            COMPARE_EXCHANGE(trail->header->shadow_stack_owners[i], owner, 0);
        }
    }
    const struct buffer_set *buffers = &recorder->instance->buffers;
    for (const struct trace_buffer *buffer = buffers->items; buffer < buffers->items + buffers->count;
         buffer++) {
        for (uint32_t index = buffer->place.shape.cpus; index < buffer->streams; index++) {
            uint64_t holder = LOAD(buffer_cursor(buffer, index)->holder);
            if ((uint32_t)holder && !owner_is_alive((uint32_t)holder))
                COMPARE_EXCHANGE(buffer_cursor(buffer, index)->holder, holder, 0);
        }
    }
}

struct recorder *recorder_create(const struct live_instance *instance, int fd, bool streams,
                                 const char *command)
{
    const struct trace_buffer *buffer = &instance->buffer;
    struct recorder *recorder = allocate_zeroed(1, sizeof *recorder);
    recorder->instance = instance;
    recorder->trail = &instance->live->trail;
    recorder->buffer = buffer;
    recorder->is_streaming = streams;
    recorder->started_ns = clock_ns(CLOCK_MONOTONIC);
    recorder->streams = allocate_zeroed(BUFFER_MAX_STREAMS, sizeof *recorder->streams);
    for (uint32_t index = 0; index < buffer->streams; index++)
        recorder->streams[index].reader =
            (struct ring_reader){.ring = buffer_ring(buffer, index), .consumes = streams};
    chunk_writer_init(&recorder->writer, fd);
    save_info(recorder, command);
    save(recorder, CHUNK_CLOCK, &buffer->place.created, sizeof buffer->place.created);
    return recorder;
}

void recorder_destroy(struct recorder *recorder)
{
    chunk_writer_deinit(&recorder->writer);
    free(recorder->unfinished.items);
    free(recorder->streams);
    free(recorder);
}

uint64_t recorder_poll(struct recorder *recorder)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (now >= recorder->next_clock_ns)
        save_clock(recorder);
    bool flush = now >= recorder->next_flush_ns;
    if (flush) {
        recorder->next_flush_ns = now + FLUSH_INTERVAL_NS;
        save_epochs(recorder);
        sweep(recorder);
    }
    enum growth growth = GROWTH_DONE;
    if (!recorder->grown)
        growth = growth_continue(recorder->trail, recorder->buffer,
                                 now - recorder->started_ns > GROW_ALL_AFTER_NS);
    recorder->grown = growth == GROWTH_DONE;
    if ((recorder->is_streaming && save_streams(recorder, flush)) || growth == GROWTH_BUSY)
        return 0;
    if (!recorder->is_streaming && recorder->grown)
        return FLUSH_INTERVAL_NS;
    const struct buffer_shape *shape = &recorder->buffer->place.shape;
    uint64_t ring_bytes = (uint64_t)shape->sub_bytes * shape->subs_per_cpu;
    return max_u64(min_u64(ring_bytes / POLL_BYTES_PER_NS, POLL_MAX_NS), POLL_MIN_NS);
}

static void save_max_latency(struct recorder *recorder)
{
    struct trigger_context context = live_instance_trigger_context(recorder->instance);
    struct max_latency max_latency;
    if (!max_latency_read(&context, &max_latency))
        return;
    save(recorder, CHUNK_MAX_LATENCY, &max_latency, sizeof max_latency);
    if (!latency_window_visit(recorder->instance, &max_latency, write_piece, recorder))
        save_remark(
            recorder,
            "the first records of this delay were overwritten; a larger buffer_size_kb (-b) keeps more");
}

static void save_rings(struct recorder *recorder)
{
    for (uint32_t index = 0; index < recorder->buffer->streams; index++) {
        /* Writers may still be at work, so there has to be a last piece. */
        const struct ring *ring = &recorder->streams[index].reader.ring;
        uint64_t last = ring_newest(ring);
        for (uint32_t pieces = 0; pieces <= ring->sub_count && save_piece(recorder, index, last);)
            pieces++;
    }
}

static void save_collector_problems(struct recorder *recorder)
{
    const struct live_instance *instance = recorder->instance;
    const struct collector_state *collector = &instance->head->collector;
    AUTO_FREE char *problem = string_format("%.*s", (int)sizeof collector->problem, collector->problem);
    bool has_collector = LOAD(instance->head->sources[SOURCE_COLLECTOR].pid);
    if (*problem && (has_collector || !live_is_changeable(instance->live)))
        save_remark(recorder, problem);
    if (has_collector && !live_is_claimed(instance->live, instance->index, CLAIM_COLLECTOR))
        save_remark(recorder, COLLECTOR_DIED_REMARK);
}

/* In a trail that can change, a stack is news only if its process has died. */
static bool shows_stack(const struct recorder *recorder, uint32_t owner)
{
    return !live_is_changeable(recorder->instance->live) ||
           (recorder->instance->settings.tracer == TRACER_FUNCTION_GRAPH &&
            !live_owner_is_alive(recorder->instance->live, owner));
}

void recorder_finish(struct recorder *recorder, enum ending ending, uint32_t code)
{
    struct trail *trail = recorder->trail;
    save_clock(recorder);
    save_catalog(recorder);
    struct file_end end = {.ending = ending, .code = code};
    if (recorder->history)
        history_visit(recorder->history, recorder->until, write_piece, recorder);
    else if (tracer_keeps_max_latency(recorder->instance->settings.tracer))
        save_max_latency(recorder);
    else
        save_rings(recorder);
    save_collector_problems(recorder);
    for (uint32_t i = 0; i < SHADOW_STACK_COUNT && !recorder->is_snapshot; i++)
        if (shadow_stack_owner(trail, i) && shows_stack(recorder, shadow_stack_owner(trail, i)))
            save_stack(recorder, &trail->shadow_stacks[i], ending == ENDING_SIGNAL);
    memcpy(end.loss_counters, trail->header->loss_counters, sizeof end.loss_counters);
    const struct instance_head *head = recorder->instance->head;
    recorder->totals.dropped = end.dropped =
        excess_over(live_instance_dropped(recorder->instance), LOAD(head->dropped_seen));
    save(recorder, CHUNK_END, &end, sizeof end);
}

struct recorder_totals recorder_totals(const struct recorder *recorder)
{
    struct recorder_totals totals = recorder->totals;
    totals.bytes = recorder->writer.bytes;
    totals.failure = recorder->writer.failure;
    return totals;
}

/* An orphan stays a zombie for as long as its new parent likes, which in a container may be for ever. */
static bool is_zombie(uint32_t pid)
{
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    return process >= 0 && poll(&(struct pollfd){process, POLLIN, 0}, 1, 0) > 0;
}

enum writers recorder_find_writers(const struct recorder *recorder)
{
    enum writers writers = WRITERS_GONE;
    for (uint32_t i = 0; i < SHADOW_STACK_COUNT; i++) {
        uint32_t owner = shadow_stack_owner(recorder->trail, i);
        if (owner & OWNER_IS_FOREIGN)
            writers = WRITERS_FOREIGN;
        else if (owner && owner_is_alive(owner) && !is_zombie(owner))
            return WRITERS_ALIVE;
    }
    return writers;
}

/* The sub-buffer in which a reader stopped is saved whole, since its records need their sync record. */
static void skip_what_was_read(struct recorder *recorder)
{
    for (uint32_t index = 0; index < recorder->buffer->streams; index++) {
        struct stream *stream = &recorder->streams[index];
        stream->reader.finished = LOAD(stream->reader.ring.cursor->consumed);
        stream->base = stream->accounted = LOAD(stream->reader.ring.cursor->records_read);
    }
    uint64_t times[BUFFER_MAX_CPUS + 1];
    uint32_t cpus = recorder->buffer->place.shape.cpus;
    for (uint32_t cpu = 0; cpu <= cpus; cpu++)
        times[cpu] = LOAD(*buffer_read_until(recorder->buffer, cpu));
    save(recorder, CHUNK_START, times, (cpus + 1) * sizeof *times);
}

void recorder_take_history(struct recorder *recorder, const struct history *history)
{
    recorder->history = history;
    recorder->until = UINT64_MAX;
}

static struct recorder_totals finish_copy(struct recorder *recorder)
{
    recorder_finish(recorder, ENDING_UNKNOWN, 0);
    struct recorder_totals totals = recorder_totals(recorder);
    recorder_destroy(recorder);
    return totals;
}

struct recorder_totals recorder_copy(const struct live_instance *instance, int fd, const char *name)
{
    collector_await(instance->live, instance->index);
    struct recorder *recorder = recorder_create(instance, fd, false, name);
    recorder->is_snapshot = instance->shows_snapshot;
    if (live_is_changeable(instance->live) && !tracer_keeps_max_latency(instance->settings.tracer))
        skip_what_was_read(recorder);
    return finish_copy(recorder);
}

struct recorder_totals recorder_copy_history(const struct live_instance *instance,
                                             const struct history *history, uint64_t until, int fd,
                                             const char *command, const char *cause)
{
    struct recorder *recorder = recorder_create(instance, fd, false, command);
    AUTO_FREE char *remark = string_format("snapshot: %s", cause);
    save_remark(recorder, remark);
    recorder->history = history;
    recorder->until = until;
    recorder->is_snapshot = true;
    return finish_copy(recorder);
}
