/*
 * How the tools share a live trail, and bring a change of settings to its processes. All locks here are file
 * locks, which the kernel releases when their holder dies.
 */
#pragma once

#include "shm/live_instance.h"

/* The trail's lock, for a tool that changes it. -EBUSY if another has held it for ten seconds. */
int live_lock(struct live_trail *live, struct error *error);
void live_unlock(struct live_trail *live);

/* A claim is a lock on one use of an instance. A pipe's claim is for one CPU, or with ALL_CPUS for all. */
enum claim {
    CLAIM_OPEN, /* any number may share it */
    CLAIM_PIPE,
    CLAIM_TRACER,
    CLAIM_EVENT_COLLECTOR,
    CLAIM_SIGNATURE_COLLECTOR,
    CLAIM_COUNTERS, /* by "ftrail stat -a"; its pid in the header is only for messages */
    CLAIM_COUNT,
};

/* It lasts until `live` is closed. -EBUSY if another open file has a claim that conflicts. */
int live_claim(const struct live_trail *live, unsigned instance, enum claim claim, uint32_t cpu);
bool live_is_claimed(const struct live_trail *live, unsigned instance, enum claim claim);

/*
 * Some writes to a mounted file take effect at its last close. FUSE tells the mount that a close was the last
 * only after close() has returned to the program. So the mount notes each close that may be the last, and
 * other users of the trail first wait a moment for its effect.
 */
void live_note_closing(struct live_trail *live, bool is_pending);
void live_await_closing(const struct live_trail *live);

enum lag {
    LAG_NO_ANSWER,
    LAG_FROZEN,
    LAG_NO_RINGS,
    LAG_NO_MEMORY,
    LAG_NO_PATCHES,
    LAG_NEEDS_STOP,
};

typedef void straggler_callback(void *context, uint32_t pid, enum lag lag);

/*
 * Raises the trail's generation, wakes the control threads, and waits until each has answered. It waits for a
 * second at most, or for five if a control thread is running.
 */
void live_announce(struct live_trail *live, straggler_callback *name_straggler, void *context);

/* Whether some process has not answered the last change, or has failed to apply it. */
bool live_has_stragglers(const struct live_trail *live);

/* Whether the trail's pids mean the same processes here. */
bool live_shares_pids(const struct live_trail *live);
/* False if the process has ended or left, or if its pid is now that of a process without the trail. */
bool live_has_process(const struct live_trail *live, const struct registered_process *registered);
/* How many of its processes still run. */
uint32_t live_count_processes(const struct live_trail *live);
