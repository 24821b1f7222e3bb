/* Taking tracing's own cost out of profiles and call trees. A tick is a nanosecond here. */
#include "analysis/call_tree.h"
#include "analysis/profile.h"
#include "builder.h"
#include "read/trail_file.h"
#include "unit.h"

#include <unistd.h>

#define INSIDE 10
#define OUTSIDE 15
#define START 1000

struct subject {
    struct builder *builder;
    uint64_t now;
    uint32_t runs;
    struct trace trace;
    struct narrowing *narrowing;
    struct profile profile;
};

static struct call_cost cost_of(double inside, double outside)
{
    return (struct call_cost){(uint32_t)(inside * CALL_COST_PARTS), (uint32_t)(outside * CALL_COST_PARTS)};
}

static void start_run(struct subject *subject, uint64_t lost, uint32_t depth)
{
    subject->runs += lost != 0;
    add_run(subject->builder, lost,
            (struct sync_payload){
                .time = subject->now, .thread = 1, .depth = depth, .run = subject->runs++, .name = "app"});
}

/* Pool rings have a cost too, which must not be used. */
static struct subject begin(struct call_cost timed)
{
    struct subject subject = {.builder = builder_create(CALLS_AS_GRAPH), .now = START};
    struct file_calibration calibration = {{{timed, cost_of(1, 2)}, {cost_of(500, 500), cost_of(500, 500)}},
                                           {{[ARGUMENTS_IN_REGISTERS] = cost_of(1, 2),
                                             [RESULT_IN_REGISTER] = cost_of(4, 8),
                                             [ARGUMENTS_FETCHED] = cost_of(16, 32),
                                             [RESULT_FETCHED] = cost_of(64, 128)}}};
    if (timed.inside)
        chunk_write(&subject.builder->writer, (struct chunk_header){.type = CHUNK_CALIBRATION}, &calibration,
                    sizeof calibration);
    start_run(&subject, 0, 0);
    return subject;
}

static void enter(struct subject *subject, uint64_t after, const char *function)
{
    add_entry(subject->builder, subject->now += after, function);
}

static void leave(struct subject *subject, uint64_t after)
{
    add_exit(subject->builder, subject->now += after);
}

static void leave_by_name(struct subject *subject, uint64_t after, const char *function, uint64_t entered,
                          uint32_t depth)
{
    subject->now += after;
    add_wide(subject->builder, subject->now, WIDE_EXIT, function, span_make(subject->now - entered, depth));
}

static void wait_for_recorder(struct subject *subject, uint64_t ticks, uint32_t depth)
{
    subject->now += ticks;
    start_run(subject, 0, depth);
    add_wide(subject->builder, subject->now, WIDE_WAITED, "main", ticks);
}

static void analyse(struct subject *subject, bool is_raw, const char *from)
{
    struct error error;
    builder_finish(subject->builder);
    assert_int_equal(trace_open_fd(&subject->trace, dup(subject->builder->writer.fd), "test", &error), 0);
    subject->trace.keeps_overhead = is_raw;
    assert_int_equal(narrowing_create(&subject->trace, &(struct narrowing_request){.from = from},
                                      &subject->narrowing, &error),
                     0);
    profile_init(&subject->profile, &subject->trace, subject->narrowing, PROFILE_FUNCTIONS, NULL, NULL);
}

static void end(struct subject *subject)
{
    profile_deinit(&subject->profile);
    narrowing_destroy(subject->narrowing);
    trace_close(&subject->trace);
    builder_destroy(subject->builder);
}

static const struct profile_row *row_of(const struct subject *subject, const char *name)
{
    for (size_t i = 0; i < subject->profile.rows.count; i++)
        if (strcmp(subject->profile.rows.items[i].name, name) == 0)
            return &subject->profile.rows.items[i];
    fail_msg("%s has no row", name);
    abort();
}

#define CHECK_TIMES(subject, name, expected_total, expected_self)                                            \
    do {                                                                                                     \
        assert_int_equal(row_of(&(subject), name)->total, expected_total);                                   \
        assert_int_equal(row_of(&(subject), name)->self, expected_self);                                     \
    } while (0)

