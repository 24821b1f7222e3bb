/* What /proc tells of sleeping threads without disturbing them: which must not be stopped, and when each
 * began. */
#pragma once

#include "attach/call_plan.h"

/* What the last look found of a thread. */
struct sleeper {
    pid_t tid;
    uint64_t runs; /* how often it has been given a CPU */
    /* Of a wait whose timeout the kernel would forget at a stop, by CLOCK_MONOTONIC; else 0. Never too early.
     */
    uint64_t began_ns;
    uint64_t doubt_ns;          /* by how much it may be too late */
    uint64_t listed_timeout_ns; /* its timeout, if the kernel's list of timers shows us its end; else 0 */

    /* The last call that it was seen asleep in. */
    struct call call;
    uint64_t transfers; /* how many reads and writes it had finished */
    uint64_t seen_ns;
    uint64_t not_before_ns; /* that call began no earlier; 0 if unknown */
    uint64_t ends_by_ns;    /* 0 if unknown */
    bool is_midway;         /* it must not be stopped in that call, though it runs now and then */
};

struct sleepers {
    ARRAY(struct sleeper) threads;
    bool has_timer_list;
    uint64_t looked_ns; /* when the last look began */
    uint64_t *lost_ns;  /* what the scheduler's clock of each CPU had left out by then */
    pid_t fragile;      /* a thread whose call a stop would change, or 0 */
    long fragile_call;  /* its number */
    bool loses_result;  /* and not only time */
};

/*
 * Looks at all threads until none is fragile. False if one still is at the deadline. It visits their CPUs, so
 * no thread should be held stopped meanwhile.
 */
bool sleepers_await(struct sleepers *sleepers, const struct target *target, uint64_t deadline_ns);
void sleepers_deinit(struct sleepers *sleepers);

/* For the moment before an interrupt: when the thread's wait began; 0 if it was in none, or has run since,
 * other than to take a signal. */
uint64_t sleepers_confirm(const struct sleepers *sleepers, const struct target *target, pid_t tid,
                          bool was_signalled, int *fd);

/* The thread's `listed_timeout_ns`. */
uint64_t sleepers_listed_timeout(const struct sleepers *sleepers, pid_t tid);

/* Words the failure to outwait `fragile`. */
int sleepers_refusal(const struct sleepers *sleepers, const struct target *target, struct error *error);
