/* Appends a record from outside the traced programs, to a ring of the pool. */
#pragma once

#include "shm/live_instance.h"

#include <ftrail/abi.h>

#define POOL_FIELDS_MAX_BYTES (FTRAIL_RECORD_MAX_BYTES - FTRAIL_COMMON_BYTES - RECORD_WIDE_BYTES)

struct pool_record {
    struct sync_payload sync; /* pool_write() sets its time */
    uint16_t event;
    const void *fields; /* those after the common ones */
    size_t size;
    bool ends_thread;
};

/* Whether tracing_on and tracing_cpumask allow a record from that CPU. */
static inline bool pool_is_open(const struct live_instance *instance, uint32_t cpu)
{
    return LOAD(instance->head->on) && !instance_excludes(instance->head, cpu);
}

/* Allocates a ring's memory now, which would otherwise delay the first write by milliseconds. */
void pool_prepare(struct live_instance *instance);

/*
 * Only one thread of a process may call this at a time, since a ring's lock holds just a pid. It returns
 * -EBADF if the ring is full. A record that fails for any reason is counted as dropped.
 */
int pool_write(struct live_instance *instance, struct pool_record record);

/* Takes the lock of a pool ring, and gives the ring its memory. Returns -EBUSY if another writer has it. */
int pool_lock_ring(const struct live_instance *instance, const struct trace_buffer *buffer,
                   const struct ring *ring);
