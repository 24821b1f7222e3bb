#include "store/history.h"

#include "base/memory.h"
#include "trail/ring_reader.h"

#include <string.h>

/* It starts with a sync record. */
struct kept_piece {
    uint64_t time;
    uint32_t ring_bytes;
    uint32_t records;
    struct record_counts counts;
    size_t size;
    uint8_t *columns;
};

struct kept_stream {
    ARRAY(struct kept_piece) pieces; /* with nothing missing between them */
    uint64_t ring_bytes;
    uint64_t records;
    struct ring_reader readers[BANK_SET_LIMIT];
    uint64_t written[BANK_SET_LIMIT]; /* the records of each bank, as far as it has been read */
};

struct history {
    const struct live_instance *instance;
    struct ring_piece piece;
    struct column_encoder encoder;
    struct kept_stream streams[];
};

struct history *history_create(const struct live_instance *instance)
{
    struct history *history =
        allocate_zeroed(1, sizeof *history + instance->bank.streams * sizeof *history->streams);
    history->instance = instance;
    for (uint32_t number = 0; number < instance->bank.streams; number++)
        for (uint32_t bank = 0; bank < instance->banks.count; bank++)
            history->streams[number].readers[bank].ring = bank_ring(&instance->banks.items[bank], number);
    return history;
}

static void trim(struct kept_stream *stream, uint64_t ring_bytes)
{
    size_t gone = 0;
    for (; gone < stream->pieces.count && (stream->ring_bytes > ring_bytes || !ring_bytes); gone++) {
        stream->ring_bytes -= stream->pieces.items[gone].ring_bytes;
        stream->records -= stream->pieces.items[gone].records;
        free(stream->pieces.items[gone].columns);
    }
    stream->pieces.count -= gone;
    if (gone)
        memmove(stream->pieces.items, stream->pieces.items + gone,
                stream->pieces.count * sizeof *stream->pieces.items);
}

void history_destroy(struct history *history)
{
    for (uint32_t number = 0; number < history->instance->bank.streams; number++) {
        trim(&history->streams[number], 0);
        free(history->streams[number].pieces.items);
    }
    free(history);
}

/* Cuts the piece down to its first run that began at `since` or later, and gives that run's time. 0 if it has
 * none. */
static uint64_t skip_to_run(struct ring_piece *piece, uint64_t since)
{
    struct cursor rest = cursor_over(piece->bytes, piece->size);
    while (cursor_left(&rest)) {
        struct cursor start = rest;
        struct sync_record record;
        size_t size = record_size_at(&rest);
        bool is_sync = cursor_read(&start, sizeof record, &record) &&
                       (record.head & RECORD_KIND_MASK) == RECORD_SIZED && record.sized.type == SIZED_SYNC;
        if (is_sync && record.payload.time >= since) {
            piece->size = (uint32_t)cursor_left(&rest);
            memmove(piece->bytes, rest.at, piece->size);
            return max_u64(record.payload.time, 1);
        }
        const uint8_t *bytes = cursor_take(&rest, size);
        bool ends_thread = bytes && (bytes[0] & RECORD_KIND_MASK) == RECORD_WIDE &&
                           bytes[RECORD_ENTRY_BYTES - 1] == WIDE_THREAD_END;
        piece->records -= !is_sync && !ends_thread && piece->records;
    }
    return 0;
}

static void add_ring(struct history *history, struct kept_stream *stream, uint32_t bank, uint64_t since)
{
    struct ring_piece *piece = &history->piece;
    struct ring_reader *reader = &stream->readers[bank];
    uint64_t last = ring_newest(&reader->ring);
    for (uint32_t pieces = 0; pieces <= reader->ring.sub_count && ring_read(reader, last, piece); pieces++) {
        if (piece->first_record != stream->written[bank])
            trim(stream, 0);
        stream->written[bank] = piece->first_record + piece->records;
        struct kept_piece kept = {.time = skip_to_run(piece, since)};
        if (!kept.time)
            continue;
        since = 0;
        kept.size = columns_encode(&history->encoder, piece->bytes, piece->size, &kept.counts);
        kept.columns = memcpy(allocate_zeroed(kept.size, 1), history->encoder.out, kept.size);
        stream->ring_bytes += kept.ring_bytes = piece->size;
        stream->records += kept.records = piece->records;
        ARRAY_PUSH(stream->pieces, kept);
    }
    trim(stream, (uint64_t)reader->ring.sub_bytes * reader->ring.sub_count);
}

static bool is_intact(const struct live_instance *instance, uint16_t turn)
{
    return (uint16_t)(instance_choice(instance->head).turn - turn) < instance->banks.count;
}

bool history_add_turn(struct history *history, uint16_t turn)
{
    const struct live_instance *instance = history->instance;
    uint32_t bank = turn % instance->banks.count;
    uint64_t since = LOAD(instance->live->trail.header->snapshots.turn_times[turn % SNAPSHOT_NOTES]);
    for (uint32_t number = 0; number < instance->bank.streams && is_intact(instance, turn); number++)
        add_ring(history, &history->streams[number], bank, since);
    if (is_intact(instance, turn))
        return true;
    /* What was read may be of the bank's next turn, which must find it again. */
    for (struct kept_stream *stream = history->streams; stream < history->streams + instance->bank.streams;
         stream++) {
        trim(stream, 0);
        stream->readers[bank] = (struct ring_reader){.ring = stream->readers[bank].ring};
    }
    return false;
}

void history_finish(struct history *history)
{
    uint64_t newest;
    for (uint32_t number = 0; number < history->instance->bank.streams; number++)
        for (uint32_t bank = 0; bank < history->instance->banks.count; bank++)
            history->streams[number].written[bank] =
                ring_count(&history->streams[number].readers[bank].ring, &newest);
}

static uint64_t records_gone(const struct kept_stream *stream)
{
    uint64_t written = 0;
    for (size_t bank = 0; bank < BANK_SET_LIMIT; bank++)
        written += stream->written[bank];
    return excess_over(written, stream->records);
}

bool history_reaches(const struct history *history, uint32_t cpu, uint64_t time)
{
    /* Without rseq, it is in some ring of the pool. */
    const struct bank *bank = &history->instance->bank;
    bool is_in_pool = cpu >= bank->place.shape.cpus || !history->streams[cpu].pieces.count;
    for (uint32_t number = is_in_pool ? bank->place.shape.cpus : cpu;
         number < (is_in_pool ? bank->streams : cpu + 1); number++) {
        const struct kept_stream *stream = &history->streams[number];
        if (records_gone(stream) && (!stream->pieces.count || stream->pieces.items[0].time > time))
            return false;
    }
    return true;
}

void history_visit(const struct history *history, piece_visitor *visit, void *context)
{
    for (uint32_t number = 0; number < history->instance->bank.streams; number++) {
        const struct kept_stream *stream = &history->streams[number];
        struct chunk_header header = {
            .type = CHUNK_RECORDS, .stream = (uint16_t)number, .first_record = records_gone(stream)};
        for (size_t i = 0; i < stream->pieces.count; i++, header.first_record += header.records) {
            const struct kept_piece *piece = &stream->pieces.items[i];
            header.records = piece->records;
            header.raw_bytes = (uint32_t)piece->size;
            visit(context, header, piece->columns, piece->counts);
        }
    }
}
