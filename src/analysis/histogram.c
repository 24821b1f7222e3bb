#include "analysis/histogram.h"

void spread_deinit(struct spread *spread)
{
    for (unsigned octave = 0; spread->octaves && octave < SPREAD_OCTAVES; octave++)
        free(spread->octaves[octave]);
    free(spread->octaves);
}

uint64_t *spread_make_octave(struct spread *spread, unsigned octave)
{
    if (!spread->octaves)
        spread->octaves = allocate_zeroed(SPREAD_OCTAVES, sizeof *spread->octaves);
    return spread->octaves[octave] = allocate_zeroed(SPREAD_STEPS, sizeof **spread->octaves);
}

uint64_t spread_percentile(const struct spread *spread, unsigned thousandths)
{
    uint64_t rank = (spread->count * thousandths + 999) / 1000;
    uint64_t seen = 0;
    for (unsigned octave = 0; rank < spread->count && octave < SPREAD_OCTAVES; octave++) {
        for (uint64_t step = 0; spread->octaves[octave] && step < SPREAD_STEPS; step++) {
            if ((seen += spread->octaves[octave][step]) < rank)
                continue;
            uint64_t middle =
                octave ? ((SPREAD_STEPS + step) << (octave - 1)) + (UINT64_C(1) << (octave - 1)) / 2 : step;
            return min_u64(max_u64(middle, spread->least), spread->most);
        }
    }
    return spread->most;
}
