/*
 * phases KIND: two phases, one full of small calls of that kind and one with none, which take turns so that
 * both meet the machine in the same state. It prints the quiet phase's share of the time in percent, over all
 * and in a typical turn.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Weak, so that the compiler assumes nothing of them. */
#define STEP __attribute__((noinline, weak))
#define TURNS 200
#define CALLS 10000

static char text[] = "the length of this line is what one small call has to work on";
static volatile uint64_t kept;

/* One chain of dependent instructions, behind which a CPU hides part of a hook. */
STEP uint64_t arithmetic(uint64_t value)
{
    for (int i = 0; i < 40; i++) {
        value = value * 3 + 1;
        __asm__ volatile("" : "+r"(value));
    }
    return value;
}

/* Independent loads and comparisons, which leave the CPU no time to spare. */
STEP uint64_t scanning(uint64_t value)
{
    for (const char *at = text; *at; at++)
        value += *at == ' ';
    return value;
}

STEP uint64_t formatting(uint64_t value)
{
    char number[32];
    return value + (uint64_t)snprintf(number, sizeof number, "%u", (unsigned)value);
}

STEP void calling_phase(uint64_t (*step)(uint64_t))
{
    uint64_t value = kept;
    for (int i = 0; i < CALLS; i++)
        value = step(value);
    kept = value;
}

STEP void quiet_phase(void)
{
    uint64_t value = kept;
    for (int i = 0; i < 40 * CALLS; i++)
        value = (value ^ value >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    kept = value;
}

static inline __attribute__((always_inline)) double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    uint64_t (*step)(uint64_t) = arithmetic;
    if (argc > 1 && strcmp(argv[1], "scanning") == 0)
        step = scanning;
    else if (argc > 1 && strcmp(argv[1], "formatting") == 0)
        step = formatting;
    double calling[TURNS];
    double quiet[TURNS];
    double all_calling = 0;
    double all_quiet = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        double start = now();
        calling_phase(step);
        double between = now();
        quiet_phase();
        all_quiet += quiet[turn] = now() - between;
        all_calling += calling[turn] = between - start;
    }
    qsort(calling, TURNS, sizeof *calling, compare_times);
    qsort(quiet, TURNS, sizeof *quiet, compare_times);
    printf("%.2f %.2f\n", 100 * all_quiet / (all_quiet + all_calling),
           100 * quiet[TURNS / 2] / (quiet[TURNS / 2] + calling[TURNS / 2]));
    return 0;
}
