#include "capture/history.h"

#include "base/memory.h"
#include "format/columns.h"
#include "shm/registry.h"

#include <string.h>

#define WRITER_TIMEOUT_NS (200 * NS_PER_MS)
#define WRITER_POLL_NS (50 * NS_PER_US)

/* A copy of a piece of a ring. It starts with a sync record, whose time is `time`. */
struct kept_piece {
    uint64_t time;
    uint32_t size;
    uint32_t records;
    uint8_t *bytes;
};

struct kept_stream {
    ARRAY(struct kept_piece) pieces; /* with nothing missing between them */
    uint64_t bytes;
    uint64_t records;
    struct ring_reader readers[BUFFER_SET_LIMIT];
    uint64_t written[BUFFER_SET_LIMIT]; /* the records of each trace buffer, as far as it has been read */
};

struct history {
    const struct live_instance *instance;
    struct ring_piece piece;
    struct kept_stream streams[];
};

struct history *history_create(const struct live_instance *instance)
{
    struct history *history =
        allocate_zeroed(1, sizeof *history + instance->buffer.streams * sizeof *history->streams);
    history->instance = instance;
    for (uint32_t number = 0; number < instance->buffer.streams; number++)
        for (uint32_t buffer = 0; buffer < instance->buffers.count; buffer++)
            history->streams[number].readers[buffer].ring =
                buffer_ring(&instance->buffers.items[buffer], number);
    return history;
}

/* Drops the oldest pieces until at most `limit` bytes are left. */
static void trim(struct kept_stream *stream, uint64_t limit)
{
    size_t gone = 0;
    for (; gone < stream->pieces.count && (stream->bytes > limit || !limit); gone++) {
        stream->bytes -= stream->pieces.items[gone].size;
        stream->records -= stream->pieces.items[gone].records;
        free(stream->pieces.items[gone].bytes);
    }
    stream->pieces.count -= gone;
    if (gone)
        memmove(stream->pieces.items, stream->pieces.items + gone,
                stream->pieces.count * sizeof *stream->pieces.items);
}

void history_destroy(struct history *history)
{
    for (uint32_t number = 0; number < history->instance->buffer.streams; number++) {
        trim(&history->streams[number], 0);
        free(history->streams[number].pieces.items);
    }
    free(history);
}

/* A place among a piece's records. */
struct piece_walk {
    struct cursor rest;
    uint32_t records; /* how many come before it */
    uint64_t run_start;
};

/* Moves to the first record at or after `time`. With `at_run`, it stops only at a sync record. */
static void walk_to(struct piece_walk *walk, uint64_t time, bool at_run)
{
    while (cursor_left(&walk->rest)) {
        struct sync_record record = {0};
        memcpy(&record, walk->rest.at, min_u64(sizeof record, cursor_left(&walk->rest)));
        uint32_t kind = record.head & RECORD_KIND_MASK;
        bool is_sync = kind == RECORD_SIZED && record.sized.type == SIZED_SYNC;
        walk->run_start = is_sync ? record.payload.time : walk->run_start;
        uint32_t elapsed = ((record.head >> RECORD_KIND_BITS) - (uint32_t)walk->run_start) & RECORD_TIME_MASK;
        if (walk->run_start + elapsed >= time && (is_sync || !at_run))
            return;
        walk->records += kind == RECORD_SIZED
                             ? sized_is_counted(record.sized.type)
                             : kind != RECORD_WIDE || wide_is_counted(record.sized.payload_bytes >> 8);
        cursor_take(&walk->rest, record_size_at(&walk->rest));
    }
}

static uint64_t capacity_of(const struct kept_stream *stream)
{
    return (uint64_t)stream->readers->ring.sub_bytes * stream->readers->ring.sub_count;
}

static void add_ring(struct history *history, struct kept_stream *stream, uint32_t buffer, uint64_t since)
{
    struct ring_piece *piece = &history->piece;
    struct ring_reader *reader = &stream->readers[buffer];
    uint64_t last = ring_newest(&reader->ring);
    trim(stream, capacity_of(stream));
    for (uint32_t pieces = 0; pieces <= reader->ring.sub_count && ring_read(reader, last, piece); pieces++) {
        if (piece->first_record != stream->written[buffer])
            trim(stream, 0);
        stream->written[buffer] = piece->first_record + piece->records;
        struct piece_walk walk = {.rest = cursor_over(piece->bytes, piece->size)};
        walk_to(&walk, since, true);
        struct kept_piece kept = {walk.run_start, (uint32_t)cursor_left(&walk.rest),
                                  (uint32_t)excess_over(piece->records, walk.records), NULL};
        if (!kept.size)
            continue;
        since = 0;
        kept.bytes = memcpy(allocate_zeroed(kept.size, 1), walk.rest.at, kept.size);
        stream->bytes += kept.size;
        stream->records += kept.records;
        ARRAY_PUSH(stream->pieces, kept);
    }
    /*
     * Pairs with the load of `consumed` in next_sub_buffer(), by which a writer learns how far it can go
     * before it overwrites records that have not been copied.
     */
    STORE_RELEASE(reader->ring.cursor->consumed, excess_over(last, 1));
}

static bool is_intact(const struct live_instance *instance, uint16_t swap)
{
    return (uint16_t)(instance_choice(instance->head).swap - swap) < instance->buffers.count;
}

