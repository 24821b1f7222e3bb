#include "collect/writer.h"

#include "collect/pool_writer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define RETRY_NS (200 * NS_PER_US)
#define MAX_RETRIES 5000

/* The collector uses the last of the large pool rings, which is no other writer's first choice. */
static uint32_t own_stream(const struct trace_buffer *buffer)
{
    return buffer_ready_streams(&buffer->place.shape) + buffer_large_pool_rings(&buffer->place.shape) - 1;
}

/*
 * A record from before the last buffer swap belongs in the snapshot, so it goes to the previous trace buffer.
 */
static const struct trace_buffer *buffer_for(const struct live_instance *instance, uint64_t time)
{
    const struct buffer_set *buffers = &instance->buffers;
    const struct trace_buffer *buffer = buffer_set_find(buffers, instance_choice(instance->head).serial);
    if (!buffer || !instance->settings.spare_buffers || time >= LOAD(instance->head->swapped_at))
        return buffer;
    return buffer == buffers->items ? &buffers->items[buffers->count - 1] : buffer - 1;
}

static void wait_to_retry(void)
{
    nanosleep(&(struct timespec){.tv_nsec = RETRY_NS}, NULL);
}

/* Takes the ring's lock, unless the collector has it already. */
static int hold_ring(const struct live_instance *instance, const struct trace_buffer *buffer,
                     const struct ring *ring)
{
    static uint64_t own_pid;
    own_pid = own_pid ? own_pid : (uint64_t)getpid();
    int result = LOAD(ring->cursor->holder) == own_pid ? 0 : pool_lock_ring(instance, buffer, ring);
    for (int retries = 0; result == -EBUSY && retries < MAX_RETRIES; retries++, wait_to_retry())
        result = pool_lock_ring(instance, buffer, ring);
    return result;
}

void collector_release_rings(struct collector_writer *writer)
{
    const struct buffer_set *buffers = &writer->instance->buffers;
    for (size_t i = 0; i < buffers->count; i++) {
        const struct trace_buffer *buffer = &buffers->items[i];
        COMPARE_EXCHANGE(buffer_cursor(buffer, own_stream(buffer))->holder, (uint64_t)getpid(), 0);
    }
}

void collector_note_loss(struct collector_writer *writer, uint64_t count)
{
    FETCH_ADD(writer->instance->head->dropped, count);
    writer->dropped = (uint32_t)min_u64(writer->dropped + count, UINT32_MAX);
}

/* In a lossless recording, it waits for the recorder to make room, unless records have been lost already. */
static int append_when_possible(struct collector_writer *writer, const struct ring *ring,
                                const struct sync_payload *sync, struct encoded_records record)
{
    const struct live_instance *instance = writer->instance;
    bool waits = LOAD(instance->live->trail.header->lossless) && !writer->dropped &&
                 !recorder_stands_still(&instance->live->trail.header->waits);
    for (int retries = 0; waits && retries < MAX_RETRIES; retries++, wait_to_retry())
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
    if (!buffer || hold_ring(writer->instance, buffer, &ring) < 0) {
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
