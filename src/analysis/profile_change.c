#include "analysis/profile_change.h"

#include "analysis/run_speed.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A subject has a series of values for each figure, and then one more for each, adjusted. */
#define SERIES_OF_SUBJECT (2 * SUMMED_FIGURES)

/*
 * Counts and times are tested apart, and each test may raise a false alarm. So that the two together raise
 * hardly more than one, counts that vary from run to run must be this many times surer.
 */
#define VARYING_COUNT_PENALTY 10

/* A subject that gets a row. */
struct compared_subject {
    struct function_change row;
    uint32_t subject;
    uint32_t parent;
    int64_t *values; /* series by series, each with a value for every run */
};

struct run_comparison {
    const struct profile_runs *runs;
    struct profile_change *change;
    size_t *first_samples; /* by subject, and one more */
    int64_t *slowness;     /* by run; NULL if it is not known */
    ARRAY(struct compared_subject) compared;
};

static int compare_samples(const void *a, const void *b)
{
    const struct run_sample *first = a;
    const struct run_sample *second = b;
    if (first->subject != second->subject)
        return first->subject < second->subject ? -1 : 1;
    return (first->run > second->run) - (first->run < second->run);
}

/* Sorts the samples by subject. Returns where those of each subject start. */
static size_t *group_samples(struct profile_runs *runs)
{
    size_t *first_samples = allocate_zeroed(runs->subjects.count + 1, sizeof *first_samples);
    if (runs->samples.count)
        qsort(runs->samples.items, runs->samples.count, sizeof *runs->samples.items, compare_samples);
    for (size_t i = 0; i < runs->samples.count; i++)
        first_samples[runs->samples.items[i].subject + 1] = i + 1;
    return first_samples;
}

static int compare_descending(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a;
    int64_t second = *(const int64_t *)b;
    return (first < second) - (first > second);
}

/*
 * The total that a path reaches in as many runs as are half of the smaller side. One slow run does not unfold
 * a path then, but a change does. It must not depend on which runs are old, or it would bias the test.
 */
static uint64_t size_of_path(const struct run_comparison *comparison, uint32_t subject)
{
    size_t first = comparison->first_samples[subject];
    size_t count = comparison->first_samples[subject + 1] - first;
    size_t rank = (min_u64(comparison->change->runs.old, comparison->change->runs.new) - 1) / 2;
    if (rank >= count)
        return 0;
    AUTO_FREE int64_t *totals = allocate_zeroed(count, sizeof *totals);
    for (size_t i = 0; i < count; i++)
        totals[i] = comparison->runs->samples.items[first + i].values[FIGURE_TOTAL];
    qsort(totals, count, sizeof *totals, compare_descending);
    return (uint64_t)totals[rank];
}

static void choose_paths(const struct run_comparison *comparison, struct tree_folding folding,
                         bool *is_chosen)
{
    const struct profile_runs *runs = comparison->runs;
    ARRAY(struct tree_candidate) candidates = {0};
    uint64_t whole = size_of_path(comparison, 0);
    for (uint32_t subject = 0; subject < runs->subjects.count; subject++) {
        uint64_t size = size_of_path(comparison, subject);
        if (!subject || share_of(size, whole) >= folding.min_share)
            ARRAY_PUSH(candidates,
                       (struct tree_candidate){size, runs->subjects.items[subject].depth, subject});
    }
    comparison->change->is_cut = candidates.count > folding.most_rows;
    tree_choose(candidates.items, candidates.count, folding.most_rows, is_chosen);
    free(candidates.items);
}

static struct median_change medians_of(const int64_t *values, struct run_counts runs)
{
    return (struct median_change){median_of(values, runs.old), median_of(values + runs.old, runs.new), 1};
}

/* Takes a figure's series, and fills in the adjusted one. */
static void summarize(const struct run_comparison *comparison, const int64_t *values, int64_t *adjusted,
                      struct figure_change *figure)
{
    struct run_counts runs = comparison->change->runs;
    figure->measured = medians_of(values, runs);
    AUTO_FREE int64_t *distances = allocate_zeroed(runs.old + runs.new, sizeof *distances);
    for (size_t run = 0; run < runs.old + runs.new; run++) {
        distances[run] =
            imaxabs(values[run] - (run < runs.old ? figure->measured.before : figure->measured.after));
        if (comparison->slowness)
            adjusted[run] = time_at_usual_speed(values[run], comparison->slowness[run]);
    }
    figure->spread = median_of(distances, runs.old + runs.new);
    figure->adjusted = medians_of(adjusted, runs);
}

