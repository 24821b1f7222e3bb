/*
 * The program whose trace gives the hooks' cost. It does the same work in plain, timed and untimed calls, in
 * turn, and all that it measures is in its trace.
 *
 * A CPU overlaps a hook with the code around it. Behind a chain of dependent instructions a hook costs a
 * third less than in an empty loop, and among loads or mispredicted branches as much or more. So the calls do
 * one of each, for some 20 ns: were they much longer, the hooks' cost would not matter.
 */
#include "record/calibration/rounds.h"

#include <stdint.h>

/* Weak, so that the compiler assumes nothing of them, and does not merge those that are alike. */
#define STEP __attribute__((noinline, weak))
#define INLINED static inline __attribute__((always_inline))
#define MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

static volatile uint32_t table[48];
static volatile uint64_t seed = 1;

INLINED uint64_t chain(uint64_t value)
{
    for (int i = 0; i < 14; i++)
        value = (value ^ value >> 29) * MULTIPLIER;
    return value;
}

INLINED uint64_t loads(uint64_t value)
{
    for (unsigned i = 0; i < sizeof table / sizeof *table; i++)
        value += table[i] ^ i;
    return value;
}

INLINED uint64_t branches(uint64_t value)
{
    for (int i = 0; i < 4; i++) {
        value = value * MULTIPLIER + 1;
        if (value >> 63)
            table[i] = 1;
    }
    return value;
}

#define WORK(way, kind)                                                                                      \
    STEP uint64_t way##_work_##kind(uint64_t value)                                                          \
    {                                                                                                        \
        return kind(value);                                                                                  \
    }

#define REPEAT(call)                                                                                         \
    for (int i = 0; i < CALIBRATION_REPEATS; i++)                                                            \
    value = call(value)

#define WAY(way)                                                                                             \
    WORK(way, chain)                                                                                         \
    WORK(way, loads)                                                                                         \
    WORK(way, branches)                                                                                      \
    STEP void way##_round(void)                                                                              \
    {                                                                                                        \
        uint64_t value = seed;                                                                               \
        REPEAT(way##_work_chain);                                                                            \
        REPEAT(way##_work_loads);                                                                            \
        REPEAT(way##_work_branches);                                                                         \
        seed = value;                                                                                        \
    }

WAY(plain)
WAY(timed)
WAY(untimed)

STEP uint64_t empty(uint64_t value)
{
    return value;
}

STEP void empty_round(void)
{
    uint64_t value = seed;
    REPEAT(empty);
    seed = value;
}

/* calibration.c gives each of these a signature. */
#define WITH_VALUES(kind)                                                                                    \
    STEP uint64_t values_##kind(uint64_t value)                                                              \
    {                                                                                                        \
        return value;                                                                                        \
    }                                                                                                        \
    STEP void kind##_round(void)                                                                             \
    {                                                                                                        \
        uint64_t word = 0;                                                                                   \
        uint64_t value = (uintptr_t)&word;                                                                   \
        REPEAT(values_##kind);                                                                               \
        seed |= value & 1;                                                                                   \
    }

WITH_VALUES(arguments)
WITH_VALUES(result)
WITH_VALUES(fetched_arguments)
WITH_VALUES(fetched_result)

/* With any argument, it also makes the calls that have values. */
int main(int argc, char **argv)
{
    (void)argv;
    for (int round = 0; round < CALIBRATION_ROUNDS; round++) {
        plain_round();
        timed_round();
        untimed_round();
        empty_round();
        if (argc < 2)
            continue;
        arguments_round();
        result_round();
        fetched_arguments_round();
        fetched_result_round();
    }
    return 0;
}
