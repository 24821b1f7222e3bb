/* How durations are spread, to within 1%, in memory that does not grow with their number. */
#pragma once

#include "base/memory.h"

#define SPREAD_STEP_BITS 6
#define SPREAD_STEPS (1 << SPREAD_STEP_BITS)
#define SPREAD_OCTAVES (64 - SPREAD_STEP_BITS + 1)

/* A zeroed struct is empty. */
struct spread {
    uint64_t count;
    uint64_t least;
    uint64_t most;
    uint64_t **octaves; /* each is made when it is first needed */
};

void spread_deinit(struct spread *spread);
uint64_t *spread_make_octave(struct spread *spread, unsigned octave);

/* The first two octaves have a step for each value. */
ALWAYS_INLINE void spread_add(struct spread *spread, uint64_t value)
{
    unsigned octave = value < SPREAD_STEPS ? 0 : 64 - SPREAD_STEP_BITS - (unsigned)__builtin_clzll(value);
    uint64_t *steps = LIKELY(spread->octaves && spread->octaves[octave]) ? spread->octaves[octave]
                                                                         : spread_make_octave(spread, octave);
    steps[value >> (octave - (octave > 0)) & (SPREAD_STEPS - 1)]++;
    spread->least = spread->count++ ? min_u64(spread->least, value) : value;
    spread->most = max_u64(spread->most, value);
}

/* The least value that this many thousandths are at or below. */
uint64_t spread_percentile(const struct spread *spread, unsigned thousandths);
