/*
 *  calls │ ▄█▄
 *        │▄███▄▂▁    ▁ ▁▂ ▁        ▂▄▂
 *        └──┬──────┬──────────┬────────── log(duration)
 *        typical  fence   threshold
 *
 * The *fence* lies where the body of the distribution ends. Beyond it, any machine has calls that were only
 * interrupted. So the *threshold* leaves out those that are small beside the worst, and add up to little.
 */
#include "analysis/why/tail.h"

#include <math.h>

/* A body with no gap after it ends at this multiple of the median at least, and further if it is wide. */
#define LEAST_FENCE 3
#define WIDTH_POWER 3
/* A gap spans this ratio, ends at twice the median or more, and has a tenth as many calls as lie beyond. */
#define GAP_RATIO 1.6
#define GAP_SPARSENESS 10
#define LEAST_BEYOND_GAP 5
/* A gap as wide as this counts however few calls lie beyond. */
#define WIDE_GAP_RATIO 5
/* The slow calls are within this ratio of the one at that rank, and have this share of the tail's time. */
#define REFERENCE_RANK 5
#define REFERENCE_RATIO 8
#define LEAST_SHARE 0.75

struct duration_step {
    uint64_t from;
    uint64_t count;
    uint64_t beyond; /* the calls in this step and the later ones */
};

struct duration_steps {
    ARRAY(struct duration_step) all;
};

static struct duration_steps steps_of(const struct histogram *durations)
{
    struct duration_steps steps = {0};
    uint64_t beyond = durations->count;
    for (unsigned octave = 0; octave < HISTOGRAM_OCTAVES; octave++) {
        for (uint64_t step = 0; durations->octaves[octave] && step < HISTOGRAM_STEPS; step++) {
            uint64_t count = durations->octaves[octave][step];
            uint64_t from = octave ? (HISTOGRAM_STEPS + step) << (octave - 1) : step;
            if (count)
                ARRAY_PUSH(steps.all, (struct duration_step){from, count, beyond});
            beyond -= count;
        }
    }
    return steps;
}

/* The index of the first step from `duration` on, which may be their count. */
static size_t step_from(const struct duration_steps *steps, double duration)
{
    size_t index = 0;
    while (index < steps->all.count && (double)steps->all.items[index].from < duration)
        index++;
    return index;
}

/* How many times longer than the step before it a step is. */
static double rise_to(const struct duration_steps *steps, size_t index)
{
    return (double)steps->all.items[index].from / (double)max_u64(steps->all.items[index - 1].from, 1);
}

static bool follows_gap(const struct duration_steps *steps, size_t index)
{
    const struct duration_step *step = &steps->all.items[index];
    uint64_t within =
        steps->all.items[step_from(steps, (double)step->from / GAP_RATIO)].beyond - step->beyond;
    return rise_to(steps, index) >= WIDE_GAP_RATIO ||
           (step->beyond >= LEAST_BEYOND_GAP && within * GAP_SPARSENESS <= step->beyond);
}

static size_t find_fence(const struct duration_steps *steps, const struct histogram *durations, double median)
{
    /* A tail with many calls reaches into the upper percentiles, so the narrowest measure of the body counts.
     */
    double lower = median / (double)max_u64(histogram_percentile(durations, 250), 1);
    double upper = (double)histogram_percentile(durations, 750) / median;
    double width = fmin(pow(fmin(lower, upper), 2 * WIDTH_POWER),
                        pow((double)histogram_percentile(durations, 900) / median, WIDTH_POWER));
    size_t end = step_from(steps, median * fmax(LEAST_FENCE, width));
    size_t index = max_u64(step_from(steps, 2 * median), 1);
    while (index < end && !follows_gap(steps, index))
        index++;
    return index;
}

static double extra_from(const struct duration_steps *steps, size_t first, double median)
{
    double extra = 0;
    for (size_t index = first; index < steps->all.count; index++)
        extra += ((double)steps->all.items[index].from - median) * (double)steps->all.items[index].count;
    return extra;
}

static size_t find_threshold(const struct duration_steps *steps, size_t fence, double median,
                             double interruption)
{
    const struct duration_step *items = steps->all.items;
    size_t reference = steps->all.count - 1;
    while (reference > fence && items[reference].beyond < REFERENCE_RANK)
        reference--;
    size_t first = max_u64(step_from(steps, (double)items[reference].from / REFERENCE_RATIO), fence);
    size_t floor = max_u64(step_from(steps, median + interruption), fence);
    double wanted = LEAST_SHARE * extra_from(steps, floor, median);
    for (double extra = extra_from(steps, first, median); first > floor && extra < wanted;) {
        first--;
        extra += ((double)items[first].from - median) * (double)items[first].count;
    }
    /* It must not cut through a cluster, so it goes down to the widest gap nearby. */
    size_t best = first;
    for (size_t index = first; index >= fence && items[index].from >= items[first].from / 2; index--)
        best = rise_to(steps, index) > rise_to(steps, best) ? index : best;
    return best;
}

struct tail tail_of(const struct histogram *durations, uint64_t interruption)
{
    struct tail tail = {.fence = NO_TAIL, .threshold = NO_TAIL};
    if (!durations->count)
        return tail;
    tail.typical = histogram_percentile(durations, 500);
    double median = (double)max_u64(tail.typical, 1);
    struct duration_steps steps = steps_of(durations);
    tail.total = extra_from(&steps, 0, 0);
    size_t fence = find_fence(&steps, durations, median);
    if (durations->count >= TAIL_LEAST_CALLS && fence < steps.all.count) {
        size_t first = find_threshold(&steps, fence, median, (double)interruption);
        tail.fence = steps.all.items[fence].from;
        tail.threshold = steps.all.items[first].from;
        tail.count = steps.all.items[first].beyond;
        tail.extra = extra_from(&steps, first, median);
    }
    free(steps.all.items);
    return tail;
}
