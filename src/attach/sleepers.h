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
    bool is_exact; /* else it is only when the wait was first seen */
};

struct sleepers {
    ARRAY(struct sleeper) threads;
    pid_t fragile;     /* a thread whose call a stop would change, or 0 */
    long fragile_call; /* its number */
    bool loses_result; /* and not only time */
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

/* Words the failure to outwait `fragile`. */
int sleepers_refusal(const struct sleepers *sleepers, const struct target *target, struct error *error);
