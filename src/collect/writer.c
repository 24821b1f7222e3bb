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

/* Under --lossless, it waits for the recorder to make room, unless records have been lost already. */
static int append_when_possible(struct collector_writer *writer, const struct ring *ring,
                                const struct sync_payload *sync, struct encoded_records record)
{
    const struct live_instance *instance = writer->instance;
    bool waits = LOAD(instance->live->trail.header->lossless) && !writer->dropped;
    for (int naps = 0; waits && naps < MOST_NAPS; naps++, nap())
        if (ring_append(ring, &writer->run, sync, record, false) == 0)
            return 0;
    return ring_append(ring, &writer->run, sync, record, instance->settings.options & OPTION_OVERWRITE);
}

/* The record has been encoded with the time `writer->last_time`. */
static void append(struct collector_writer *writer, const struct origin *origin,
                   struct encoded_records record)
{
    const struct trace_buffer *buffer = buffer_for(writer->instance, writer->last_time);
    struct ring ring = buffer ? buffer_ring(buffer, own_stream(buffer)) : (struct ring){0};
    if (!buffer || !hold_ring(writer->instance, buffer, &ring)) {
        collector_note_loss(writer, record.is_counted);
        return;
    }
    if (writer->serial != buffer->place.serial)
        writer->run = (struct open_run){0};
    writer->serial = buffer->place.serial;
    struct sync_payload sync = {.time = writer->last_time,
                                .thread = thread_id_from_tid(origin->tid),
                                .tid = origin->tid,
                                .pid = origin->pid,
                                .depth = origin->context,
                                .dropped = writer->dropped,
                                .cpu = origin->cpu,
                                .flags = SYNC_BY_TID};
    memcpy(sync.name, origin->name, sizeof sync.name);
    if (append_when_possible(writer, &ring, &sync, record) == 0)
        writer->dropped = 0;
    else
        collector_note_loss(writer, record.is_counted);
}

static uint64_t advance_time(struct collector_writer *writer, const struct origin *origin)
{
    return writer->last_time = max_u64(origin->time, writer->last_time);
}

uint64_t collector_write_entry(struct collector_writer *writer, const struct origin *origin,
                               uint32_t function)
{
    uint32_t words[WORDS_IN(RECORD_ENTRY_BYTES)];
    uint32_t *end = encode_entry(words, advance_time(writer, origin), function);
    append(writer, origin, (struct encoded_records){words, end, true});
    return writer->last_time;
}

uint64_t collector_write_wide(struct collector_writer *writer, const struct origin *origin,
                              enum wide_type type, uint32_t function, uint64_t value)
{
    uint32_t words[WORDS_IN(RECORD_WIDE_BYTES)];
    uint32_t *end = encode_wide(words, advance_time(writer, origin), type, function, value);
    append(writer, origin, (struct encoded_records){words, end, wide_is_counted(type)});
    return writer->last_time;
}

void collector_write_event(void *writer, const struct origin *origin, uint16_t id, struct event_record record)
{
    uint32_t words[WORDS_IN(FTRAIL_RECORD_MAX_BYTES)];
    uint32_t *end = encode_event(words, advance_time(writer, origin), id, record.bytes + FTRAIL_COMMON_BYTES,
                                 min_u64(record.size, FTRAIL_RECORD_MAX_BYTES) - FTRAIL_COMMON_BYTES);
    append(writer, origin, (struct encoded_records){words, end, true});
}
