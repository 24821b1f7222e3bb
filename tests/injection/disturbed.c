/*
 * Makes traced calls and events, and is disturbed at one injection point after another.
 *
 * Usage: disturbed HOW GLOB...   disturbs it at each point that a glob matches, and prints the point's name
 *        disturbed list          prints the names of all points
 *
 * HOW is one of these:
 *   delay    Another thread preempts it, migrates it every other time, and writes to the ring that it was on.
 *   signal   A traced handler makes calls and an event.
 *   storm    An untraced handler does, which leaves them on the fast path. The last signal at each point is
 *            repeated until the writer has given up on its restartable sequence.
 *
 * The variable AGAIN names a point at which it is disturbed a second time in the same turn.
 */
#include "points.h"
#include "program.h"

#include <fnmatch.h>
#include <ftrail.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define DELAYS_PER_POINT 4
/* More than the records in a turn, so that each of them is disturbed at the points that they all share. */
#define SIGNALS_PER_POINT 14
#define STORM_SIGNALS 20
#define MOST_TURNS_PER_POINT 20000
/* The tests' threshold is less. */
#define SLOW_CALL_NS 300000

#define GET(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define SET(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)

static struct injection_point *points;
static size_t point_count;
static const char *target;        /* the name of the point whose turn it is */
static const char *second_target; /* or NULL */
static bool traps;
static int repeats;
static long turns;
static long disturbances;
static bool helper_is_busy;
static bool is_over;

/* The values are those that ../arguments/check.awk expects. */
#define TRIPLING(name)                                                                                       \
    TRACED long name(long n, double twice)                                                                   \
    {                                                                                                        \
        WORK();                                                                                              \
        return n + (long)twice;                                                                              \
    }

TRIPLING(leaf)
TRIPLING(tail_callee)
TRIPLING(intruder_leaf)

TRACED long tail_caller(long n)
{
    return tail_callee(n, 2.0 * (double)n);
}

TRACED void branch(long n, long twice)
{
    leaf(n, (double)twice);
    /* The text's length varies, so that a sub-buffer may end at any of a turn's records. */
    trace_mark(turn, "number %ld text %s", turns, &"abcdefghijklmnopqrstuvwxyz"[turns % 23]);
    tail_caller(n);
    WORK();
}

TRACED void outermost(long n)
{
    branch(n, 2 * n);
    turns++;
}

TRACED void slow(void)
{
    nanosleep(&(struct timespec){.tv_nsec = SLOW_CALL_NS}, NULL);
    WORK();
}

TRACED void intruder(long n)
{
    intruder_leaf(n, 2.0 * (double)n);
    trace_mark(intrusion, "number %ld", disturbances);
    WORK();
}

/* 0 disarms it. */
UNTRACED static void arm_point(const char *name, uint32_t countdown)
{
    for (size_t i = 0; name && i < point_count; i++) {
        if (strcmp(points[i].name, name) == 0) {
            points[i].traps = traps;
            SET(points[i].countdown, countdown);
        }
    }
}

UNTRACED static void arm(uint32_t countdown)
{
    arm_point(target, countdown);
    arm_point(second_target, countdown != 0);
}

UNTRACED static void intrude(void)
{
    arm_point(target, 0);
    intruder(-disturbances);
    SET(disturbances, disturbances + 1);
}

TRACED void handler(int number)
{
    (void)number;
    intrude();
    WORK();
}

UNTRACED static void untraced_handler(int number)
{
    (void)number;
    intrude();
    if (repeats-- > 0)
        arm(1);
}

UNTRACED static bool is_waiting(void)
{
    for (size_t i = 0; i < point_count; i++)
        if (GET(points[i].is_waiting))
            return true;
    return false;
}

UNTRACED static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}

static cpu_set_t allowed_cpus;

/* Moves a thread to the next CPU that is allowed after `cpu`, and returns that. */
UNTRACED static int move_on(pid_t tid, int cpu)
{
    do
        cpu = (cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(cpu, &allowed_cpus));
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    CHECK(sched_setaffinity(tid, sizeof one, &one) == 0);
    return cpu;
}

/* It shares the main thread's CPU, so it can only run by preempting that thread. */
UNTRACED static void *help(void *unused)
{
    for (; !GET(is_over); nap()) {
        if (!is_waiting())
            continue;
        SET(helper_is_busy, true);
        int cpu = sched_getcpu();
        bool migrates = disturbances % 2;
        if (migrates)
            move_on(getpid(), cpu);
        intrude();
        if (migrates)
            move_on(0, cpu);
        for (size_t i = 0; i < point_count; i++)
            SET(points[i].is_waiting, false);
        SET(helper_is_busy, false);
    }
    return unused;
}

/* Returns whether it was disturbed. */
UNTRACED static bool take_turn(uint32_t countdown)
{
    long before = GET(disturbances);
    arm(countdown);
    outermost(turns);
    arm(0);
    /* A thread that is preempted in a restartable sequence goes on without waiting to be released. */
    while (is_waiting() || GET(helper_is_busy))
        nap();
    return GET(disturbances) != before;
}

UNTRACED static void disturb_at(const char *name, bool ends_in_storm)
{
    target = name;
    long last_turn = turns + MOST_TURNS_PER_POINT;
    for (int left = traps ? SIGNALS_PER_POINT : DELAYS_PER_POINT; left; left--) {
        repeats = ends_in_storm && left == 1 ? STORM_SIGNALS : 0;
        /* If a turn does not pass the point that often, its first pass will do. */
        for (uint32_t countdown = (uint32_t)left; !take_turn(countdown); countdown = 1) {
            if (turns > last_turn) {
                dprintf(2, "the point %s was never reached\n", name);
                exit(1);
            }
        }
    }
    puts(name);
}

UNTRACED static bool is_chosen(size_t index, char **globs)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(points[i].name, points[index].name) == 0)
            return false;
    while (*globs && fnmatch(*globs, points[index].name, 0) != 0)
        globs++;
    return *globs;
}

UNTRACED int main(int argc, char **argv)
{
    CHECK(argc > 1);
    points = ftrail_list_injection_points(&point_count);
    if (strcmp(argv[1], "list") == 0) {
        for (size_t i = 0; i < point_count; i++)
            puts(points[i].name);
        return 0;
    }
    bool is_storm = strcmp(argv[1], "storm") == 0;
    second_target = getenv("AGAIN");
    traps = strcmp(argv[1], "delay") != 0;
    /* The traced handler's own entry hook may trap too, if the compiler has made several copies of the point.
     */
    struct sigaction action = {.sa_handler = is_storm ? untraced_handler : handler, .sa_flags = SA_NODEFER};
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
    CHECK(sched_getaffinity(0, sizeof allowed_cpus, &allowed_cpus) == 0);
    move_on(0, sched_getcpu() - 1);
    pthread_t helper = 0;
    CHECK(traps || pthread_create(&helper, NULL, help, NULL) == 0);

    long slow_calls = 0;
    for (size_t i = 0; i < point_count; i++) {
        if (is_chosen(i, argv + 2)) {
            disturb_at(points[i].name, is_storm);
            slow();
            slow_calls++;
        }
    }
    SET(is_over, true);
    CHECK(traps || pthread_join(helper, NULL) == 0);
    dprintf(2, "totals %ld %ld %ld\n", turns, disturbances, slow_calls);
    return 0;
}
