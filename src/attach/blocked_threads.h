/*
 * Scans a process's blocked threads through /proc, without disturbing them, to find when each one's wait
 * began, and whether it can be stopped. A thread is unstoppable while a stop would change its system call's
 * result, or noticeably prolong its timeout.
 */
#pragma once

#include "attach/call_plan.h"

/* What the last scan found out about one thread. */
struct blocked_thread {
    pid_t tid;
    uint64_t runs; /* how often it has been given a CPU */
    /*
     * When its wait began, by CLOCK_MONOTONIC, if the kernel would forget the wait's timeout at a stop;
     * otherwise 0. This is an estimate, and is never too early.
     */
    uint64_t began_ns;
    uint64_t uncertainty_ns;    /* by how much `began_ns` may be too late */
    uint64_t listed_timeout_ns; /* the wait's timeout, if /proc/timer_list shows its end; otherwise 0 */

    /* The last call that it was seen asleep in. */
    struct call call;
    uint64_t transfers; /* how many reads and writes it had finished */
    uint64_t seen_ns;
    uint64_t not_before_ns; /* that call began no earlier; 0 if unknown */
    uint64_t ends_by_ns;    /* 0 if unknown */
    bool is_midway;         /* it is unstoppable in that call, even while it is running */
};

struct blocked_threads {
    ARRAY(struct blocked_thread) threads;
    bool has_timer_list;
    uint64_t scanned_ns;   /* when the last scan began */
    uint64_t *lost_ns;     /* what sched_clock_lost_times() returned then */
    pid_t unstoppable;     /* a thread that cannot be stopped now, or 0 */
    long unstoppable_call; /* the number of its system call */
    bool loses_result;     /* a stop would change that call's result, not just its timing */
};

/*
 * Scans all threads repeatedly until none is unstoppable. Returns false if one still is at the deadline. A
 * scan migrates the caller to the threads' CPUs, which can be slow, so no thread should be held stopped
 * meanwhile.
 */
bool blocked_threads_await_stoppable(struct blocked_threads *blocked, const struct target *target,
                                     uint64_t deadline_ns);
void blocked_threads_deinit(struct blocked_threads *blocked);

/*
 * Call this just before interrupting a thread. Returns when its wait began, or 0 if it was in no wait, or has
 * run since the last scan for any reason but to take a signal. It may open `fd`, which the caller closes.
 */
uint64_t blocked_threads_wait_start(const struct blocked_threads *blocked, const struct target *target,
                                    pid_t tid, bool was_signalled, int *fd);

/* Returns the thread's `listed_timeout_ns`, or 0 if no scan has seen it. */
uint64_t blocked_threads_listed_timeout(const struct blocked_threads *blocked, pid_t tid);

/* Fills `error` after blocked_threads_await_stoppable() has returned false, and returns a negative errno. */
int blocked_threads_explain(const struct blocked_threads *blocked, const struct target *target,
                            struct error *error);
