/*
 * Finds when a sleeping thread last ran. /proc/PID/task/TID/sched has that time, but by the scheduler's
 * clock, which is private to each CPU. Our own file gives the present by the same clock, while we run on that
 * CPU. The clock leaves out interrupts and stolen time, and the thread may have woken briefly during its
 * system call. Both make the wait seem shorter, so a deadline that is worked out from the result is never
 * early.
 */
#pragma once

#include "attach/target.h"

/* NTP may slow CLOCK_MONOTONIC down by one part in this many. */
#define SLEW_PARTS 2000

/* One reading of a CPU's clocks. A zeroed struct has not been read yet. */
struct cpu_clock {
    bool is_read;
    uint64_t own_ns;  /* the scheduler's clock; 0 if we may not run on that CPU */
    uint64_t load_ns; /* the clock by which load is tracked */
    uint64_t monotonic_ns;
};

/*
 * Returns when a thread that sleeps on `cpu` last ran, by CLOCK_MONOTONIC, or 0 if that cannot be told.
 * `clock` is that CPU's, and is read at its first use.
 */
uint64_t sched_clock_last_ran(const struct target *target, pid_t tid, int cpu, struct cpu_clock *clock);

/* Returns, for each of CPU_SETSIZE CPUs, the time that its clock has left out since boot. The caller frees
 * it. */
uint64_t *sched_clock_lost_times(void);
