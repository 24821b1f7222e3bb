/*
 * Decides which threads an instance's pid lists hold.
 *
 * A list holds the ids that the user wrote, which are in the settings. With the option function-fork or
 * event-fork, it also holds their *descendants*: the threads and processes that a thread of the list has
 * started. Those come and go without a change of settings, so they are in a table in the trail's header,
 * which any process adds to without a lock. Nothing reports a thread's end for certain, so its entry stays
 * until its place or its id is needed again.
 */
#pragma once

#include "shm/settings.h"

#define DESCENDANT_LIMIT 4096

struct descendants {
    uint32_t lists_named;               /* hands out the `id` of a struct pid_list */
    uint64_t entries[DESCENDANT_LIMIT]; /* a hash table. Each entry changes as one word, and is 0 if free */
};

/* One instance's lists. The functions below take sets of them, with a bit for each enum pid_list_use. */
struct pid_lists {
    struct descendants *descendants;
    const struct settings *settings;
    unsigned instance;
};

/* The lists that take in descendants now. */
unsigned pid_lists_following(const struct settings *settings);
/* The lists that hold the thread. It is safe in a hook, as is the next function. */
unsigned pid_lists_holding(struct pid_lists lists, uint32_t tid);
/* Whether a thread that is in the lists `holding` is traced. `use` is PIDS_FOR_FUNCTIONS or PIDS_FOR_EVENTS.
 */
bool pid_lists_admit(const struct settings *settings, unsigned holding, enum pid_list_use use);

/*
 * Adds a descendant to `uses`. Without `may_ask` it makes no system call, and so cannot reuse the entry of a
 * thread that has ended. Returns false if there was no room.
 */
bool pid_lists_add(struct pid_lists lists, unsigned uses, uint32_t tid, bool may_ask);
/*
 * Removes the entries of an earlier thread that had the same id: those that were added before `start_ns`, on
 * CLOCK_BOOTTIME. UINT64_MAX removes them all.
 */
void pid_lists_forget(struct pid_lists lists, uint32_t tid, uint64_t start_ns);

/* Fills `tids` with the living descendants in one list, in no order. Returns their number. */
size_t pid_lists_descendants(struct pid_lists lists, enum pid_list_use use, uint32_t tids[DESCENDANT_LIMIT]);

/* For settings that are about to be stored. It fills in each list's `id` and `follows_since_ns`. */
void pid_lists_prepare(struct descendants *descendants, struct settings *settings, unsigned instance);
