#include "collect/pool_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* One append: a run of its own. */
struct pool_run {
    struct sync_record sync;
    uint32_t head;
    struct sized_record sized;
    uint8_t rest[POOL_FIELDS_MAX_BYTES + RECORD_WIDE_BYTES];
};

static size_t compose(struct pool_run *run, const struct pool_record *record)
{
    size_t padded = round_up(record->size, sizeof(uint32_t));
    uint64_t time = record->sync.time;
    *run = (struct pool_run){
        .sync = {record_head(RECORD_SIZED, time), {SIZED_SYNC, sizeof record->sync}, record->sync},
        .head = record_head(RECORD_SIZED, time),
        .sized = {record->event, (uint16_t)padded},
    };
    memcpy(run->rest, record->fields, record->size);
    uint32_t end[] = {record_head(RECORD_WIDE, time), WIDE_THREAD_END << FUNCTION_ID_BITS, 0, 0};
    return (size_t)((char *)mempcpy(run->rest + padded, end, record->ends_thread ? sizeof end : 0) -
                    (char *)run);
}

/* The steps of the runtime's append to a pool ring. */
bool pool_append(const struct ring *ring, bool overwrite, const void *bytes, size_t size, uint32_t records)
{
    uint64_t commit = LOAD_ACQUIRE(ring->cursor->commit);
    if (!ring_holds(ring, commit) || ring_filled(ring, commit) + size >= ring->sub_bytes) {
        struct sub_buffer header;
        if (!ring_next_sub_buffer(ring, commit, overwrite, &header))
            return false;
        if (ring_holds(ring, commit))
            STORE(ring_current(ring, commit)->final_commit, commit);
        commit = ring_opening(ring, header.number) + sizeof header;
        STORE(ring_current(ring, commit)->number, header.number);
        __atomic_thread_fence(__ATOMIC_RELEASE);
        *ring_current(ring, commit) = header;
    }
    memcpy(ring->buffer + commit_offset(commit), bytes, size);
    STORE_RELEASE(ring->cursor->commit, commit_advance(commit, (uint32_t)size, records));
    return true;
}

int pool_lock_ring(const struct live_instance *instance, const struct trace_buffer *buffer,
                   const struct ring *ring)
{
    uint64_t holder = LOAD(ring->cursor->holder);
    if (holder && live_owner_is_alive(instance->live, (uint32_t)holder))
        return -EBUSY;
    int failure = LOAD(ring->cursor->commit)
                      ? 0
                      : posix_fallocate(instance->live->fd, (off_t)(buffer->place.offset + ring->offset),
                                        (off_t)ring->sub_bytes * ring->sub_count);
    return failure                                                                         ? -failure
           : COMPARE_EXCHANGE(ring->cursor->holder, holder, live_own_mark(instance->live)) ? 0
                                                                                           : -EBUSY;
}

/* Takes the first pool ring that is free, the large ones first. */
static int lock_ring(struct live_instance *instance, struct ring *ring)
{
    const struct trace_buffer *buffer = &instance->buffer;
    int result = -EBUSY;
    for (uint32_t stream = buffer_ready_streams(&buffer->place.shape);
         stream < buffer->streams && result == -EBUSY; stream++) {
        *ring = buffer_ring(buffer, stream);
        result = pool_lock_ring(instance, buffer, ring);
    }
    return result;
}

void pool_prepare(struct live_instance *instance)
{
    struct ring ring;
    if (lock_ring(instance, &ring) == 0)
        STORE_RELEASE(ring.cursor->holder, 0);
}

int pool_write(struct live_instance *instance, struct pool_record record)
{
    struct ring ring;
    live_instance_view(instance, false);
    int result = lock_ring(instance, &ring);
    if (result < 0) {
        FETCH_ADD(instance->head->dropped, 1);
        return result;
    }
    bool counts = instance->buffer.place.clock.source == TICKS_COUNTER;
    record.sync.time = counts ? FETCH_ADD(instance->head->counter_clock, 1) + 1 : live_instance_now(instance);
    struct pool_run run;
    if (!pool_append(&ring, instance->settings.options & OPTION_OVERWRITE, &run, compose(&run, &record), 1)) {
        FETCH_ADD(ring.cursor->dropped, 1);
        result = -EBADF;
    }
    STORE_RELEASE(ring.cursor->holder, 0);
    return result;
}
