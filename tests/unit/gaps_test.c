/* The detector's loop, on a machine that is made up: a clock that moves when it is read, and stalls to order.
 */
#include "unit.h"

#include "collect/hwlat/gaps.h"

#define READ_NS 10
#define COUNTING_NS 300
#define LEAST_NS 11000
#define WIDTH_NS 20000
#define MOST_GAPS 8

enum stall_kind {
    UNSEEN,
    INTERRUPT,
    PREEMPTION,
    STOP,
    SMI_THEN_TICK,
    STEAL_THEN_TICK,
    UNSEEN_AS_THE_RUN_IS_ENDED,
    SUSPEND,
    SUSPEND_WITH_RESET,
};

/* It comes just before the machine's `step`th action: a read of the clock, of the interrupt detector or of
 * the counters.
 */
struct stall {
    uint64_t step;
    uint64_t ns;
    enum stall_kind kind;
};

struct machine {
    struct gap_detector detector;
    struct stall stalls[2];
    uint64_t step;
    uint64_t ns;
    bool is_disturbed;
    struct gap_counters counters;
    struct gap gaps[MOST_GAPS];
    size_t gap_count;
    uint64_t turns;
};

static void act(struct machine *machine, uint64_t ns)
{
    for (const struct stall *stall = machine->stalls; stall < machine->stalls + 2; stall++) {
        if (!stall->ns || stall->step != machine->step)
            continue;
        if (stall->kind >= SUSPEND) {
            machine->ns = stall->kind == SUSPEND ? machine->ns + stall->ns : 0;
            machine->counters.wall_gap += stall->ns;
            continue;
        }
        machine->ns += stall->ns;
        machine->detector.deadline =
            stall->kind == UNSEEN_AS_THE_RUN_IS_ENDED ? 0 : machine->detector.deadline + stall->ns;
        machine->is_disturbed |= stall->kind != UNSEEN && stall->kind != UNSEEN_AS_THE_RUN_IS_ENDED;
        machine->counters.preemptions += stall->kind == PREEMPTION;
        machine->counters.stops += stall->kind == STOP;
        machine->counters.smis += stall->kind == SMI_THEN_TICK;
        bool is_charged = stall->kind == UNSEEN || stall->kind == INTERRUPT || stall->kind == SMI_THEN_TICK;
        machine->counters.cpu_ns += is_charged ? stall->ns : 0;
    }
    machine->step++;
    machine->ns += ns;
    machine->counters.cpu_ns += ns;
}

static uint64_t now(struct gap_detector *detector)
{
    act((struct machine *)detector, READ_NS);
    return ((struct machine *)detector)->ns;
}

static bool is_disturbed(struct gap_detector *detector)
{
    act((struct machine *)detector, 0);
    return ((struct machine *)detector)->is_disturbed && detector->has_interrupt_detector;
}

static struct gap_counters rearm(struct gap_detector *detector)
{
    struct machine *machine = (struct machine *)detector;
    act(machine, COUNTING_NS);
    machine->is_disturbed = false;
    return machine->counters;
}

static void report(struct gap_detector *detector, const struct gap *gap)
{
    struct machine *machine = (struct machine *)detector;
    assert_in_range(machine->gap_count, 0, MOST_GAPS - 1);
    machine->gaps[machine->gap_count++] = *gap;
    /* Recording takes longer than a gap, and must not be taken for one. */
    machine->ns += 5 * LEAST_NS;
    machine->counters.cpu_ns += 5 * LEAST_NS;
    machine->detector.deadline += 5 * LEAST_NS;
}

static const struct gap_ops ops = {now, is_disturbed, rearm};

/* The first step of a turn that is well under way: five countings of two steps come before turns of three. */
#define TURN (10 + 3 * 100)

static struct machine spin(bool has_interrupt_detector, struct stall first, struct stall second)
{
    struct machine machine = {
        .detector = {.ops = &ops,
                     .report = report,
                     .rate = TICKS_ARE_NS,
                     .min_gap = LEAST_NS,
                     .has_interrupt_detector = has_interrupt_detector,
                     .knows_steal = true,
                     .deadline = WIDTH_NS},
        .stalls = {first, second},
    };
    machine.turns = gaps_spin(&machine.detector, &ops);
    return machine;
}

static const struct stall none;

static void assert_gap(const struct gap *gap, enum gap_cause cause, uint64_t ns)
{
    assert_int_equal(gap->cause, cause);
    assert_in_range(gap->ns, ns, ns + COUNTING_NS + 2 * READ_NS);
}

TEST(a_quiet_machine_has_no_gap_and_stops_at_the_deadline)
{
    struct machine machine = spin(true, none, none);
    assert_int_equal(machine.gap_count, 0);
    assert_in_range(machine.ns, WIDTH_NS, WIDTH_NS + 4 * READ_NS);
    assert_in_range(machine.turns, 900, WIDTH_NS / (2 * READ_NS));
}

