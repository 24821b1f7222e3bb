#include "ring/trace_buffer.h"

#define SMALL_RING_DIVISOR 64
#define MIN_SUBS 2
#define PREFERRED_SUBS 16

struct bank_shape bank_shape_for(uint32_t cpus, uint64_t kb)
{
    uint64_t bytes = min_u64(kb, BANK_MAX_BYTES / KB) * KB;
    uint32_t sub_bytes = SUB_BUFFER_MAX_BYTES;
    while (sub_bytes > SUB_BUFFER_MIN_BYTES && bytes / sub_bytes < PREFERRED_SUBS)
        sub_bytes /= 2;
    uint64_t subs = max_u64(round_up(bytes, sub_bytes) / sub_bytes, MIN_SUBS);
    return (struct bank_shape){.cpus = cpus, .sub_bytes = sub_bytes, .subs_per_cpu = (uint32_t)subs};
}

bool bank_valid(const struct bank_shape *shape)
{
    return shape->cpus >= 1 && shape->cpus <= BANK_MAX_CPUS && shape->sub_bytes >= SUB_BUFFER_MIN_BYTES &&
           shape->sub_bytes <= SUB_BUFFER_MAX_BYTES && (shape->sub_bytes & (shape->sub_bytes - 1)) == 0 &&
           shape->subs_per_cpu >= MIN_SUBS && bank_bytes(shape, bank_streams(shape)) <= BANK_MAX_BYTES;
}

uint64_t bank_bytes(const struct bank_shape *shape, uint32_t streams)
{
    uint64_t large = min_u64(streams, shape->cpus) +
                     min_u64(excess_over(streams, bank_ready_streams(shape)), bank_large_pool_rings(shape));
    uint64_t small_subs = max_u64(shape->subs_per_cpu / SMALL_RING_DIVISOR, MIN_SUBS);
    uint64_t subs = large * shape->subs_per_cpu + (streams - large) * small_subs;
    return round_up(bank_streams(shape) * sizeof(struct stream_cursor), shape->sub_bytes) +
           subs * shape->sub_bytes;
}

struct ring bank_ring(const struct bank *bank, uint32_t stream)
{
    const struct bank_shape *shape = &bank->place.shape;
    uint64_t start = bank_bytes(shape, stream);
    return (struct ring){
        .cursor = bank_cursor(bank, stream),
        .bank = bank->bytes,
        .offset = (uint32_t)start,
        .sub_bytes = shape->sub_bytes,
        .sub_count = (uint32_t)((bank_bytes(shape, stream + 1) - start) / shape->sub_bytes),
    };
}

uint64_t bank_dropped(const struct bank *bank)
{
    uint64_t dropped = 0;
    for (uint32_t stream = 0; stream < bank->streams; stream++)
        dropped += LOAD(bank_cursor(bank, stream)->dropped);
    return dropped;
}
