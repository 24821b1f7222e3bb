/*
 * A bank is one set of rings. All of its geometry follows from three numbers:
 *
 *   cursors | a ring per CPU | spare pool rings | the other pool rings
 *
 * Writers with rseq use their CPU's ring. The rest borrow a pool ring for each record. The spare rings serve
 * the odd writer in a process that has rseq, such as a vfork child. The others get their memory only when a
 * process without rseq joins.
 */
#pragma once

#include "clock/clock.h"
#include "ring/ring.h"

#define BANK_MAX_CPUS 1024
#define BANK_POOL_RINGS 64
#define BANK_SPARE_RINGS 4
#define BANK_POOL_CPUS 8
#define BANK_MAX_STREAMS (BANK_MAX_CPUS + BANK_POOL_RINGS)
/* Offsets in a commit word have 32 bits. */
#define BANK_MAX_BYTES (4095 * MB)

struct bank_shape {
    uint32_t cpus;
    uint32_t sub_bytes;
    uint32_t subs_per_cpu;
};

/* The nearest shape with at least `kb` for each CPU. Check it with bank_valid(). */
struct bank_shape bank_shape_for(uint32_t cpus, uint64_t kb);
bool bank_valid(const struct bank_shape *shape);

static inline uint32_t bank_streams(const struct bank_shape *shape)
{
    return shape->cpus + BANK_POOL_RINGS;
}

/* The streams that have memory from the start. */
static inline uint32_t bank_ready_streams(const struct bank_shape *shape)
{
    return shape->cpus + BANK_SPARE_RINGS;
}

/*
 * A pool needs many rings, for threads that were preempted while they held one, but few are ever busy. This
 * many, right after the spare ones, are as large as a CPU's.
 */
static inline uint32_t bank_large_pool_rings(const struct bank_shape *shape)
{
    return (uint32_t)min_u64(shape->cpus, BANK_POOL_CPUS) * 2;
}

/* Which of the large pool rings a writer on `cpu` tries first. */
static inline uint32_t bank_favourite_pool_ring(const struct bank_shape *shape, uint32_t cpu)
{
    return cpu < shape->cpus ? cpu % BANK_POOL_CPUS * 2 : 0;
}

/* Where a bank lies in the trail. A new clock or size takes a new bank. */
struct bank_place {
    uint64_t offset;
    uint32_t serial; /* trail-wide, from 1 */
    struct bank_shape shape;
    struct clock_plan clock;
    struct clock_point created;
};

/* One process's mapping of it. */
struct bank {
    struct bank_place place;
    uint8_t *bytes;
    uint32_t streams; /* how many of them are mapped */
};

static inline struct stream_cursor *bank_cursor(const struct bank *bank, uint32_t stream)
{
    return (struct stream_cursor *)bank->bytes + stream;
}

/* A CPU's records before this time are cleared or consumed. One past the last CPU stands for an unknown one.
 */
static inline uint64_t *bank_read_until(const struct bank *bank, uint32_t cpu)
{
    return &bank_cursor(bank, cpu)->read_until;
}

#define BANK_SET_LIMIT 4

/* An instance's banks, all of one shape and clock. It has more than one only for snapshots. */
struct bank_set {
    uint16_t id;
    uint32_t count;
    struct bank items[BANK_SET_LIMIT];
};

static inline const struct bank *bank_set_find(const struct bank_set *banks, uint32_t serial)
{
    for (const struct bank *bank = banks->items; bank < banks->items + banks->count; bank++)
        if (bank->place.serial == serial)
            return bank;
    return NULL;
}

/* The size of the bank up to the end of its first `streams` streams. */
uint64_t bank_bytes(const struct bank_shape *shape, uint32_t streams);
struct ring bank_ring(const struct bank *bank, uint32_t stream);
uint64_t bank_dropped(const struct bank *bank);
