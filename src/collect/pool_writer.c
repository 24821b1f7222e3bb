#include "collect/pool_writer.h"

#include "ring/append.h"

#include <errno.h>
#include <fcntl.h>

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
    if (failure)
        return -failure;
    return COMPARE_EXCHANGE(ring->cursor->holder, holder, live_own_mark(instance->live)) ? 0 : -EBUSY;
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
    uint32_t words[WORDS_IN(FTRAIL_RECORD_MAX_BYTES)];
    uint32_t *end = encode_event(words, record.sync.time, record.event, record.fields, record.size);
    if (record.ends_thread)
        end = encode_wide(end, record.sync.time, WIDE_THREAD_END, 0, 0);
    if (ring_append(&ring, &(struct open_run){0}, &record.sync, (struct encoded_records){words, end, true},
                    instance->settings.options & OPTION_OVERWRITE) < 0) {
        FETCH_ADD(ring.cursor->dropped, 1);
        result = -EBADF;
    }
    STORE_RELEASE(ring.cursor->holder, 0);
    return result;
}
