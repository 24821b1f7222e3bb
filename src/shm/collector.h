/*
 * The event collector is the process that brings the scheduler's and the kernel's events into an instance. It
 * writes them a few milliseconds late, so a tool that needs them now first asks it to catch up.
 */
#pragma once

#include "shm/live.h"

#define COLLECTOR_DIED_REMARK                                                                                \
    "the collector of sched and kernel events has died, and the later ones are missing"

/* Added to an entry of `waiting_pids` whose process has stopped waiting for a stalled collector. */
#define PID_STOPPED_WAITING (1U << 31)

#define COLLECTOR_TIMEOUT_NS NS_PER_S
/* The kernel can take seconds to switch its tracing, under an emulator above all. */
#define COLLECTOR_KERNEL_TIMEOUT_NS (120 * NS_PER_S)

/*
 * Waits until the collector has written all that happened before the call, and has taken the stored settings.
 * Returns 0, -ESRCH if it does not run, or -ETIMEDOUT.
 */
int collector_await(const struct live_trail *live, unsigned index);

/*
 * For a process that is about to execute a traced program. It asks each collector to follow the caller, and
 * returns once each does so or has stalled.
 */
void collector_introduce(const struct live_trail *live);

/* The time up to which the collector has written; UINT64_MAX if there is none, or it has stalled. */
uint64_t collector_horizon(const struct instance_head *head);
