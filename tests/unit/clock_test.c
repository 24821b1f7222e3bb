/* The trail's clock and the readers' timeline, on machines that are made up. */
#include "unit.h"

#include "clock/steady_clock.h"
#include "read/timeline.h"

#include <pthread.h>

#define HOUR_NS (3600 * NS_PER_S)
#define TICKS_PER_NS 3

enum counter_fate {
    RUNS_ON,
    RESETS,
    STOPS,
    FATES,
};

static void stay_awake(struct clock_reading *machine, uint64_t ns)
{
    machine->ticks += ns * TICKS_PER_NS;
    machine->raw_ns += ns;
    /* NTP slews all but the raw clock. */
    uint64_t slewed = ns + ns / 2000;
    machine->mono_ns += slewed;
    machine->boot_ns += slewed;
    machine->wall_ns += slewed;
}

static void suspend(struct clock_reading *machine, uint64_t ns, enum counter_fate fate)
{
    machine->boot_ns += ns;
    machine->wall_ns += ns;
    if (fate != STOPS)
        machine->ticks = fate == RESETS ? 0 : machine->ticks + ns * TICKS_PER_NS;
}

static struct steady_state calibrated(struct clock_reading *machine)
{
    *machine = (struct clock_reading){9 * HOUR_NS, HOUR_NS, HOUR_NS, HOUR_NS, 500000 * HOUR_NS, 0};
    struct steady_state state = steady_advance((struct steady_state){0}, *machine);
    stay_awake(machine, CALIBRATION_NS);
    return steady_advance(state, *machine);
}

TEST(ticks_count_the_time_awake_through_any_suspends)
{
    for (int round = 0; round < 200; round++) {
        struct clock_reading machine;
        struct steady_state steady = calibrated(&machine);
        uint64_t epochs = 0;
        for (int step = 0; step < 100; step++) {
            struct clock_reading before = machine;
            uint64_t ticks = machine.ticks + steady.offset;
            stay_awake(&machine, 1 + (HOUR_NS >> random_below(40)));
            uint32_t suspends = random_below(3);
            for (uint32_t i = 0; i < suspends; i++) {
                suspend(&machine, 100 * HOUR_NS >> random_below(26), random_below(FATES));
                stay_awake(&machine, 1 + (HOUR_NS >> random_below(40)));
            }
            steady = steady_advance(steady, machine);
            uint64_t awake = (machine.raw_ns - before.raw_ns) * TICKS_PER_NS;
            /* After a reset the counter may be, by chance, within a millisecond of where it should. */
            uint64_t slack = awake / 1000000 + (suspends ? NS_PER_MS * TICKS_PER_NS : 0);
            assert_in_range(machine.ticks + steady.offset - ticks + slack, awake, awake + 2 * slack);
            assert_int_equal(steady.earlier_epochs, epochs += suspends > 0);
        }
    }
}

TEST(a_counter_that_jumps_with_no_suspend_is_put_right)
{
    const int64_t jumps[] = {HOUR_NS, -HOUR_NS, 20 * NS_PER_MS, -20 * NS_PER_MS};
    for (size_t i = 0; i < COUNT_OF(jumps); i++) {
        struct clock_reading machine;
        struct steady_state steady = calibrated(&machine);
        stay_awake(&machine, NS_PER_S);
        uint64_t right = machine.ticks;
        machine.ticks += (uint64_t)jumps[i];
        steady = steady_advance(steady, machine);
        assert_in_range(machine.ticks + steady.offset, right - 10, right + 10);
        assert_int_equal(steady.earlier_epochs, 0);
    }
}

TEST(a_jump_too_small_to_put_right_stays_out_of_the_rate)
{
    struct clock_reading machine;
    struct steady_state steady = calibrated(&machine);
    stay_awake(&machine, 2 * NS_PER_MS);
    machine.ticks += NS_PER_MS;
    steady = steady_advance(steady, machine);
    assert_int_equal(steady.measured.ticks, steady.measured.ns * TICKS_PER_NS);
}

