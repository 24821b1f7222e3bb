#include "shm/growth.h"

#include "base/pages.h"

#include <fcntl.h>

#define FIRST_SLOTS 256
#define SLOTS_STEP 128
/* Shared among the CPUs. A busy thread takes some 2 ms to fill a megabyte. */
#define FIRST_RING_BYTES (8 * MB)
#define FIRST_RING_MIN_BYTES (512 * KB)
#define RING_STEP_BYTES (1 * MB)
/* A ring that has filled this much is in use. */
#define IN_USE_BYTES (256 * KB)

int growth_begin_slots(struct trail *trail, int fd, bool all_at_once)
{
    uint32_t slots = all_at_once ? SLOT_COUNT : FIRST_SLOTS;
    int failure = posix_fallocate(fd, 0, (off_t)(TRAIL_SLOTS_OFFSET + slots * SLOT_BYTES));
    for (uint32_t slot = slots; slot < SLOT_COUNT && !failure; slot++)
        trail->header->slot_owners[slot] = OWNER_NOT_READY;
    return -failure;
}

int growth_begin_bank(const struct bank *bank, int fd, bool all_at_once)
{
    const struct bank_shape *shape = &bank->place.shape;
    uint64_t first_subs = max_u64(FIRST_RING_BYTES / shape->cpus, FIRST_RING_MIN_BYTES) / shape->sub_bytes;
    uint32_t unready = all_at_once ? 0 : (uint32_t)excess_over(shape->subs_per_cpu, first_subs);
    int failure = 0;
    uint64_t start = 0;
    for (uint32_t stream = 0; stream < bank_ready_streams(shape) && !failure; stream++) {
        uint64_t end = bank_bytes(shape, stream + 1);
        uint64_t left_out = stream < shape->cpus ? (uint64_t)unready * shape->sub_bytes : 0;
        failure = posix_fallocate(fd, (off_t)(bank->place.offset + start), (off_t)(end - left_out - start));
        start = end;
    }
    for (uint32_t stream = 0; stream < shape->cpus && !failure; stream++)
        bank_cursor(bank, stream)->unready = unready;
    return -failure;
}

static enum growth give_up(struct trail *trail, const struct bank *bank)
{
    uint64_t missing = 0;
    for (uint32_t stream = 0; stream < bank->place.shape.cpus; stream++)
        missing += (uint64_t)LOAD(bank_cursor(bank, stream)->unready) * bank->place.shape.sub_bytes;
    FETCH_ADD(trail->header->tallies[TALLY_NOT_GROWN], missing);
    return GROWTH_DONE;
}

/* Each step returns whether it grew, or -errno. It sets `complete` to false if more is left. */

static int grow_slots(struct trail *trail, bool unused_too, bool *complete)
{
    uint32_t *owners = trail->header->slot_owners;
    uint32_t ready = SLOT_COUNT;
    while (ready > FIRST_SLOTS && LOAD(owners[ready - SLOTS_STEP]) == OWNER_NOT_READY)
        ready -= SLOTS_STEP;
    *complete &= ready == SLOT_COUNT;
    /* Threads take the lowest free slot. */
    if (ready == SLOT_COUNT || (!unused_too && !LOAD(owners[FIRST_SLOTS / 8])))
        return 0;
    int result = pages_populate(&trail->slots[ready], SLOTS_STEP * SLOT_BYTES);
    for (uint32_t slot = ready; slot < ready + SLOTS_STEP && result == 0; slot++)
        STORE_RELEASE(owners[slot], 0);
    return result < 0 ? result : 1;
}

static int grow_ring(const struct ring *ring, bool unused_too, bool *complete)
{
    uint32_t unready = (uint32_t)min_u64(LOAD(ring->cursor->unready), ring->sub_count);
    *complete &= !unready;
    uint64_t commit = LOAD(ring->cursor->commit);
    bool in_use = ring_holds(ring, commit) &&
                  (commit >> COMMIT_LAP_SHIFT || commit_offset(commit) - ring->offset > IN_USE_BYTES);
    if (!unready || !(in_use || unused_too))
        return 0;
    uint32_t step = (uint32_t)min_u64(unready, RING_STEP_BYTES / ring->sub_bytes);
    int result =
        pages_populate(ring->bank + ring->offset + (size_t)(ring->sub_count - unready) * ring->sub_bytes,
                       (size_t)step * ring->sub_bytes);
    if (result < 0)
        return result;
    STORE_RELEASE(ring->cursor->unready, unready - step);
    return 1;
}

enum growth growth_continue(struct trail *trail, const struct bank *bank, bool unused_too)
{
    bool complete = true;
    int result = grow_slots(trail, unused_too, &complete);
    bool grew = result > 0;
    for (uint32_t stream = 0; stream < bank->place.shape.cpus && result >= 0; stream++) {
        struct ring ring = bank_ring(bank, stream);
        result = grow_ring(&ring, unused_too && !grew, &complete);
        grew |= result > 0;
    }
    if (result < 0)
        return give_up(trail, bank);
    return grew ? GROWTH_BUSY : complete ? GROWTH_DONE : GROWTH_WAITING;
}
