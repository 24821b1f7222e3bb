/* How tools take turns at a live trail, and bring a change to its processes. Locks end with their holder. */
#pragma once

#include "shm/live_instance.h"

/* Writers take turns. -EBUSY if another has held on for seconds, as a stopped one would. */
int live_lock(struct live_trail *live, struct error *error);
void live_unlock(struct live_trail *live);

/* What an open file holds on an instance. A pipe's claim is for one CPU, or with ALL_CPUS for all. */
enum claim {
    CLAIM_OPEN, /* any number may share it */
    CLAIM_PIPE,
    CLAIM_TRACER,
    CLAIM_COLLECTOR,
    CLAIM_COUNTERS, /* by "ftrail stat -a"; its pid in the header is only for messages */
    CLAIM_COUNT,
};

/* It lasts until `live` is closed. False if another has that pipe. */
bool live_claim(const struct live_trail *live, unsigned instance, enum claim claim, uint32_t cpu);
bool live_is_claimed(const struct live_trail *live, unsigned instance, enum claim claim);

/*
 * A mount hears that a close was the last one only after it has returned. It notes such a close, and whoever
 * else uses the trail first waits a moment for its effect.
 */
void live_note_closing(struct live_trail *live, bool is_pending);
void live_await_closing(const struct live_trail *live);

enum lag {
    LAG_NO_ANSWER,
    LAG_FROZEN,
    LAG_NO_RINGS,
    LAG_NO_MEMORY,
    LAG_NO_PATCHES,
};

typedef void straggler_callback(void *context, uint32_t pid, enum lag lag);

/* Wakes the control threads, and waits until each has answered: a second at most, or five for one at work. */
void live_announce(struct live_trail *live, straggler_callback *name_straggler, void *context);

/* Whether some process has not answered the last change, or has failed to apply it. */
bool live_has_stragglers(const struct live_trail *live);

/* Whether the trail's pids mean the same processes here. */
bool live_shares_pids(const struct live_trail *live);
/* False if the member has ended or left, or if its pid is now that of a process without the trail. */
bool live_has_process(const struct live_trail *live, const struct registered_process *registered);
/* How many of its processes still run. */
uint32_t live_count_processes(const struct live_trail *live);
