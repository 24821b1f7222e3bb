/* endings [GROUP]: calls the functions of endings.S, or only those of one group. */
#include "program.h"

#include <limits.h>
#include <string.h>

int ends_in_padding(void), ends_after_pops(int), ends_twice(int), ends_after_branch(int),
    ends_within_entry(int), ends_in_cold(int), runs_on(int), tail_calls(int), tail_calls_if(int),
    tail_calls_library(int), tail_calls_by_register(int, int (*)(int)),
    tail_calls_through_memory(int, int (**)(int)), tail_calls_result(int),
    tail_calls_after_switch(int, int (*)(int)), loops_to_start(int), hands_on_carry(int), reads_carry(int),
    ping(int), late_at_once(const int *), late_with_frame(const int *), late_with_red_zone(const int *),
    reads_own_variable(long), hops_to_padding(int), hops_to_donor(int), enters_by_hop(const int *),
    switches_by_quads(long), switches_by_bytes(long), switches_in_cold(long, const int *),
    switches_from_label(long), switches_to_cold(long), switches_to_end(long);
long late_with_flags(const int *, int, const long *);

#define EXPECT_FROM_GROUP(name, count) (EXPECT_CALLS(name, count), EXPECT_DEPTH(name, 2))

TRACED int tail_callee(int value)
{
    return value + 100;
}

TRACED int late_callee(int value)
{
    return value + 200;
}

TRACED void returns(void)
{
    CHECK(ends_in_padding() == 1 && ends_after_pops(4) == 4 && ends_within_entry(4) == 5 && runs_on(1) == 3);
    CHECK(ends_twice(1) == 1 && ends_twice(0) == 2 && ends_after_branch(1) == 1 && ends_after_branch(0) == 2);
    CHECK(ends_in_cold(0) == 0 && ends_in_cold(1) == 3);
    EXPECT_FROM_GROUP(ends_in_padding, 1);
    EXPECT_FROM_GROUP(ends_after_pops, 1);
    EXPECT_FROM_GROUP(ends_within_entry, 1);
    EXPECT_FROM_GROUP(runs_on, 1);
    EXPECT_ONCE_AT(is_run_into, 3);
    EXPECT_FROM_GROUP(ends_twice, 2);
    EXPECT_FROM_GROUP(ends_after_branch, 2);
    EXPECT_FROM_GROUP(ends_in_cold, 2);
}

TRACED void jumps(void)
{
    CHECK(tail_calls(1) == 101 && tail_calls_if(1) == 101 && tail_calls_if(0) == 0 &&
          tail_calls_library(-3) == 3);
    int (*const targets[])(int) = {tail_callee, abs};
    for (int i = 0; i < 2; i++) {
        int (*target)(int) = targets[i];
        CHECK(tail_calls_by_register(1, target) == (i ? 1 : 101));
        CHECK(tail_calls_through_memory(1, &target) == (i ? 1 : 101));
    }
    EXPECT_FROM_GROUP(tail_calls, 1);
    EXPECT_FROM_GROUP(tail_calls_if, 2);
    EXPECT_FROM_GROUP(tail_calls_library, 1);
    EXPECT_FROM_GROUP(tail_calls_by_register, 2);
    EXPECT_FROM_GROUP(tail_calls_through_memory, 2);
    EXPECT_CALLS(tail_callee, 4);
    EXPECT_DEPTH(tail_callee, 3);
}

TRACED void sums(void)
{
    CHECK(tail_calls_result(-3) == 3 && tail_calls_after_switch(-3, abs) == 3 &&
          tail_calls_after_switch(0, abs) == 0);
    EXPECT_FROM_GROUP(tail_calls_result, 1);
    EXPECT_FROM_GROUP(tail_calls_after_switch, 2);
}

TRACED void loops(void)
{
    CHECK(loops_to_start(5) == 1);
    EXPECT_FROM_GROUP(loops_to_start, 1);
}

TRACED void carries(void)
{
    CHECK(hands_on_carry(0) == 2 && hands_on_carry(1) == 1 && reads_carry(0) == 1 && reads_carry(1) == 0);
    EXPECT_FROM_GROUP(hands_on_carry, 2);
    EXPECT_FROM_GROUP(reads_carry, 2);
}

TRACED void cycles(void)
{
    CHECK(ping(3) == 7);
    EXPECT_CALLS(ping, 3);
}

TRACED void late_entries(void)
{
    enum {
        CARRY = 1,
        PARITY = 4,
        ADJUST = 0x10,
        ZERO = 0x40,
        SIGN = 0x80,
        OVERFLOW = 0x800,
    };
    const int five = 5;
    const long kept = 0x123456789abc0000;
    CHECK(late_at_once(&five) == 1005 && late_with_frame(&five) == 210 && late_with_red_zone(&five) == 10);
    CHECK(late_with_flags(&five, 4, &kept) == kept &&
          late_with_flags(&five, 5, &kept) == kept + ZERO + PARITY);
    CHECK(late_with_flags(&five, 6, &kept) == kept + CARRY + PARITY + ADJUST + SIGN);
    CHECK(late_with_flags(&five, INT_MIN + 4, &kept) == kept + CARRY + SIGN + OVERFLOW);
    CHECK(reads_own_variable(1) == 1);
    EXPECT_FROM_GROUP(reads_own_variable, 1);
    EXPECT_FROM_GROUP(late_at_once, 1);
    EXPECT_FROM_GROUP(late_with_frame, 1);
    EXPECT_ONCE_AT(late_callee, 3);
    EXPECT_FROM_GROUP(late_with_flags, 4);
    EXPECT_FROM_GROUP(late_with_red_zone, 1);
}

TRACED void hops(void)
{
    CHECK(hops_to_padding(0) == 1 && hops_to_padding(1) == 2 && hops_to_donor(0) == 11 &&
          hops_to_donor(1) == 12);
    CHECK(enters_by_hop(&(int){5}) == 1005);
    EXPECT_FROM_GROUP(hops_to_padding, 2);
    EXPECT_FROM_GROUP(hops_to_donor, 2);
    EXPECT_FROM_GROUP(enters_by_hop, 1);
}

TRACED void switches(void)
{
    for (int i = 0; i < 3; i++) {
        CHECK(switches_by_quads(i) == 2 - i);
        CHECK(switches_by_bytes(i) == 2 - i);
        CHECK(switches_in_cold(i, &i) == 2 - i);
#ifndef __PIE__
        CHECK(switches_from_label(i) == 2 - i);
#endif
    }
    EXPECT_FROM_GROUP(switches_by_quads, 3);
    EXPECT_FROM_GROUP(switches_by_bytes, 3);
}

TRACED void parts(void)
{
#ifndef __PIE__
    for (int i = 0; i < 2; i++)
        CHECK(switches_to_cold(i) == i + 1 && switches_to_end(i) == i + 1);
#endif
    WORK();
}

int main(int argc, char **argv)
{
#define RUN(group) (argc < 2 || strcmp(argv[1], #group) == 0 ? group() : (void)0)
    RUN(returns);
    RUN(jumps);
    RUN(sums);
    RUN(loops);
    RUN(carries);
    RUN(cycles);
    RUN(late_entries);
    RUN(hops);
    RUN(switches);
    RUN(parts);
    return 0;
}