TEST(a_gap_between_the_reads_is_inner_and_one_between_turns_is_outer)
{
    for (uint64_t step = 0; step < 3; step++) {
        struct machine machine = spin(true, (struct stall){TURN + step, 50000, UNSEEN}, none);
        assert_int_equal(machine.gap_count, 1);
        assert_int_equal(machine.gaps[0].is_inner, step == 1);
        assert_int_equal(machine.gaps[0].ns, 50000 + READ_NS);
    }
}

TEST(the_threshold_is_exact)
{
    assert_int_equal(spin(true, (struct stall){TURN, LEAST_NS - READ_NS - 1, UNSEEN}, none).gap_count, 0);
    assert_int_equal(spin(true, (struct stall){TURN, LEAST_NS - READ_NS, UNSEEN}, none).gap_count, 1);
}

TEST(each_cause_is_told_wherever_in_a_turn_it_falls)
{
    static const enum gap_cause causes[] = {GAP_HARDWARE,   GAP_INTERRUPT, GAP_PREEMPTION,
                                            GAP_PREEMPTION, GAP_HARDWARE,  GAP_HARDWARE};
    for (enum stall_kind kind = UNSEEN; kind <= STEAL_THEN_TICK; kind++) {
        for (uint64_t step = 0; step < 3; step++) {
            struct machine machine = spin(true, (struct stall){TURN + step, 5000000, kind}, none);
            assert_int_equal(machine.gap_count, 1);
            assert_gap(machine.gaps, causes[kind], 5000000);
            assert_int_equal(machine.gaps[0].was_stopped, kind == STOP);
        }
    }
}

TEST(a_short_interrupt_or_switch_does_not_excuse_a_later_gap)
{
    for (int round = 0; round < 400; round++) {
        struct stall brief = {TURN + random_below(3), 500 + random_below(5000), INTERRUPT + random_below(3)};
        struct stall later = {TURN + 20 + random_below(300), 20000 + random_below(100000), UNSEEN};
        struct machine machine = spin(round % 2, brief, later);
        assert_int_equal(machine.gap_count, 1);
        assert_gap(machine.gaps, GAP_HARDWARE, later.ns);
    }
}

TEST(a_preemption_while_a_tick_is_being_examined_is_not_missed)
{
    for (uint64_t step = 1; step < 12; step++) {
        struct machine machine = spin(true, (struct stall){TURN, 2000, INTERRUPT},
                                      (struct stall){TURN + step, 5000000, PREEMPTION});
        assert_int_equal(machine.gap_count, 1);
        assert_gap(machine.gaps, GAP_PREEMPTION, 5000000);
    }
}

TEST(a_stall_during_which_the_run_is_ended_is_not_missed)
{
    for (uint64_t step = 0; step < 3; step++) {
        struct machine machine =
            spin(true, (struct stall){TURN + step, 5000000, UNSEEN_AS_THE_RUN_IS_ENDED}, none);
        assert_int_equal(machine.gap_count, 1);
        assert_gap(machine.gaps, GAP_HARDWARE, 5000000);
        assert_in_range(machine.turns, 100, 103);
    }
}

TEST(without_the_interrupt_detector_only_switches_are_explained)
{
    for (enum stall_kind kind = UNSEEN; kind <= STOP; kind++) {
        struct machine machine = spin(false, (struct stall){TURN, 80000, kind}, none);
        assert_int_equal(machine.gap_count, 1);
        assert_gap(machine.gaps, kind >= PREEMPTION ? GAP_PREEMPTION : GAP_HARDWARE, 80000);
    }
}

TEST(a_suspend_is_no_gap_and_ends_the_window)
{
    for (enum stall_kind kind = SUSPEND; kind <= SUSPEND_WITH_RESET; kind++) {
        for (uint64_t step = 0; step < 3; step++) {
            struct machine machine = spin(true, (struct stall){TURN + step, 3600 * NS_PER_S, kind}, none);
            assert_int_equal(machine.gap_count, 0);
            assert_in_range(machine.turns, 100, 104);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quiet_machine_has_no_gap_and_stops_at_the_deadline),
        cmocka_unit_test(a_gap_between_the_reads_is_inner_and_one_between_turns_is_outer),
        cmocka_unit_test(the_threshold_is_exact),
        cmocka_unit_test(each_cause_is_told_wherever_in_a_turn_it_falls),
        cmocka_unit_test(a_short_interrupt_or_switch_does_not_excuse_a_later_gap),
        cmocka_unit_test(a_preemption_while_a_tick_is_being_examined_is_not_missed),
        cmocka_unit_test(a_stall_during_which_the_run_is_ended_is_not_missed),
        cmocka_unit_test(without_the_interrupt_detector_only_switches_are_explained),
        cmocka_unit_test(a_suspend_is_no_gap_and_ends_the_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