static struct compared_subject compare_subject(const struct run_comparison *comparison, uint32_t subject)
{
    const struct profile_runs *runs = comparison->runs;
    const struct run_subject *about = &runs->subjects.items[subject];
    struct compared_subject compared = {
        .row = {.name = runs->names.names.items[about->name], .depth = about->depth},
        .subject = subject,
        .parent = about->parent,
        .values = allocate_zeroed(SERIES_OF_SUBJECT * runs->runs.count, sizeof *compared.values),
    };
    for (enum figure figure = 0; figure < SUMMED_FIGURES; figure++) {
        struct figure_change *change = &compared.row.figures[figure];
        int64_t *values = &compared.values[figure * runs->runs.count];
        size_t next = comparison->first_samples[subject];
        for (size_t run = 0; run < runs->runs.count; run++) {
            struct mark mark = runs->runs.items[run].marks[figure];
            if (next < comparison->first_samples[subject + 1] && runs->samples.items[next].run == run) {
                values[run] = runs->samples.items[next].values[figure];
                mark = runs->samples.items[next++].marks[figure];
            }
            if (run >= comparison->change->runs.old)
                change->after_mark = mark_worse(change->after_mark, mark);
            change->change_mark = mark_estimated(change->change_mark.reasons | mark.reasons);
        }
        summarize(comparison, values, values + SUMMED_FIGURES * runs->runs.count, change);
    }
    compared.row.is_dropped = compared.row.figures[FIGURE_CALLS].change_mark.reasons & REASONS_OF_STEPS;
    return compared;
}

/* Tests these series of every row together. */
static void test_series(struct run_comparison *comparison, const unsigned *numbers, size_t count,
                        enum series_unit unit)
{
    struct compared_subject *compared = comparison->compared.items;
    size_t series_count = comparison->compared.count * count;
    AUTO_FREE struct measured_series *series = allocate_zeroed(series_count, sizeof *series);
    for (size_t i = 0; i < series_count; i++)
        series[i].values = &compared[i / count].values[numbers[i % count] * comparison->runs->runs.count];
    significance_test(series, series_count, comparison->change->runs, unit);
    for (size_t i = 0; i < series_count; i++) {
        unsigned number = numbers[i % count];
        struct figure_change *figure = &compared[i / count].row.figures[number % SUMMED_FIGURES];
        if (number < SUMMED_FIGURES)
            figure->measured.p = series[i].p;
        else if (comparison->change->is_adjusted)
            figure->adjusted.p = series[i].p;
    }
}

static bool is_constant(const int64_t *values, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (values[i] != values[0])
            return false;
    return true;
}

static void test_counts(struct run_comparison *comparison)
{
    struct run_counts runs = comparison->change->runs;
    /* Counts that repeat exactly score far higher than any time can, and would hide every time's change. */
    test_series(comparison, (unsigned[]){FIGURE_CALLS}, 1, SERIES_OF_COUNTS);
    for (size_t i = 0; i < comparison->compared.count; i++) {
        struct compared_subject *compared = &comparison->compared.items[i];
        double *p = &compared->row.figures[FIGURE_CALLS].measured.p;
        if (!is_constant(compared->values, runs.old) || !is_constant(compared->values + runs.old, runs.new))
            *p = fmin(*p * VARYING_COUNT_PENALTY, 1);
    }
}

/*
 * Most of the noise is often common to all functions, because a CPU is slower while it is hot or shares its
 * core. So times are tested both as measured and with that taken out. But if the typical function has itself
 * changed, the second test would blame those that have not.
 */
static void test_times(struct run_comparison *comparison)
{
    static const unsigned times[] = {FIGURE_TOTAL, FIGURE_SELF, SUMMED_FIGURES + FIGURE_TOTAL,
                                     SUMMED_FIGURES + FIGURE_SELF};
    struct profile_change *change = comparison->change;
    if (comparison->slowness) {
        struct measured_series slowness = {.values = comparison->slowness};
        significance_test(&slowness, 1, change->runs, SERIES_OF_COUNTS);
        change->is_adjusted = slowness.p > SIGNIFICANCE_LEVEL;
    }
    test_series(comparison, times, COUNT_OF(times), SERIES_OF_NS);
}

