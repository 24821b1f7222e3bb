/*
 * Scans a process's blocked threads through /proc, without disturbing them, to find when each one's wait
 * began, and whether it can be stopped. A thread is unstoppable while a stop could change a system call's
 * result, or noticeably prolong its timeout.
 */
#pragma once

#include "attach/call_plan.h"
#include "attach/sighting.h"

/* What the last scan found out about one thread. */
struct blocked_thread {
    pid_t tid;
    struct thread_runs runs; /* when it was last seen asleep, or else first seen */
    /*
     * When its wait began, by CLOCK_MONOTONIC, if the kernel would forget the wait's timeout at a stop;
     * otherwise 0. This is an estimate, and is never too early.
     */
    uint64_t began_ns;
    uint64_t uncertainty_ns;    /* by how much `began_ns` may be too late */
    uint64_t listed_timeout_ns; /* the wait's timeout, if /proc/timer_list shows its end; otherwise 0 */

    /* The last call that it was seen asleep in. */
    struct sighting sighting;
    uint64_t fingerprint;   /* 0 unless that call has a timeout */
    uint64_t seen_ns;       /* when those two were read */
    uint64_t not_before_ns; /* its present call began no earlier; 0 if unknown */
    uint64_t ends_by_ns;    /* 0 if unknown */
    bool may_run_in_call;   /* it can be running without having left a call with a timeout */
    bool is_exposed;        /* plan_is_exposed() has held for one of its calls */
};

enum stop_hazard {
    HAZARD_LATE_TIMEOUT,
    HAZARD_CHANGED_RESULT,
    HAZARD_CHILD_SIGNALS, /* see seize_order.h */
};

struct blocked_threads {
    ARRAY(struct blocked_thread) threads;
    bool has_timer_list;
    uint64_t scanned_ns; /* when the last scan began */
    uint64_t *lost_ns;   /* what sched_clock_lost_times() returned then */
    uint64_t margin_ns;  /* how late a timeout may end */
    pid_t unstoppable;   /* a thread that cannot be stopped now, or 0 */
    enum stop_hazard hazard;
};

/*
 * Scans all threads repeatedly until none is unstoppable. Returns false if one still is at the deadline. A
 * scan migrates the caller to the threads' CPUs, which can be slow, so no thread should be held stopped
 * meanwhile.
 */
bool blocked_threads_await_stoppable(struct blocked_threads *blocked, const struct target *target,
                                     uint64_t deadline_ns);
void blocked_threads_deinit(struct blocked_threads *blocked);

/* Whether a thread has run since the last scan, in such a way that the start of its wait is now in doubt. */
bool blocked_threads_are_stale(const struct blocked_threads *blocked, const struct target *target);

/*
 * If a thread whose timer is listed has gone back to sleep since the last scan, this notes its present wait,
 * and returns true. The list of timers must then be read again.
 */
bool blocked_threads_note_new_timer(struct blocked_threads *blocked, const struct target *target, pid_t tid);

/*
 * Call this just before interrupting a thread. Returns when its wait began, or 0 if it was in no wait, or has
 * run since the last scan for any reason but to take a signal. It may open `fd`, which the caller closes.
 */
uint64_t blocked_threads_wait_start(const struct blocked_threads *blocked, const struct target *target,
                                    pid_t tid, bool was_signalled, int *fd);

/* Returns the thread's `listed_timeout_ns`, or 0 if no scan has seen it. */
uint64_t blocked_threads_listed_timeout(const struct blocked_threads *blocked, pid_t tid);

/* Whether a signal that runs no handler might end one of the thread's calls early. */
bool blocked_threads_is_exposed(const struct blocked_threads *blocked, pid_t tid);

/* Fills `error` after blocked_threads_await_stoppable() has returned false, and returns a negative errno. */
int blocked_threads_explain(const struct blocked_threads *blocked, const struct target *target,
                            struct error *error);
