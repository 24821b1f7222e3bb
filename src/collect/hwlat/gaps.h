/*
 * Finds the gaps in a spinning thread's time, and works out the cause of each.
 *
 * Each iteration of the loop reads the clock twice. A gap between those two reads is inner, and one between
 * iterations is outer. The loop also checks the interrupt detector, which any entry to the kernel disturbs.
 * After a gap, the thread's counters tell a preemption from an interrupt.
 */
#pragma once

#include "clock/clock.h"

enum gap_cause {
    GAP_HARDWARE, /* the kernel never saw it; or, without the interrupt detector, it has no known cause */
    GAP_INTERRUPT,
    GAP_PREEMPTION,
    GAP_CAUSES,
};

struct gap {
    uint64_t ns;
    enum gap_cause cause;
    bool is_inner;
    bool was_stopped; /* the thread was not runnable, as after a stop signal */
};

struct gap_counters {
    uint64_t preemptions;
    uint64_t stops;
    uint64_t cpu_ns;
    uint64_t smis;
    uint64_t wall_gap; /* see clock_wall_gap() */
};

struct gap_detector;

/* How the detector reads the machine. The unit tests supply a simulated one. */
struct gap_ops {
    uint64_t (*now)(struct gap_detector *detector);
    bool (*is_disturbed)(struct gap_detector *detector);
    /* Reads the counters, and then sets the interrupt detector up again. */
    struct gap_counters (*rearm)(struct gap_detector *detector);
};

/* The caller sets the members up to and including `deadline`. Times are in ticks. */
struct gap_detector {
    const struct gap_ops *ops;
    /* Gaps are not looked for while this runs. */
    void (*report)(struct gap_detector *detector, const struct gap *gap);
    struct tick_rate rate;
    uint64_t min_gap; /* anything shorter is not a gap */
    bool has_interrupt_detector;
    bool knows_steal;  /* the thread's CPU time leaves out stolen time, and includes interrupts */
    uint64_t deadline; /* hwlat_stop() lowers it from another thread */

    struct gap_counters counters;
    uint64_t counted_at;
    uint64_t counting_cost;
    bool was_suspended; /* the machine was suspended, which ends the spin */
};

/* Both return the time from which the loop goes on. */
uint64_t gaps_begin(struct gap_detector *detector);
uint64_t gaps_examine(struct gap_detector *detector, uint64_t last, uint64_t first, uint64_t second,
                      bool is_disturbed);

/*
 * Spins until the deadline, and returns the number of iterations. `ops` must equal the detector's. It is
 * passed separately so that, as a constant, its functions are inlined.
 */
ALWAYS_INLINE uint64_t gaps_spin(struct gap_detector *detector, const struct gap_ops *ops)
{
    const uint64_t min_gap = detector->min_gap;
    uint64_t iterations = 0;
    uint64_t last = gaps_begin(detector);
    for (bool is_over = false; !is_over; iterations++) {
        /* One more iteration follows, in case the deadline was lowered during a gap. */
        is_over = last >= LOAD(detector->deadline);
        uint64_t first = ops->now(detector);
        uint64_t second = ops->now(detector);
        bool is_disturbed = ops->is_disturbed(detector);
        last = UNLIKELY(is_disturbed || second - last >= min_gap)
                   ? gaps_examine(detector, last, first, second, is_disturbed)
                   : second;
    }
    return iterations;
}
