/* When a recorder that is not waited for falls behind, only counts the hottest leaves, so as to lose nothing.
 */
#pragma once

#include "ring/ring.h"
#include "runtime/levels/sample.h"

#define BACKLOG_PARTS 64
/* The recorder is behind when this many BACKLOG_PARTS of a ring wait for it. */
#define BACKLOG_BEHIND (BACKLOG_PARTS / 4)

/* How many BACKLOG_PARTS of the ring wait for the recorder, while writers fill the sub-buffer `newest`. */
static inline uint32_t backlog_of(const struct ring *ring, uint64_t newest)
{
    uint64_t consumed = LOAD(ring->cursor->consumed);
    uint32_t unready = (uint32_t)min_u64(LOAD(ring->cursor->unready), ring->sub_count - 1);
    /* Writers skip the sub-buffers that have no memory yet. */
    bool has_wrapped = (newest - 1) / ring->sub_count != (consumed ? consumed - 1 : 0) / ring->sub_count;
    uint64_t waiting = excess_over(excess_over(newest, consumed + 1), has_wrapped ? unready : 0);
    return (uint32_t)(min_u64(waiting, ring->sub_count) * BACKLOG_PARTS / (ring->sub_count - unready));
}

/* The greatest backlog_of() among the rings of the instance that traces functions. */
uint32_t backlog_now(void);

/* Under the runtime's lock, after steps_prepare(). `sample` is this round's, or NULL if none has been taken.
 */
void backlog_round(uint32_t backlog, const struct sample_size *sample);
