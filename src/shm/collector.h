/*
 * The collector is the process that brings the scheduler's and the kernel's events into an instance. It
 * writes them a few milliseconds late, so whoever needs them now asks it first.
 */
#pragma once

#include "shm/live.h"

#define COLLECTOR_DIED_REMARK                                                                                \
    "the collector of sched and kernel events has died, and the later ones are missing"

/* Added to the pid of a newcomer that has stopped waiting for a stalled collector. */
#define NEWCOMER_WENT_ON (1U << 31)

#define COLLECTOR_TIMEOUT_NS NS_PER_S
/* The kernel can take seconds to switch its tracing, under an emulator above all. */
#define COLLECTOR_KERNEL_TIMEOUT_NS (120 * NS_PER_S)

/* Returns once it has written all that happened before the call, and has taken the stored settings. False if
 * it does not run, or has not answered in time. */
bool collector_await(const struct live_trail *live, unsigned index);

/* For a process that is about to become a traced program: returns once every collector follows it, or has
 * stalled. */
void collector_introduce(const struct live_trail *live);

/* The time up to which the collector has written; UINT64_MAX if there is none, or it has stalled. */
uint64_t collector_horizon(const struct instance_head *head);
