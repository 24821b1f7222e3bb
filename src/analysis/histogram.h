/* A histogram of durations that is accurate to 1%, and whose memory does not grow with their number. Each
 * power of two is an octave, which is divided into equal steps. */
#pragma once

#include "base/memory.h"

#define HISTOGRAM_STEP_BITS 6
#define HISTOGRAM_STEPS (1 << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_OCTAVES (64 - HISTOGRAM_STEP_BITS + 1)

/* A zeroed struct is empty. */
struct histogram {
    uint64_t count;
    uint64_t least;
    uint64_t most;
    uint64_t **octaves; /* each is made when it is first needed */
};

void histogram_deinit(struct histogram *histogram);
uint64_t *histogram_make_octave(struct histogram *histogram, unsigned octave);

ALWAYS_INLINE uint64_t *histogram_octave(struct histogram *histogram, unsigned octave)
{
    return LIKELY(histogram->octaves && histogram->octaves[octave])
               ? histogram->octaves[octave]
               : histogram_make_octave(histogram, octave);
}

/* The count of the step that `value` falls in. The first two octaves have a step for each value. */
ALWAYS_INLINE uint64_t *histogram_step(struct histogram *histogram, uint64_t value)
{
    unsigned shift = 63 - HISTOGRAM_STEP_BITS - (unsigned)__builtin_clzll(value | HISTOGRAM_STEPS);
    return &histogram_octave(histogram,
                             shift + (value >= HISTOGRAM_STEPS))[value >> shift & (HISTOGRAM_STEPS - 1)];
}

ALWAYS_INLINE void histogram_add(struct histogram *histogram, uint64_t value, uint64_t times)
{
    uint64_t *step = histogram_step(histogram, value);
    histogram->least = histogram->count ? min_u64(histogram->least, value) : value;
    histogram->count += times;
    histogram->most = max_u64(histogram->most, value);
    *step += times;
}

void histogram_merge(struct histogram *into, const struct histogram *from);

/* Returns the smallest value such that this many thousandths of the values are at or below it. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned thousandths);