/* Untraced, "busy" takes 2 + 100 * (3 + 5), and "quiet" 5000. */
static void add_two_phases(struct subject *subject)
{
    enter(subject, 0, "main");
    enter(subject, OUTSIDE, "busy");
    for (int i = 0; i < 100; i++) {
        enter(subject, 3 + OUTSIDE, "small");
        leave(subject, 5 + INSIDE);
    }
    leave(subject, 2 + INSIDE);
    enter(subject, 100 + OUTSIDE, "quiet");
    leave(subject, 5000 + INSIDE);
    leave(subject, 100 + INSIDE);
}

TEST(totals_lose_the_hooks_cost_and_durations_do_not)
{
    struct subject subject = begin(cost_of(INSIDE, OUTSIDE));
    /* The first call's outside part has no time to be paid from, and would be carried to the next charge. */
    enter(&subject, 0, "first");
    leave(&subject, 100);
    subject.now += 100;
    add_two_phases(&subject);
    analyse(&subject, false, NULL);
    CHECK_TIMES(subject, "small", 500, 500);
    CHECK_TIMES(subject, "busy", 802, 302);
    CHECK_TIMES(subject, "quiet", 5000, 5000);
    CHECK_TIMES(subject, "main", 6002, 200);
    assert_int_equal(row_of(&subject, "small")->durations.most, 5 + INSIDE);
    assert_int_equal(row_of(&subject, "busy")->overhead, 100 * (INSIDE + OUTSIDE) + INSIDE);
    assert_int_equal(profile_mark(row_of(&subject, "busy"), FIGURE_TOTAL).quality, QUALITY_ESTIMATED);
    assert_int_equal(profile_mark(row_of(&subject, "busy"), FIGURE_CALLS).quality, QUALITY_EXACT);
    assert_int_equal(profile_mark(row_of(&subject, "busy"), FIGURE_DURATIONS).quality, QUALITY_EXACT);
    assert_int_equal(profile_mark(row_of(&subject, "quiet"), FIGURE_TOTAL).quality, QUALITY_EXACT);

    struct call_tree tree;
    call_tree_init(&tree, &subject.trace, subject.narrowing, (struct tree_shape){0}, NULL);
    assert_int_equal(call_tree_node(&tree, 0)->ns, 6002 + row_of(&subject, "first")->total);
    assert_int_equal(call_tree_mark(&tree, 0, FIGURE_TOTAL).reasons, REASON_OVERHEAD);
    call_tree_deinit(&tree);
    end(&subject);
}

/* Untraced, it takes 5, after 3 of its caller's. `owed` is what the last call's result has cost that caller.
 */
static void add_call_with_values(struct subject *subject, bool is_fetched, uint64_t owed, bool has_callee)
{
    const uint32_t fetching = 1000;
    uint16_t type = is_fetched ? VALUES_WERE_FETCHED : 0;
    uint64_t before = 3 + OUTSIDE + owed + (is_fetched ? 32 + fetching : 2);
    add_values(subject->builder, subject->now + before, type, fetching);
    enter(subject, before, is_fetched ? "fetched" : "in_registers");
    uint64_t inside = 5 + INSIDE + (is_fetched ? 64 + fetching : 4);
    if (has_callee) {
        enter(subject, OUTSIDE + (is_fetched ? 16 : 1), "callee");
        leave(subject, INSIDE);
    } else {
        inside += is_fetched ? 16 : 1;
    }
    add_values(subject->builder, subject->now + inside, type | VALUES_OF_RESULT, fetching);
    leave(subject, inside);
}

/* With the index off, no call is taken as a plain one. */
TEST(values_have_costs_of_their_own)
{
    for (int is_plain = 0; is_plain <= 1; is_plain++) {
        setenv("FTRAIL_INDEX", is_plain ? "on" : "off", true);
        struct subject subject = begin(cost_of(INSIDE, OUTSIDE));
        enter(&subject, 0, "main");
        enter(&subject, 100, "busy");
        for (int i = 0; i < 200; i++) {
            add_call_with_values(&subject, false, i ? 128 : 0, i % 3 == 0);
            add_call_with_values(&subject, true, 8, i % 5 == 0);
        }
        leave(&subject, 128 + INSIDE);
        leave(&subject, 100);
        analyse(&subject, false, NULL);
        CHECK_TIMES(subject, "in_registers", 1000, 1000);
        CHECK_TIMES(subject, "fetched", 1000, 1000);
        CHECK_TIMES(subject, "busy", 3200, 1200);
        end(&subject);
    }
    unsetenv("FTRAIL_INDEX");
}

