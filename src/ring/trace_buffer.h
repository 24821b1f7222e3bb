/*
 * A trace buffer is one set of rings. All of its geometry follows from three numbers:
 *
 *   cursors | a ring per CPU | spare pool rings | the other pool rings
 *
 * Writers with rseq use their CPU's ring. Other writers lock a pool ring for each record. The spare rings
 * serve the occasional such writer in a process that has rseq, such as a vfork child. The other pool rings
 * get their memory only when a process without rseq joins.
 *
 * A CPU whose ring is to be smaller than the others has the same addresses, but no memory for their end.
 */
#pragma once

#include "clock/clock.h"
#include "ring/ring.h"

#define BUFFER_MAX_CPUS 1024
#define BUFFER_POOL_RINGS 64
#define BUFFER_SPARE_RINGS 4
#define BUFFER_POOL_CPUS 8
#define BUFFER_MAX_STREAMS (BUFFER_MAX_CPUS + BUFFER_POOL_RINGS)
/* Offsets in a commit word have 32 bits. */
#define BUFFER_MAX_BYTES (4095 * MB)

struct buffer_shape {
    uint32_t cpus;
    uint32_t sub_bytes;
    uint32_t subs_per_cpu;
};

/* The nearest shape with at least `kb` for each CPU. Check it with buffer_valid(). */
struct buffer_shape buffer_shape_for(uint32_t cpus, uint64_t kb);
/* How many sub-buffers a ring of at least `kb` has. */
uint32_t buffer_subs_for(uint32_t sub_bytes, uint64_t kb);
bool buffer_valid(const struct buffer_shape *shape);

static inline uint32_t buffer_streams(const struct buffer_shape *shape)
{
    return shape->cpus + BUFFER_POOL_RINGS;
}

/* The streams that have memory from the start. */
static inline uint32_t buffer_ready_streams(const struct buffer_shape *shape)
{
    return shape->cpus + BUFFER_SPARE_RINGS;
}

/*
 * A pool needs many rings, because a thread may be preempted while it holds one, but few are ever busy. So
 * only this many, which follow the spare rings, are as large as a CPU's ring.
 */
static inline uint32_t buffer_large_pool_rings(const struct buffer_shape *shape)
{
    return (uint32_t)min_u64(shape->cpus, BUFFER_POOL_CPUS) * 2;
}

/* Which of the large pool rings a writer on `cpu` tries first. */
static inline uint32_t buffer_preferred_pool_ring(const struct buffer_shape *shape, uint32_t cpu)
{
    return cpu < shape->cpus ? cpu % BUFFER_POOL_CPUS * 2 : 0;
}

/* Where a trace buffer lies in the trail. A new clock or size takes a new trace buffer. */
struct buffer_place {
    uint64_t offset;
    uint32_t serial; /* trail-wide, from 1 */
    struct buffer_shape shape;
    struct clock_plan clock;
    struct clock_point created;
};

/* One process's mapping of it. */
struct trace_buffer {
    struct buffer_place place;
    uint8_t *bytes;
    uint32_t streams; /* how many of its rings are mapped */
};

static inline struct stream_cursor *buffer_cursor(const struct trace_buffer *buffer, uint32_t stream)
{
    return (struct stream_cursor *)buffer->bytes + stream;
}

/*
 * A CPU's records from before this time have been cleared or consumed. For records whose CPU is not known,
 * `cpu` is the number of CPUs.
 */
static inline uint64_t *buffer_read_until(const struct trace_buffer *buffer, uint32_t cpu)
{
    return &buffer_cursor(buffer, cpu)->read_until;
}

#define BUFFER_SET_LIMIT 4

/* An instance's trace buffers, all of one shape and clock. It has more than one only for snapshots. */
struct buffer_set {
    uint16_t id;
    uint32_t count;
    struct trace_buffer items[BUFFER_SET_LIMIT];
};

static inline const struct trace_buffer *buffer_set_find(const struct buffer_set *buffers, uint32_t serial)
{
    for (const struct trace_buffer *buffer = buffers->items; buffer < buffers->items + buffers->count;
         buffer++)
        if (buffer->place.serial == serial)
            return buffer;
    return NULL;
}

/* The size of the trace buffer up to the end of its first `streams` streams. */
uint64_t buffer_bytes(const struct buffer_shape *shape, uint32_t streams);
struct ring buffer_ring(const struct trace_buffer *buffer, uint32_t stream);
uint64_t buffer_dropped(const struct trace_buffer *buffer);
