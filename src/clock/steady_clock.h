/*
 * A trail's ticks are the CPU's counter plus an offset, which all of its processes share. The offset makes
 * them leave out a suspend, as CLOCK_MONOTONIC and ftrace's default clock do, whether the counter runs on
 * meanwhile or starts again from zero. So ticks have one rate and never go back, and nothing that compares or
 * converts them needs to know of a suspend.
 *
 * The kernel tells no process of a suspend, and a live trail has no recorder to look for one. So each process
 * that reads the ticks checks that they lie in a short window after its last check. The first process to find
 * that they have jumped changes the offset for all. This is safe in a signal handler, takes no lock, and
 * calls nothing in libc.
 */
#pragma once

/* About 25 ms. A shorter suspend may be noticed only at the window's end. */
#define STEADY_WINDOW_BITS 26

#ifndef __ASSEMBLER__

#include "clock/clock.h"

#define STEADY_WINDOW (UINT64_C(1) << STEADY_WINDOW_BITS)
#define STEADY_STATES 16
#define STEADY_EPOCHS 64

/* One instant on every clock. In the log, the POSIX clocks are those of the initial time namespace. */
struct clock_reading {
    uint64_t ticks;
    uint64_t raw_ns;
    uint64_t mono_ns;
    uint64_t boot_ns;
    uint64_t wall_ns;
    uint64_t uncertainty; /* how far `ticks` may be off: the time that reading the others took */
};

struct steady_state {
    uint64_t offset;
    struct clock_reading anchor; /* a recent instant */
    /* The sum of the intervals in which nothing jumped, on CLOCK_MONOTONIC_RAW, which NTP does not slew. */
    struct clock_point measured;
    uint64_t measured_uncertainty; /* how far `measured.ticks` may be off */
    /* An epoch begins when a suspend is noticed, or a step of the wall clock. This is the latest. */
    struct clock_reading epoch;
    uint64_t earlier_epochs;
    uint64_t check; /* a hash of the rest */
};

/*
 * The log lies in the trail's header. A writer claims a state through `claimed`, fills it, and then points
 * `current` at it with a compare-exchange, so a writer that is killed spoils nothing. A log that is all
 * zeros, or damaged, is started afresh.
 */
struct steady_log {
    uint32_t current;
    uint32_t claimed;
    struct steady_state states[STEADY_STATES];
    struct clock_reading epochs[STEADY_EPOCHS]; /* the most recent earlier epochs, indexed by number */
};

/* One process's view. Its threads share it. */
struct steady_clock {
    /* The assembly hooks read these two, and `vdso`. */
    uint64_t offset;
    uint64_t checked_at;

    uint64_t compared_at; /* when it last looked at the log */
    uint64_t wall_gap;    /* clock_wall_gap() at that time */
    uint64_t earlier_offset;
    /* How far its time namespace has moved the clocks. */
    uint64_t mono_shift;
    uint64_t boot_shift;
    struct steady_log *log;
    vdso_clock *vdso;        /* or NULL */
    const bool *is_confined; /* or NULL; while it is true, no system call is made */
};

void steady_init(struct steady_clock *clock, struct steady_log *log, vdso_clock *vdso,
                 const bool *is_confined);

/*
 * All three return the ticks. steady_compare() compares them with the exact POSIX clocks. steady_check()
 * reads only the coarse clocks, unless a comparison is due. steady_now() calls that only once in each window.
 */
uint64_t steady_compare(struct steady_clock *clock);
uint64_t steady_check(struct steady_clock *clock);

static inline uint64_t steady_now(struct steady_clock *clock)
{
    uint64_t ticks = cpu_ticks() + LOAD(clock->offset);
    return LIKELY(ticks - LOAD(clock->checked_at) < STEADY_WINDOW) ? ticks : steady_check(clock);
}

/* The ticks for a recent value of the CPU's counter, which may be from before the last jump. */
uint64_t steady_ticks_at(const struct steady_clock *clock, uint64_t counter);

/* Enough for a rate that is right to about one part in 50,000. */
#define CALIBRATION_NS (2 * NS_PER_MS)

/* Spins until the rate has been measured over `least_ns`, if it has not been yet. */
struct tick_rate steady_rate(struct steady_clock *clock, uint64_t least_ns);

/*
 * Epochs are numbered from 0. steady_epoch() returns false for one that the log no longer holds. It gives the
 * times as this process's time namespace has them.
 */
uint64_t steady_epoch_count(const struct steady_clock *clock);
bool steady_epoch(const struct steady_clock *clock, uint64_t number, struct clock_reading *epoch);

/* The state that follows from `now`, whose `ticks` are the bare counter. */
struct steady_state steady_advance(struct steady_state state, struct clock_reading now);

/* The wall clock less CLOCK_MONOTONIC, which only a suspend or a step changes. It reads coarse clocks. */
uint64_t clock_wall_gap(vdso_clock *vdso);
bool clock_has_stepped(uint64_t wall_gap, uint64_t earlier_gap);

#endif