TEST(raw_times_and_those_without_a_calibration_are_as_measured)
{
    for (int is_raw = 0; is_raw < 2; is_raw++) {
        struct subject subject = begin(is_raw ? cost_of(INSIDE, OUTSIDE) : cost_of(0, 0));
        add_two_phases(&subject);
        analyse(&subject, is_raw, NULL);
        CHECK_TIMES(subject, "busy", 3312, 1812);
        assert_false(subject.profile.has_overhead);
        assert_int_equal(profile_mark(row_of(&subject, "busy"), FIGURE_TOTAL).quality, QUALITY_EXACT);
        end(&subject);
    }
}

TEST(a_clock_with_coarse_steps_does_not_bias_the_total)
{
    struct subject subject = begin(cost_of(10.25, 10.5));
    enter(&subject, 0, "busy");
    double time = START;
    for (int i = 0; i < 2000; i++) {
        time += (i % 2 ? 10.25 : 10.5) + 3;
        uint64_t step = (uint64_t)time / 20 * 20 - subject.now;
        if (i % 2)
            leave(&subject, step);
        else
            enter(&subject, step, "small");
    }
    leave(&subject, 20);
    analyse(&subject, false, NULL);
    assert_in_range(row_of(&subject, "busy")->total, 6000 - 40, 6000 + 40);
    end(&subject);
}

TEST(a_cost_that_is_too_high_spares_the_work_around_it)
{
    struct subject subject = begin(cost_of(40, 40));
    add_two_phases(&subject);
    analyse(&subject, false, NULL);
    CHECK_TIMES(subject, "busy", 0, 0);
    assert_in_range(row_of(&subject, "quiet")->total, 5000 - 120, 5000);
    end(&subject);
}

TEST(a_wait_is_no_part_of_any_call)
{
    for (int is_raw = 0; is_raw < 2; is_raw++) {
        struct subject subject = begin(cost_of(0, 0));
        enter(&subject, 0, "main");
        subject.now += 10;
        wait_for_recorder(&subject, 7000, 1);
        enter(&subject, 0, "leaf");
        uint64_t entered = subject.now;
        subject.now += 20;
        wait_for_recorder(&subject, 900, 2);
        leave_by_name(&subject, 0, "leaf", entered, 1);
        leave_by_name(&subject, 30, "main", START, 0);
        analyse(&subject, is_raw, NULL);
        CHECK_TIMES(subject, "leaf", is_raw ? 920 : 20, is_raw ? 920 : 20);
        CHECK_TIMES(subject, "main", is_raw ? 7960 : 60, is_raw ? 7040 : 40);
        assert_int_equal(row_of(&subject, "leaf")->durations.most, 920);
        end(&subject);
    }
}

TEST(a_wait_is_taken_out_under_a_threshold_too)
{
    struct subject subject = begin(cost_of(0, 0));
    add_wide(subject.builder, subject.now, WIDE_SLOW_CALL, "earlier", span_make(100, 1));
    subject.now += 200;
    wait_for_recorder(&subject, 900, 2);
    add_wide(subject.builder, subject.now, WIDE_SLOW_CALL, "leaf", span_make(1100, 1));
    add_wide(subject.builder, subject.now + 50, WIDE_SLOW_CALL, "main", span_make(1250, 0));
    analyse(&subject, false, NULL);
    CHECK_TIMES(subject, "leaf", 200, 200);
    CHECK_TIMES(subject, "main", 350, 50);
    end(&subject);
}

TEST(untimed_calls_have_their_own_cost)
{
    struct subject subject = begin(cost_of(INSIDE, OUTSIDE));
    enter(&subject, 0, "first");
    leave(&subject, 100);
    enter(&subject, 100, "busy");
    for (int i = 0; i < 10; i++) {
        mark_next_untimed(subject.builder);
        enter(&subject, 0, "small");
        leave(&subject, 0);
    }
    leave(&subject, 500 + 10 * 3 + INSIDE);
    analyse(&subject, false, NULL);
    assert_int_equal(row_of(&subject, "busy")->total, 500);
    end(&subject);
}