static bool has_living_writer(const struct trace_buffer *buffer, uint32_t stream)
{
    uint32_t holder = (uint32_t)LOAD_ACQUIRE(buffer_cursor(buffer, stream)->holder);
    return holder && owner_is_alive(holder);
}

/*
 * Waits until nothing writes to a trace buffer that has been swapped out. The thread that made the swap may
 * not have closed its rings yet, and a writer may have been preempted while it held a pool ring.
 */
static void await_last_writers(const struct live_instance *instance, const struct trace_buffer *buffer)
{
    instance_update_cursors(instance->head, &instance->buffers);
    /* Pairs with the lock that a pool lane takes before it looks whether its CPU's ring is closed. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + WRITER_TIMEOUT_NS;
    for (uint32_t number = buffer->place.shape.cpus; number < buffer->streams; number++)
        while (has_living_writer(buffer, number) && clock_ns(CLOCK_MONOTONIC) < deadline)
            nanosleep(&(struct timespec){.tv_nsec = WRITER_POLL_NS}, NULL);
}

bool history_add_swap(struct history *history, uint16_t swap)
{
    const struct live_instance *instance = history->instance;
    uint32_t buffer = swap % instance->buffers.count;
    if (swap != instance_choice(instance->head).swap && is_intact(instance, swap))
        await_last_writers(instance, &instance->buffers.items[buffer]);
    uint64_t since = LOAD(instance->live->trail.header->snapshots.swap_times[swap % SNAPSHOT_NOTES]);
    for (uint32_t number = 0; number < instance->buffer.streams && is_intact(instance, swap); number++)
        add_ring(history, &history->streams[number], buffer, since);
    if (is_intact(instance, swap))
        return true;
    /*
     * What was read may belong to the trace buffer's next use, so its readers start again from the beginning.
     */
    for (struct kept_stream *stream = history->streams; stream < history->streams + instance->buffer.streams;
         stream++) {
        trim(stream, 0);
        stream->readers[buffer] = (struct ring_reader){.ring = stream->readers[buffer].ring};
    }
    return false;
}

void history_finish(struct history *history)
{
    uint64_t newest;
    for (uint32_t number = 0; number < history->instance->buffer.streams; number++)
        for (uint32_t buffer = 0; buffer < history->instance->buffers.count; buffer++)
            history->streams[number].written[buffer] =
                ring_count(&history->streams[number].readers[buffer].ring, &newest);
}

static uint64_t records_gone(const struct kept_stream *stream)
{
    uint64_t written = 0;
    for (size_t buffer = 0; buffer < BUFFER_SET_LIMIT; buffer++)
        written += stream->written[buffer];
    return excess_over(written, stream->records);
}

/* Finds the pieces that a ring would have held at the time `until`. Returns their size. */
static uint64_t find_pieces(const struct kept_stream *stream, uint64_t until, size_t *first, size_t *end)
{
    const struct kept_piece *pieces = stream->pieces.items;
    for (*end = stream->pieces.count; *end && pieces[*end - 1].time > until;)
        --*end;
    uint64_t size = 0;
    for (*first = *end; *first && size + pieces[*first - 1].size <= capacity_of(stream);)
        size += pieces[--*first].size;
    return size;
}

enum history_reach history_reach(const struct history *history, uint32_t cpu, uint64_t time)
{
    const struct trace_buffer *buffer = &history->instance->buffer;
    /* A thread without rseq has written its records to some ring of the pool. */
    bool is_in_pool = cpu >= buffer->place.shape.cpus || !history->streams[cpu].pieces.count;
    enum history_reach reach = REACH_WHOLE;
    for (uint32_t number = 0; number < buffer->streams; number++) {
        const struct kept_stream *stream = &history->streams[number];
        size_t first;
        size_t end;
        uint64_t size = find_pieces(stream, time, &first, &end);
        if (!records_gone(stream) || size >= capacity_of(stream) / 2 || (end && end == stream->pieces.count))
            continue;
        if (!end && (is_in_pool ? number >= buffer->place.shape.cpus : number == cpu))
            return REACH_NONE;
        reach = REACH_PART;
    }
    return reach;
}

void history_visit(const struct history *history, uint64_t until, piece_visitor *visit, void *context)
{
    AUTO_FREE struct ring_piece *piece = allocate_zeroed(1, sizeof *piece);
    for (uint32_t number = 0; number < history->instance->buffer.streams; number++) {
        const struct kept_stream *stream = &history->streams[number];
        size_t first;
        size_t end;
        find_pieces(stream, until, &first, &end);
        piece->first_record = records_gone(stream);
        for (size_t i = 0; i < end; piece->first_record += stream->pieces.items[i++].records) {
            const struct kept_piece *kept = &stream->pieces.items[i];
            struct piece_walk walk = {.rest = cursor_over(kept->bytes, kept->size)};
            bool is_cut = i + 1 == end && until != UINT64_MAX;
            if (is_cut)
                walk_to(&walk, until + 1, false);
            piece->size = is_cut ? (uint32_t)(walk.rest.at - kept->bytes) : kept->size;
            piece->records = is_cut ? walk.records : kept->records;
            if (i < first)
                continue;
            memcpy(piece->bytes, kept->bytes, piece->size);
            visit(context, number, piece);
        }
    }
}
