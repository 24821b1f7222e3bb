/* The test of changes against noise, on made-up runs. */
#include "analysis/significance.h"
#include "unit.h"

#define SERIES 300
#define MOST_RUNS 20

static int64_t values[SERIES][MOST_RUNS];
static struct measured_series series[SERIES];

/* Each run has a speed of its own, within 3%. Each figure varies by 4% more, and now and then has a stall
 * that doubles it. Some take only two values. The first is the largest, and grows by `percent` in the new
 * runs. */
static void make_runs(struct run_counts runs, unsigned percent)
{
    for (size_t run = 0; run < runs.old + runs.new; run++) {
        int64_t speed = 1000 + random_below(30);
        for (size_t i = 0; i < SERIES; i++) {
            int64_t value = 100000 / (int64_t)(i + 1) * speed * (1000 + random_below(40)) / 1000;
            value *= i && !random_below(20) ? 2 : 1;
            value += !i && run >= runs.old ? value * percent / 100 : 0;
            values[i][run] = i % 10 == 9 ? 10 * (int64_t)random_below(2) : value;
            series[i].values = values[i];
        }
    }
    significance_test(series, SERIES, runs, SERIES_OF_NS);
}

static bool any_is_flagged(size_t first)
{
    for (size_t i = first; i < SERIES; i++)
        if (series[i].p <= SIGNIFICANCE_LEVEL)
            return true;
    return false;
}

TEST(noise_is_seldom_taken_for_a_change)
{
    const struct run_counts cases[] = {{4, 4}, {5, 5}, {3, 7}, {2, 6}};
    unsigned alarms = 0;
    for (unsigned i = 0; i < 400; i++) {
        make_runs(cases[i % COUNT_OF(cases)], 0);
        alarms += any_is_flagged(0);
    }
    assert_in_range(alarms, 4, 28);
}

TEST(a_tenth_more_is_found_among_many_figures)
{
    unsigned found = 0;
    unsigned alarms = 0;
    for (unsigned i = 0; i < 20; i++) {
        make_runs(i % 2 ? (struct run_counts){6, 6} : (struct run_counts){10, 10}, 10);
        found += series[0].p <= SIGNIFICANCE_LEVEL;
        alarms += any_is_flagged(1);
    }
    assert_in_range(found, 19, 20);
    assert_in_range(alarms, 0, 3);
}

TEST(p_is_the_fraction_of_splits_that_differ_as_much)
{
    /* Of the 70 ways to choose four runs, the true one and its mirror image set these apart best. */
    struct measured_series tested[] = {
        {.values = (int64_t[]){1000000, 1000000, 1000000, 1000000, 1000001, 1000001, 1000001, 1000001}},
        {.values = (int64_t[]){7, 7, 7, 7, 7, 7, 7, 7}},
        {.values = (int64_t[]){1, 2, 3, 4, 4, 3, 2, 1}}};
    significance_test(tested, COUNT_OF(tested), (struct run_counts){4, 4}, SERIES_OF_COUNTS);
    assert_float_equal(tested[0].p, 2.0F / 70, 1e-6);
    assert_float_equal(tested[1].p, 1, 0);
    assert_float_equal(tested[2].p, 1, 0);
}

TEST(some_runs_are_too_few)
{
    assert_true(significance_can_tell((struct run_counts){SIGNIFICANCE_LEAST_RUNS, SIGNIFICANCE_LEAST_RUNS}));
    assert_true(significance_can_tell((struct run_counts){3, 4}));
    assert_true(significance_can_tell((struct run_counts){500, 500}));
    assert_false(significance_can_tell((struct run_counts){3, 3}));
    assert_false(significance_can_tell((struct run_counts){2, 4}));
    assert_false(significance_can_tell((struct run_counts){1, 100}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_is_seldom_taken_for_a_change),
        cmocka_unit_test(a_tenth_more_is_found_among_many_figures),
        cmocka_unit_test(p_is_the_fraction_of_splits_that_differ_as_much),
        cmocka_unit_test(some_runs_are_too_few),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