/* The sample gives an untimed call less time than the inside part of its cost, so its caller must pay. */
TEST(an_untimed_call_may_cost_more_than_a_timed_one)
{
    struct subject subject = {.builder = builder_create(CALLS_AS_GRAPH), .now = START};
    struct file_calibration calibration = {.costs = {{cost_of(INSIDE, OUTSIDE), cost_of(100, 100)}}};
    struct chunk_writer *writer = &subject.builder->writer;
    chunk_write(writer, (struct chunk_header){.type = CHUNK_CALIBRATION}, &calibration, sizeof calibration);
    chunk_write(writer, (struct chunk_header){.type = CHUNK_CLOCK_COST}, &(uint32_t){INSIDE},
                sizeof(uint32_t));
    start_run(&subject, 0, 0);
    enter(&subject, 0, "small");
    leave(&subject, 5 + INSIDE);
    enter(&subject, 500, "busy");
    for (int i = 0; i < 10; i++) {
        mark_next_untimed(subject.builder);
        enter(&subject, 0, "small");
        leave(&subject, 0);
    }
    leave(&subject, 500 + 10 * 200 + INSIDE);
    analyse(&subject, false, NULL);
    assert_int_equal(row_of(&subject, "busy")->total, 500);
    end(&subject);
}

static void add_random_calls(struct subject *subject, uint32_t depth)
{
    static const char *const names[] = {"a", "b", "c", "d"};
    for (uint32_t left = depth < COUNT_OF(names) ? random_below(5) : 0; left; left--) {
        enter(subject, random_below(40), names[depth]);
        uint64_t entered = subject->now;
        add_random_calls(subject, depth + 1);
        if (!random_below(10))
            wait_for_recorder(subject, random_below(500), depth + 1);
        leave_by_name(subject, random_below(40), names[depth], entered, depth);
    }
}

/* Each function calls only the next, so its total is its self time and the next one's total. */
TEST(times_add_up_whatever_the_cost_and_the_start)
{
    for (int round = 0; round < 300; round++) {
        struct subject subject = begin(cost_of(1 + random_below(3000) / 100.0, random_below(3000) / 100.0));
        for (int i = 0; i < 4; i++)
            add_random_calls(&subject, 0);
        analyse(&subject, false, round % 2 ? "300ns" : NULL);
        uint64_t inner = 0;
        for (char name[] = "d"; *name >= 'a'; --*name) {
            for (size_t i = 0; i < subject.profile.rows.count; i++) {
                const struct profile_row *row = &subject.profile.rows.items[i];
                if (strcmp(row->name, name) != 0)
                    continue;
                assert_int_equal(row->total, row->self + inner);
                assert_true(row->total + row->overhead <= subject.now - START);
                inner = row->total;
            }
        }
        end(&subject);
    }
}

TEST(a_call_that_a_loss_cuts_short_keeps_its_callees_time)
{
    struct subject subject = begin(cost_of(INSIDE, OUTSIDE));
    enter(&subject, 0, "first");
    leave(&subject, 100);
    enter(&subject, 100, "cut");
    enter(&subject, 100 + OUTSIDE, "leaf");
    leave(&subject, 50 + INSIDE);
    subject.now += 1000;
    start_run(&subject, 5, 1);
    uint64_t entered = subject.now - 300;
    for (int i = 0; i < 10; i++) {
        enter(&subject, 1 + OUTSIDE, "small");
        leave(&subject, 1 + INSIDE);
    }
    leave_by_name(&subject, 0, "other", entered, 0);
    analyse(&subject, false, NULL);
    CHECK_TIMES(subject, "cut", 150, 100);
    assert_int_equal(row_of(&subject, "other")->total, 320);
    end(&subject);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_lose_the_hooks_cost_and_durations_do_not),
        cmocka_unit_test(values_have_costs_of_their_own),
        cmocka_unit_test(raw_times_and_those_without_a_calibration_are_as_measured),
        cmocka_unit_test(a_clock_with_coarse_steps_does_not_bias_the_total),
        cmocka_unit_test(a_cost_that_is_too_high_spares_the_work_around_it),
        cmocka_unit_test(a_wait_is_no_part_of_any_call),
        cmocka_unit_test(a_wait_is_taken_out_under_a_threshold_too),
        cmocka_unit_test(untimed_calls_have_their_own_cost),
        cmocka_unit_test(an_untimed_call_may_cost_more_than_a_timed_one),
        cmocka_unit_test(times_add_up_whatever_the_cost_and_the_start),
        cmocka_unit_test(a_call_that_a_loss_cuts_short_keeps_its_callees_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
