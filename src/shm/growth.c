#include "shm/growth.h"

#include "base/pages.h"

#include <fcntl.h>

#define FIRST_SHADOW_STACKS 256
#define SHADOW_STACKS_STEP 128
/* This is divided among the CPUs. A busy thread takes some 2 ms to fill a megabyte. */
#define FIRST_RING_BYTES (8 * MB)
#define FIRST_RING_MIN_BYTES (512 * KB)
#define RING_STEP_BYTES (1 * MB)
/* A ring that has filled this much is in use. */
#define IN_USE_BYTES (256 * KB)

int growth_begin_shadow_stacks(struct trail *trail, int fd, bool all_at_once)
{
    uint32_t shadow_stacks = all_at_once ? SHADOW_STACK_COUNT : FIRST_SHADOW_STACKS;
    int failure =
        posix_fallocate(fd, 0, (off_t)(TRAIL_SHADOW_STACKS_OFFSET + shadow_stacks * SHADOW_STACK_BYTES));
    for (uint32_t shadow = shadow_stacks; shadow < SHADOW_STACK_COUNT && !failure; shadow++)
        trail->header->shadow_stack_owners[shadow] = OWNER_NOT_READY;
    return -failure;
}

int growth_begin_buffer(const struct trace_buffer *buffer, int fd, const struct settings *settings,
                        bool all_at_once)
{
    const struct buffer_shape *shape = &buffer->place.shape;
    uint64_t first_subs = max_u64(FIRST_RING_BYTES / shape->cpus, FIRST_RING_MIN_BYTES) / shape->sub_bytes;
    uint64_t start = 0;
    for (uint32_t stream = 0; stream < buffer_ready_streams(shape); stream++) {
        uint32_t unready = 0;
        if (stream < shape->cpus)
            unready = (uint32_t)excess_over(
                shape->subs_per_cpu,
                all_at_once ? buffer_subs_for(shape->sub_bytes, settings_ring_kb(settings, stream))
                            : first_subs);
        uint64_t end = buffer_bytes(shape, stream + 1);
        int failure = posix_fallocate(fd, (off_t)(buffer->place.offset + start),
                                      (off_t)(end - (uint64_t)unready * shape->sub_bytes - start));
        if (failure)
            return -failure;
        buffer_cursor(buffer, stream)->unready = unready;
        start = end;
    }
    return 0;
}

static enum growth give_up(struct trail *trail, const struct trace_buffer *buffer)
{
    uint64_t missing = 0;
    for (uint32_t stream = 0; stream < buffer->place.shape.cpus; stream++)
        missing += (uint64_t)LOAD(buffer_cursor(buffer, stream)->unready) * buffer->place.shape.sub_bytes;
    FETCH_ADD(trail->header->loss_counters[LOSS_NOT_GROWN], missing);
    return GROWTH_DONE;
}

/* Each step returns whether it grew, or -errno. It sets `complete` to false if more is left. */

static int grow_shadow_stacks(struct trail *trail, bool unused_too, bool *complete)
{
    uint32_t *owners = trail->header->shadow_stack_owners;
    uint32_t ready = SHADOW_STACK_COUNT;
    while (ready > FIRST_SHADOW_STACKS && LOAD(owners[ready - SHADOW_STACKS_STEP]) == OWNER_NOT_READY)
        ready -= SHADOW_STACKS_STEP;
    *complete &= ready == SHADOW_STACK_COUNT;
    /* Threads take the lowest free shadow stack, so this one's use shows that the program has many. */
    if (ready == SHADOW_STACK_COUNT || (!unused_too && !LOAD(owners[FIRST_SHADOW_STACKS / 8])))
        return 0;
    int result = pages_populate(&trail->shadow_stacks[ready], SHADOW_STACKS_STEP * SHADOW_STACK_BYTES);
    for (uint32_t shadow = ready; shadow < ready + SHADOW_STACKS_STEP && result == 0; shadow++)
        STORE_RELEASE(owners[shadow], 0);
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
        pages_populate(ring->buffer + ring->offset + (size_t)(ring->sub_count - unready) * ring->sub_bytes,
                       (size_t)step * ring->sub_bytes);
    if (result < 0)
        return result;
    STORE_RELEASE(ring->cursor->unready, unready - step);
    return 1;
}

enum growth growth_continue(struct trail *trail, const struct trace_buffer *buffer, bool unused_too)
{
    bool complete = true;
    int result = grow_shadow_stacks(trail, unused_too, &complete);
    bool grew = result > 0;
    for (uint32_t stream = 0; stream < buffer->place.shape.cpus && result >= 0; stream++) {
        struct ring ring = buffer_ring(buffer, stream);
        result = grow_ring(&ring, unused_too && !grew, &complete);
        grew |= result > 0;
    }
    if (result < 0)
        return give_up(trail, buffer);
    if (grew)
        return GROWTH_BUSY;
    return complete ? GROWTH_DONE : GROWTH_WAITING;
}