TEST(a_reading_that_was_interrupted_is_no_jump)
{
    struct clock_reading machine;
    struct steady_state steady = calibrated(&machine);
    for (int step = 0; step < 100; step++) {
        stay_awake(&machine, 50 * NS_PER_MS << random_below(12));
        struct clock_reading reading = machine;
        reading.uncertainty = step % 3 ? 0 : 30 * NS_PER_MS;
        reading.ticks += reading.uncertainty / 2;
        steady = steady_advance(steady, reading);
        assert_int_equal(steady.offset, 0);
    }
}

TEST(a_kernel_record_takes_the_offset_of_its_side_of_the_suspend)
{
    const uint64_t now = 5 * HOUR_NS;
    struct steady_clock ran_on = {.checked_at = now, .offset = -HOUR_NS};
    assert_int_equal(steady_ticks_at(&ran_on, now - 1000), now - 1000);
    assert_int_equal(steady_ticks_at(&ran_on, now + HOUR_NS + 1000), now + 1000);
    struct steady_clock reset = {.checked_at = now, .offset = now - 7};
    assert_int_equal(steady_ticks_at(&reset, now - 1000), now - 1000);
    assert_int_equal(steady_ticks_at(&reset, 1007), now + 1000);
}

static void *compare_often(void *log)
{
    struct steady_clock clock;
    steady_init(&clock, log, clock_find_vdso(), NULL);
    for (int round = 0; round < 5000; round++)
        steady_compare(&clock);
    return (void *)clock.offset;
}

TEST(racing_writers_and_damage_leave_the_offset_alone)
{
    static struct steady_log log;
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, compare_often, &log), 0);
    for (int round = 0; round < 200000; round++)
        STORE(((uint8_t *)&log)[random_below(sizeof log)], (uint8_t)random_below(256));
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *offset;
        pthread_join(threads[i], &offset);
        assert_null(offset);
    }
}

/* Points as a recorder saves them, with a jump of the counter after the `jump_at`th. */
static struct timeline timeline_with_jump(int jump_at, int64_t jump)
{
    struct timeline timeline = {0};
    struct clock_point point = {9 * HOUR_NS, HOUR_NS};
    for (int i = 0; i < 12; i++) {
        timeline_add(&timeline, point);
        point.ns += NS_PER_MS << i;
        point.ticks += (NS_PER_MS << i) * TICKS_PER_NS + (i == jump_at ? (uint64_t)jump : 0);
    }
    timeline_finish(&timeline);
    return timeline;
}

TEST(a_jump_in_an_older_file_does_not_change_the_rate)
{
    for (int jump_at = 0; jump_at < 11; jump_at++) {
        struct timeline timeline = timeline_with_jump(jump_at, TICKS_PER_NS * HOUR_NS);
        assert_in_range(timeline_duration(&timeline, TICKS_PER_NS * NS_PER_S), NS_PER_S - 2, NS_PER_S + 2);
        assert_in_range(timeline.jumped_ns, HOUR_NS - NS_PER_MS, HOUR_NS + NS_PER_MS);
        const struct clock_point *points = timeline.points.items;
        for (int i = 0; i < 11; i++)
            assert_int_equal(timeline_may_jump(&timeline, points[i].ticks + 1, points[i + 1].ticks - 1),
                             i == jump_at);
        timeline_deinit(&timeline);
    }
    struct timeline timeline = timeline_with_jump(5, -8 * (int64_t)HOUR_NS);
    assert_true(timeline.has_gone_back && timeline_may_jump(&timeline, HOUR_NS, HOUR_NS + 1));
    timeline_deinit(&timeline);
    timeline = timeline_with_jump(0, 0);
    assert_false(timeline.has_gone_back || timeline.jumped_ns);
    timeline_deinit(&timeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ticks_count_the_time_awake_through_any_suspends),
        cmocka_unit_test(a_counter_that_jumps_with_no_suspend_is_put_right),
        cmocka_unit_test(a_jump_too_small_to_put_right_stays_out_of_the_rate),
        cmocka_unit_test(a_reading_that_was_interrupted_is_no_jump),
        cmocka_unit_test(a_kernel_record_takes_the_offset_of_its_side_of_the_suspend),
        cmocka_unit_test(racing_writers_and_damage_leave_the_offset_alone),
        cmocka_unit_test(a_jump_in_an_older_file_does_not_change_the_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
