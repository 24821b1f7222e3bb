#include "ring/trace_buffer.h"

#define SMALL_RING_DIVISOR 64
#define MIN_SUBS 2
#define PREFERRED_SUBS 16

uint32_t buffer_subs_for(uint32_t sub_bytes, uint64_t kb)
{
    return (uint32_t)max_u64(round_up(min_u64(kb, BUFFER_MAX_BYTES / KB) * KB, sub_bytes) / sub_bytes,
                             MIN_SUBS);
}

struct buffer_shape buffer_shape_for(uint32_t cpus, uint64_t kb)
{
    uint64_t bytes = min_u64(kb, BUFFER_MAX_BYTES / KB) * KB;
    uint32_t sub_bytes = SUB_BUFFER_MAX_BYTES;
    while (sub_bytes > SUB_BUFFER_MIN_BYTES && bytes / sub_bytes < PREFERRED_SUBS)
        sub_bytes /= 2;
    return (struct buffer_shape){cpus, sub_bytes, buffer_subs_for(sub_bytes, kb)};
}

bool buffer_valid(const struct buffer_shape *shape)
{
    return shape->cpus >= 1 && shape->cpus <= BUFFER_MAX_CPUS && shape->sub_bytes >= SUB_BUFFER_MIN_BYTES &&
           shape->sub_bytes <= SUB_BUFFER_MAX_BYTES && (shape->sub_bytes & (shape->sub_bytes - 1)) == 0 &&
           shape->subs_per_cpu >= MIN_SUBS && buffer_bytes(shape, buffer_streams(shape)) <= BUFFER_MAX_BYTES;
}

uint64_t buffer_bytes(const struct buffer_shape *shape, uint32_t streams)
{
    uint64_t large =
        min_u64(streams, shape->cpus) +
        min_u64(excess_over(streams, buffer_ready_streams(shape)), buffer_large_pool_rings(shape));
    uint64_t small_subs = max_u64(shape->subs_per_cpu / SMALL_RING_DIVISOR, MIN_SUBS);
    uint64_t subs = large * shape->subs_per_cpu + (streams - large) * small_subs;
    return round_up(buffer_streams(shape) * sizeof(struct stream_cursor), shape->sub_bytes) +
           subs * shape->sub_bytes;
}

struct ring buffer_ring(const struct trace_buffer *buffer, uint32_t stream)
{
    const struct buffer_shape *shape = &buffer->place.shape;
    uint64_t start = buffer_bytes(shape, stream);
    return (struct ring){
        .cursor = buffer_cursor(buffer, stream),
        .buffer = buffer->bytes,
        .offset = (uint32_t)start,
        .sub_bytes = shape->sub_bytes,
        .sub_count = (uint32_t)((buffer_bytes(shape, stream + 1) - start) / shape->sub_bytes),
    };
}

uint64_t buffer_dropped(const struct trace_buffer *buffer)
{
    uint64_t dropped = 0;
    for (uint32_t stream = 0; stream < buffer->streams; stream++)
        dropped += LOAD(buffer_cursor(buffer, stream)->dropped);
    return dropped;
}
