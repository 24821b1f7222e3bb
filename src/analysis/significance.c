/*
 * This is Westfall and Young's step-down permutation test. If nothing has changed, "old" and "new" are
 * arbitrary labels, and any other split of the runs is as likely to show a large difference as the true one.
 * So a figure's p-value is the fraction of all splits in which it, or any figure that differs less, scores as
 * high as it does in the true split.
 *
 * That assumes nothing about the noise, which is seldom normal, and it allows both for the number of figures
 * and for their moving together. It holds for any score, as long as the score treats all splits alike. The
 * score only decides how small a change can be found. This one orders figures as a t-test of their logarithms
 * would, with each p-value divided by a weight, so that thousands of tiny functions do not drown out the few
 * that have the time.
 */
#include "analysis/significance.h"

#include "base/memory.h"

#include <math.h>

/* If there are more splits than this, so many are drawn at random. */
#define MOST_SPLITS 2000
/* Times are taken to vary by at least this fraction, and by a part of this many nanoseconds, so that a few
 * ticks of the clock that happen to repeat do not look like a sure change. */
#define LEAST_TIME_NOISE 0.005
#define SHORT_TIME_NS 1000
/* These two absorb errors of rounding. */
#define LEAST_UNEXPLAINED 1e-9
#define SAME_SCORE (1 - 1e-5)

struct scored_series {
    struct measured_series *measured;
    const double *deviations; /* from their mean, scaled so that their squares add up to 1 */
    double least_unexplained;
    double weight;
    double score; /* of the true split */
    size_t splits_as_high;
};

static int compare_values(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a;
    int64_t second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

int64_t median_of(const int64_t *values, size_t count)
{
    AUTO_FREE int64_t *sorted = allocate_zeroed(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = values[i];
    qsort(sorted, count, sizeof *sorted, compare_values);
    return sorted[(count - 1) / 2] + (sorted[count / 2] - sorted[(count - 1) / 2]) / 2;
}

/* Stops counting once there are more than MOST_SPLITS. */
static size_t count_splits(struct run_counts runs)
{
    size_t splits = 1;
    for (size_t i = 1; i <= runs.old && splits <= MOST_SPLITS; i++)
        splits = splits * (runs.new + i) / i;
    return splits;
}

bool significance_can_tell(struct run_counts runs)
{
    /* With sides of one size, the split that swaps them scores as high as the true one. */
    return runs.old > 1 && runs.new > 1 &&
           (runs.old == runs.new ? 2 : 1) <= SIGNIFICANCE_LEVEL *(double)count_splits(runs);
}

/* Returns false if the values are all the same. */
static bool prepare(struct scored_series *series, size_t count, enum series_unit unit, double *deviations)
{
    const int64_t *values = series->measured->values;
    double typical = (double)median_of(values, count);
    double offset = unit == SERIES_OF_NS ? SHORT_TIME_NS : 1;
    double mean = 0;
    for (size_t i = 0; i < count; i++) {
        deviations[i] = log1p(((double)values[i] - typical) / (typical + offset));
        mean += deviations[i] / (double)count;
    }
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        deviations[i] -= mean;
        squares += deviations[i] * deviations[i];
    }
    if (squares == 0)
        return false;
    for (size_t i = 0; i < count; i++)
        deviations[i] /= sqrt(squares);
    double noise = unit == SERIES_OF_NS ? LEAST_TIME_NOISE : 0;
    series->deviations = deviations;
    series->least_unexplained = LEAST_UNEXPLAINED + noise * noise * (double)count / squares;
    series->weight = typical + 1;
    return true;
}

/* Half of the weight is shared out evenly, and half by size. In its tail, a t-test's p-value is about the
 * unexplained part of the variance to the power of half the degrees of freedom. */
static void share_out_weights(struct scored_series *series, size_t count, struct run_counts runs)
{
    double mean = 0;
    for (size_t i = 0; i < count; i++)
        mean += series[i].weight / (double)count;
    for (size_t i = 0; i < count; i++)
        series[i].weight = pow(1 + series[i].weight / mean, 2 / (double)(runs.old + runs.new - 2));
}

/* `split` starts with the runs that it takes for the old ones. */
static double score_of(const struct scored_series *series, const size_t *split, struct run_counts runs)
{
    double sum = 0;
    for (size_t i = 0; i < runs.old; i++)
        sum += series->deviations[split[i]];
    double explained = sum * sum * (double)(runs.old + runs.new) / (double)(runs.old * runs.new);
    return series->weight / ((explained < 1 ? 1 - explained : 0) + series->least_unexplained);
}

static int compare_scores(const void *a, const void *b)
{
    double first = ((const struct scored_series *)a)->score;
    double second = ((const struct scored_series *)b)->score;
    return (first > second) - (first < second);
}

/* Steps to the next split in lexical order. The last one stays as it is. */
static void next_split(size_t *split, struct run_counts runs)
{
    size_t moved = runs.old;
    while (moved && split[moved - 1] == runs.new + moved - 1)
        moved--;
    if (!moved)
        return;
    split[moved - 1]++;
    for (size_t i = moved; i < runs.old; i++)
        split[i] = split[i - 1] + 1;
}

static void draw_split(size_t *split, struct run_counts runs, unsigned short seed[3])
{
    for (size_t i = 0; i < runs.old; i++) {
        size_t other = i + (size_t)(erand48(seed) * (double)(runs.old + runs.new - i));
        size_t run = split[other];
        split[other] = split[i];
        split[i] = run;
    }
}

static void find_p_values(struct scored_series *series, size_t count, struct run_counts runs)
{
    AUTO_FREE size_t *split = allocate_zeroed(runs.old + runs.new, sizeof *split);
    for (size_t i = 0; i < runs.old + runs.new; i++)
        split[i] = i;
    for (size_t i = 0; i < count; i++)
        series[i].score = score_of(&series[i], split, runs);
    qsort(series, count, sizeof *series, compare_scores);

    bool tries_all = count_splits(runs) <= MOST_SPLITS;
    size_t splits = tries_all ? count_splits(runs) : MOST_SPLITS;
    unsigned short seed[3] = {1, 2, 3};
    for (size_t tried = 0; tried < splits; tried++) {
        double highest = 0;
        for (size_t i = 0; i < count; i++) {
            double score = score_of(&series[i], split, runs);
            highest = score > highest ? score : highest;
            series[i].splits_as_high += highest >= series[i].score * SAME_SCORE;
        }
        if (tries_all)
            next_split(split, runs);
        else
            draw_split(split, runs, seed);
    }
    /* No figure is surer than one that scored higher. */
    size_t most = 0;
    for (size_t i = count; i-- > 0;) {
        most = max_u64(most, series[i].splits_as_high);
        series[i].measured->p = (double)most / (double)splits;
    }
}

void significance_test(struct measured_series *series, size_t count, struct run_counts runs,
                       enum series_unit unit)
{
    size_t length = runs.old + runs.new;
    AUTO_FREE double *deviations = allocate_zeroed(count * length, sizeof *deviations);
    AUTO_FREE struct scored_series *scored = allocate_zeroed(count, sizeof *scored);
    size_t varying = 0;
    for (size_t i = 0; i < count; i++) {
        series[i].p = 1;
        scored[varying] = (struct scored_series){.measured = &series[i]};
        varying += prepare(&scored[varying], length, unit, &deviations[i * length]);
    }
    share_out_weights(scored, varying, runs);
    find_p_values(scored, varying, runs);
}
