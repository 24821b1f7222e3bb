#include "analysis/histogram.h"

void histogram_deinit(struct histogram *histogram)
{
    for (unsigned octave = 0; histogram->octaves && octave < HISTOGRAM_OCTAVES; octave++)
        free(histogram->octaves[octave]);
    free(histogram->octaves);
}

uint64_t *histogram_make_octave(struct histogram *histogram, unsigned octave)
{
    if (!histogram->octaves)
        histogram->octaves = allocate_zeroed(HISTOGRAM_OCTAVES, sizeof *histogram->octaves);
    return histogram->octaves[octave] = allocate_zeroed(HISTOGRAM_STEPS, sizeof **histogram->octaves);
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    if (!from->count)
        return;
    for (unsigned octave = 0; octave < HISTOGRAM_OCTAVES; octave++)
        for (unsigned step = 0; from->octaves[octave] && step < HISTOGRAM_STEPS; step++)
            histogram_octave(into, octave)[step] += from->octaves[octave][step];
    into->least = into->count ? min_u64(into->least, from->least) : from->least;
    into->count += from->count;
    into->most = max_u64(into->most, from->most);
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned thousandths)
{
    uint64_t rank = (histogram->count * thousandths + 999) / 1000;
    uint64_t seen = 0;
    for (unsigned octave = 0; rank < histogram->count && octave < HISTOGRAM_OCTAVES; octave++) {
        for (uint64_t step = 0; histogram->octaves[octave] && step < HISTOGRAM_STEPS; step++) {
            if ((seen += histogram->octaves[octave][step]) < rank)
                continue;
            uint64_t middle =
                octave ? ((HISTOGRAM_STEPS + step) << (octave - 1)) + (UINT64_C(1) << (octave - 1)) / 2
                       : step;
            return min_u64(max_u64(middle, histogram->least), histogram->most);
        }
    }
    return histogram->most;
}
