/* The estimates for untimed calls, on made-up programs whose true times are known. */
#include "analysis/profile.h"
#include "builder.h"
#include "read/trail_file.h"
#include "unit.h"

#include <inttypes.h>
#include <unistd.h>

enum function {
    SERVE,
    PARSE,
    NEXT,
    STORE_ITEM,
    FUNCTIONS
};

static const char *const names[FUNCTIONS] = {"serve", "parse", "next", "store"};

/* It writes records as the runtime would. Only `serve` is timed. */
struct program {
    struct builder *builder;
    uint64_t now;
    uint64_t last_time;
    int untimed_left;
    uint32_t runs;
    uint64_t self[FUNCTIONS];
};

static void spend(struct program *program, enum function function, uint64_t ns)
{
    program->now += ns;
    program->self[function] += ns;
}

static bool enter(struct program *program, enum function function)
{
    bool is_untimed = function != SERVE && --program->untimed_left >= 0;
    if (program->untimed_left < 0)
        program->untimed_left = 32 + (int)random_below(32);
    if (is_untimed)
        mark_next_untimed(program->builder);
    else
        program->last_time = program->now;
    add_entry(program->builder, program->last_time, names[function]);
    return is_untimed;
}

static void leave(struct program *program, bool is_untimed)
{
    program->last_time = is_untimed ? program->last_time : program->now;
    add_exit(program->builder, program->last_time);
}

static void call_leaf(struct program *program, enum function function, uint64_t ns)
{
    bool is_untimed = enter(program, function);
    spend(program, function, ns);
    leave(program, is_untimed);
}

/* `stalls` is the function that now and then takes 100 us longer, or FUNCTIONS for none. */
static void serve(struct program *program, enum function stalls)
{
    program->last_time = ++program->now;
    add_run(program->builder, 0,
            (struct sync_payload){.time = program->now, .thread = 1, .run = program->runs++});
    enter(program, SERVE);
    for (int item = 0; item < 40; item++) {
        bool is_untimed = enter(program, PARSE);
        for (unsigned tokens = 1 + random_below(5); tokens; tokens--) {
            spend(program, PARSE, 30);
            call_leaf(program, NEXT, 5 + random_below(10));
        }
        spend(program, PARSE, 30);
        leave(program, is_untimed);
        spend(program, SERVE, 100 + (stalls == SERVE && !random_below(30) ? 100000 : 0));
        call_leaf(program, STORE_ITEM,
                  150 + random_below(100) + (stalls == STORE_ITEM && !random_below(30) ? 100000 : 0));
    }
    leave(program, false);
}

/* Each function's share of the self time must be within `points` percent of the truth. */
static void check_shares(enum function stalls, uint64_t points)
{
    struct program program = {.builder = builder_create(CALLS_AS_GRAPH), .now = 1000};
    for (int request = 0; request < 5000; request++)
        serve(&program, stalls);
    builder_finish(program.builder);
    struct trace trace;
    struct narrowing *narrowing;
    struct profile profile;
    assert_int_equal(trace_open_fd(&trace, dup(program.builder->writer.fd), "built", &(struct error){0}), 0);
    assert_int_equal(narrowing_create(&trace, &(struct narrowing_request){0}, &narrowing, &(struct error){0}),
                     0);
    profile_init(&profile, &trace, narrowing, PROFILE_FUNCTIONS, NULL, NULL);

    const struct profile_row *whole = &profile.rows.items[0];
    assert_string_equal(whole->name, names[SERVE]);
    assert_int_equal(profile_mark(whole, FIGURE_TOTAL).quality, QUALITY_EXACT);
    uint64_t sum = 0;
    for (size_t i = 0; i < profile.rows.count; i++) {
        const struct profile_row *row = &profile.rows.items[i];
        enum function function = 0;
        while (strcmp(row->name, names[function]) != 0)
            function++;
        print_message("%s: %" PRIu64 " for %" PRIu64 "\n", row->name, row->self, program.self[function]);
        uint64_t error = whole->total * points / 100;
        assert_in_range(row->self, excess_over(program.self[function], error),
                        program.self[function] + error);
        assert_int_equal(profile_mark(row, FIGURE_SELF).quality, QUALITY_ESTIMATED);
        sum += row->self;
    }
    assert_int_equal(sum, whole->total);
    profile_deinit(&profile);
    narrowing_destroy(narrowing);
    trace_close(&trace);
    builder_destroy(program.builder);
}

TEST(estimates_are_near_the_truth_and_add_up)
{
    check_shares(FUNCTIONS, 2);
}

TEST(a_timed_callers_stalls_stay_its_own)
{
    check_shares(SERVE, 2);
}

TEST(stalls_that_the_sample_shows_go_to_their_function)
{
    check_shares(STORE_ITEM, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(estimates_are_near_the_truth_and_add_up),
                                       cmocka_unit_test(a_timed_callers_stalls_stay_its_own),
                                       cmocka_unit_test(stalls_that_the_sample_shows_go_to_their_function)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
