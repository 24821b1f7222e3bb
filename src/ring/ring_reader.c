#include "ring/ring_reader.h"

#include "ring/append.h"

#include <string.h>

/* A writer rarely laps a reader between two loads, but in a damaged ring the loads may never agree. */
#define SETTLE_ATTEMPTS 8

/* Reads the commit word together with the number of the sub-buffer that it points into. */
static uint64_t newest_with_commit(const struct ring *ring, uint64_t *commit)
{
    for (int attempt = 0; attempt < SETTLE_ATTEMPTS; attempt++) {
        /* Pairs with the writer's store to the commit word, so the records that it covers are visible. */
        *commit = LOAD_ACQUIRE(ring->cursor->commit);
        if (!ring_holds(ring, *commit))
            return 0;
        struct sub_buffer *current = ring_current(ring, *commit);
        uint64_t number = LOAD_ACQUIRE(current->number);
        uint64_t opening = ring_opening(ring, number);
        if (opening >> COMMIT_LAP_SHIFT == *commit >> COMMIT_LAP_SHIFT &&
            ring_current(ring, opening) == current)
            return number;
    }
    return 0;
}

uint64_t ring_newest(const struct ring *ring)
{
    uint64_t commit;
    return newest_with_commit(ring, &commit);
}

uint64_t ring_count(const struct ring *ring, uint64_t *newest)
{
    uint64_t commit;
    *newest = newest_with_commit(ring, &commit);
    return *newest ? LOAD(ring_current(ring, commit)->records_before) + commit_records(commit) : 0;
}

static void publish_progress(const struct ring_reader *reader)
{
    /* Pairs with next_sub_buffer(), so that the copy is complete before a writer reuses the sub-buffer. */
    if (reader->consumes)
        STORE_RELEASE(reader->ring.cursor->consumed, reader->finished);
}

/*
 * For a reader that has all there is to read up to `commit`. In a sound ring, writers can then go on. In a
 * damaged one, they might wait for ever for a sub-buffer that it will never finish.
 */
static void release_writers(const struct ring_reader *reader, uint64_t commit)
{
    struct sub_buffer next;
    if (reader->consumes && !next_sub_buffer(&reader->ring, commit, false, &next))
        STORE_RELEASE(reader->ring.cursor->consumed, next.number - reader->ring.sub_count);
}

static void finish_through(struct ring_reader *reader, uint64_t number)
{
    reader->finished = number;
    reader->bytes_read = 0;
    reader->records_read = 0;
}

/* Copies the unread part of a sub-buffer, up to `commit`. False if there is none, or it was overwritten. */
static bool copy_piece(struct ring_reader *reader, const struct sub_buffer *sub, uint64_t commit,
                       struct ring_piece *piece)
{
    uint32_t start = sizeof *sub + reader->bytes_read;
    uint32_t end = ring_filled(&reader->ring, commit);
    if (end <= start)
        return false;
    uint64_t first = LOAD(sub->records_before) + reader->records_read;
    memcpy(piece->bytes, (const uint8_t *)sub + start, end - start);
    /* A writer stores a new `number` before any record, so a spoilt copy always finds the number changed. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (LOAD(sub->number) != reader->finished + 1)
        return false;

    piece->size = end - start;
    piece->records = (uint32_t)excess_over(commit_records(commit), reader->records_read);
    piece->first_record = first;
    reader->bytes_read += piece->size;
    reader->records_read += piece->records;
    return true;
}

bool ring_read(struct ring_reader *reader, uint64_t last, struct ring_piece *piece)
{
    const struct ring *ring = &reader->ring;
    for (uint32_t tries = 0; tries <= ring->sub_count; tries++) {
        publish_progress(reader);
        uint64_t commit;
        uint64_t newest = newest_with_commit(ring, &commit);
        if (!newest) {
            release_writers(reader, commit);
            return false;
        }
        /* Either the writers have lapped the reader, or they have started over in a damaged ring. */
        if (newest <= reader->finished || newest - reader->finished > ring->sub_count)
            finish_through(reader, excess_over(newest, ring->sub_count));
        uint64_t number = reader->finished + 1;
        if (number == newest)
            release_writers(reader, commit);
        if (number > last)
            return false;
        const struct sub_buffer *sub = ring_current(ring, ring_opening(ring, number));
        if (number == newest)
            return copy_piece(reader, sub, commit, piece);
        bool copied =
            ring_has_memory_for(ring, number) && copy_piece(reader, sub, LOAD(sub->final_commit), piece);
        finish_through(reader, number);
        publish_progress(reader);
        if (copied)
            return true;
    }
    return false;
}
