/*
 * The feed is the process that brings the scheduler's and the kernel's events into an instance. It writes
 * them a few milliseconds late, so whoever needs them now asks it first.
 */
#pragma once

#include "shm/live.h"

#define FEED_DIED_REMARK                                                                                     \
    "the process that feeds sched and kernel events has died, and the later ones are missing"

/* Added to the pid of a newcomer that has stopped waiting for a stalled feed. */
#define NEWCOMER_WENT_ON (1U << 31)

#define FEED_PATIENCE_NS NS_PER_S
/* The kernel can take seconds to switch its tracing, under an emulator above all. */
#define FEED_KERNEL_PATIENCE_NS (120 * NS_PER_S)

/* Returns once it has written all that happened before the call, and has taken the stored settings. False if
 * it does not run, or has not answered in time. */
bool feed_await(const struct live_trail *live, unsigned index);

/* For a process that is about to become a traced program: returns once every feed follows it, or has
 * stalled. */
void feed_introduce(const struct live_trail *live);

/* The time up to which the feed has written; UINT64_MAX if there is none, or it has stalled. */
uint64_t feed_horizon(const struct instance_head *head);