/* Puts the root first, and siblings together in the order of a profile. */
static int compare_subjects(const void *a, const void *b)
{
    const struct compared_subject *first = a;
    const struct compared_subject *second = b;
    if (!first->row.depth != !second->row.depth)
        return first->row.depth ? 1 : -1;
    if (first->parent != second->parent)
        return first->parent < second->parent ? -1 : 1;
    const struct figure_change *ours = first->row.figures;
    const struct figure_change *theirs = second->row.figures;
    int64_t keys[][2] = {{ours[FIGURE_TOTAL].measured.after, theirs[FIGURE_TOTAL].measured.after},
                         {ours[FIGURE_CALLS].measured.after, theirs[FIGURE_CALLS].measured.after},
                         {ours[FIGURE_TOTAL].measured.before, theirs[FIGURE_TOTAL].measured.before},
                         {ours[FIGURE_CALLS].measured.before, theirs[FIGURE_CALLS].measured.before}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return compare_descending(&keys[i][0], &keys[i][1]);
    return strcmp(first->row.name, second->row.name);
}

/* `first_children` leads from a subject to a place in `compared`, or is 0. */
static void add_subtree(const struct run_comparison *comparison, const size_t *first_children, size_t place)
{
    const struct compared_subject *compared = comparison->compared.items;
    ARRAY_PUSH(comparison->change->rows, compared[place].row);
    uint32_t subject = compared[place].subject;
    for (size_t child = first_children[subject];
         child && child < comparison->compared.count && compared[child].parent == subject; child++)
        add_subtree(comparison, first_children, child);
}

static void add_rows(struct run_comparison *comparison)
{
    struct compared_subject *compared = comparison->compared.items;
    size_t count = comparison->compared.count;
    if (!count)
        return;
    qsort(compared, count, sizeof *compared, compare_subjects);
    if (!comparison->change->is_tree) {
        for (size_t i = 0; i < count; i++)
            ARRAY_PUSH(comparison->change->rows, compared[i].row);
        return;
    }
    AUTO_FREE size_t *first_children =
        allocate_zeroed(comparison->runs->subjects.count, sizeof *first_children);
    for (size_t i = count; i-- > 1;)
        first_children[compared[i].parent] = i;
    add_subtree(comparison, first_children, 0);
}

static bool are_timed_from(const struct profile_runs *runs, size_t first)
{
    for (size_t run = first; run < runs->runs.count; run++)
        if (!runs->runs.items[run].is_timed)
            return false;
    return true;
}

void profile_change_init(struct profile_change *change, struct profile_runs *runs, size_t old_runs,
                         struct tree_folding folding)
{
    struct run_counts counts = {old_runs, runs->runs.count - old_runs};
    *change = (struct profile_change){
        .runs = counts,
        .is_tree = runs->are_trees,
        .is_tested = significance_can_tell(counts),
        .after_is_timed = are_timed_from(runs, old_runs),
        .both_are_timed = are_timed_from(runs, 0),
        .has_drops = runs->has_drops,
    };
    AUTO_FREE size_t *first_samples = group_samples(runs);
    struct run_comparison comparison = {runs, change, .first_samples = first_samples};
    AUTO_FREE int64_t *slowness = allocate_zeroed(runs->runs.count, sizeof *slowness);
    if (change->is_tested && change->both_are_timed && runs_find_slowness(runs, slowness))
        comparison.slowness = slowness;
    AUTO_FREE bool *is_chosen = allocate_zeroed(runs->subjects.count, sizeof *is_chosen);
    if (change->is_tree)
        choose_paths(&comparison, folding, is_chosen);
    for (uint32_t subject = 0; subject < runs->subjects.count; subject++)
        if (!change->is_tree || is_chosen[subject])
            ARRAY_PUSH(comparison.compared, compare_subject(&comparison, subject));
    if (change->is_tested)
        test_counts(&comparison);
    if (change->is_tested && change->both_are_timed)
        test_times(&comparison);
    add_rows(&comparison);
    for (size_t i = 0; i < comparison.compared.count; i++)
        free(comparison.compared.items[i].values);
    free(comparison.compared.items);
}

void profile_change_deinit(struct profile_change *change)
{
    free(change->rows.items);
}
