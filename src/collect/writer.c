#include "collect/writer.h"

#include "collect/pool_writer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define NAP_NS (200 * NS_PER_US)
#define MOST_NAPS 5000

/* No CPU's writers favour the last of the large ones. */
static uint32_t own_stream(const struct trace_buffer *buffer)
{
    return buffer_ready_streams(&buffer->place.shape) + buffer_large_pool_rings(&buffer->place.shape) - 1;
}

/* What happened before a snapshot belongs in it. */
static const struct trace_buffer *buffer_for(const struct live_instance *instance, uint64_t time)
{
    const struct buffer_set *buffers = &instance->buffers;
    const struct trace_buffer *buffer = buffer_set_find(buffers, instance_choice(instance->head).serial);
    if (!buffer || !instance->settings.spare_buffers || time >= LOAD(instance->head->swapped_at))
        return buffer;
    return buffer == buffers->items ? &buffers->items[buffers->count - 1] : buffer - 1;
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

static bool hold_ring(const struct live_instance *instance, const struct trace_buffer *buffer,
                      const struct ring *ring)
{
    static uint64_t own_pid;
    own_pid = own_pid ? own_pid : (uint64_t)getpid();
    int result = LOAD(ring->cursor->holder) == own_pid ? 0 : pool_lock_ring(instance, buffer, ring);
    for (int naps = 0; result == -EBUSY && naps < MOST_NAPS; naps++, nap())
        result = pool_lock_ring(instance, buffer, ring);
    return result == 0;
}

void collector_release_rings(struct collector_writer *writer)
{
    const struct buffer_set *buffers = &writer->instance->buffers;
    for (const struct trace_buffer *buffer = buffers->items; buffer < buffers->items + buffers->count;
         buffer++)
        COMPARE_EXCHANGE(buffer_cursor(buffer, own_stream(buffer))->holder, (uint64_t)getpid(), 0);
}

void collector_note_loss(struct collector_writer *writer, uint64_t count)
{
    FETCH_ADD(writer->instance->head->dropped, count);
    writer->dropped = (uint32_t)min_u64(writer->dropped + count, UINT32_MAX);
}

static bool goes_on(const struct collector_writer *writer, const struct trace_buffer *buffer,
                    const struct ring *ring, const struct sync_payload *sync, size_t size)
{
    const struct sync_payload *run = &writer->sync;
    return writer->serial == buffer->place.serial && writer->commit == LOAD(ring->cursor->commit) &&
           ring_filled(ring, writer->commit) + size < ring->sub_bytes && !sync->dropped &&
           sync->tid == run->tid && sync->cpu == run->cpu && sync->depth == run->depth &&
           !((sync->time - run->time) >> RECORD_TIME_BITS) &&
           memcmp(sync->name, run->name, sizeof run->name) == 0;
}

struct staged {
    struct sync_record sync;
    uint32_t head;
    uint8_t rest[FTRAIL_RECORD_MAX_BYTES];
};

/* `size` is that of the record's rest, and a multiple of 4. */
static uint64_t append(struct collector_writer *writer, const struct origin *origin, uint32_t kind,
                       struct staged *staged, size_t size, bool is_counted)
{
    const struct live_instance *instance = writer->instance;
    uint64_t time = writer->last_time = max_u64(origin->time, writer->last_time);
    const struct trace_buffer *buffer = buffer_for(instance, time);
    struct ring ring = buffer ? buffer_ring(buffer, own_stream(buffer)) : (struct ring){0};
    bool is_written = buffer && hold_ring(instance, buffer, &ring);
    if (is_written) {
        struct sync_payload sync = {.time = time,
                                    .thread = thread_id_from_tid(origin->tid),
                                    .tid = origin->tid,
                                    .pid = origin->pid,
                                    .depth = origin->context,
                                    .dropped = writer->dropped,
                                    .cpu = origin->cpu,
                                    .flags = SYNC_BY_TID};
        memcpy(sync.name, origin->name, sizeof sync.name);
        staged->sync = (struct sync_record){record_head(RECORD_SIZED, time), {SIZED_SYNC, sizeof sync}, sync};
        staged->head = record_head(kind, time);
        size += sizeof staged->head;
        size_t skipped = goes_on(writer, buffer, &ring, &sync, size) ? sizeof staged->sync : 0;
        const char *bytes = (const char *)staged + skipped;
        size += sizeof staged->sync - skipped;

        is_written = false;
        for (int naps = 0;
             LOAD(instance->live->trail.header->lossless) && naps < MOST_NAPS && !writer->dropped &&
             !(is_written = pool_append(&ring, false, bytes, size, is_counted));
             naps++)
            nap();
        is_written = is_written || pool_append(&ring, instance->settings.options & OPTION_OVERWRITE, bytes,
                                               size, is_counted);
        writer->sync = skipped ? writer->sync : sync;
        writer->serial = is_written ? buffer->place.serial : 0;
        writer->commit = LOAD(ring.cursor->commit);
    }
    if (is_written)
        writer->dropped = 0;
    else
        collector_note_loss(writer, is_counted);
    return time;
}

uint64_t collector_write_entry(struct collector_writer *writer, const struct origin *origin,
                               uint32_t function)
{
    struct staged staged;
    memcpy(staged.rest, &function, sizeof function);
    return append(writer, origin, RECORD_ENTRY, &staged, sizeof function, true);
}

uint64_t collector_write_wide(struct collector_writer *writer, const struct origin *origin,
                              enum wide_type type, uint32_t function, uint64_t value)
{
    struct staged staged;
    memcpy(staged.rest, &(struct wide_record){function | (uint32_t)type << FUNCTION_ID_BITS, value},
           sizeof(struct wide_record));
    return append(writer, origin, RECORD_WIDE, &staged, sizeof(struct wide_record), wide_is_counted(type));
}

void collector_write_event(void *writer, const struct origin *origin, uint16_t id, struct event_record record)
{
    struct staged staged;
    size_t size = min_u64(record.size, FTRAIL_RECORD_MAX_BYTES) - FTRAIL_COMMON_BYTES;
    struct sized_record sized = {id, (uint16_t)round_up(size, sizeof(uint32_t))};
    memset(mempcpy(mempcpy(staged.rest, &sized, sizeof sized), record.bytes + FTRAIL_COMMON_BYTES, size), 0,
           sized.payload_bytes - size);
    append(writer, origin, RECORD_SIZED, &staged, sizeof sized + sized.payload_bytes, true);
}
