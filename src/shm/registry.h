/* The processes that follow a trail's changes. A tool that makes a change waits until each has applied it. */
#pragma once

#include "base/base.h"

#define REGISTRY_SIZE 4096

enum process_state {
    PROCESS_FOLLOWS,
    PROCESS_FROZEN,   /* it has no control thread, and keeps the settings that it had */
    PROCESS_HAS_LEFT, /* it has detached, but has switched-off jumps that only a stop can remove */
};

/* A process's answer to a change. With any but APPLY_DONE, it tries again at the next change. */
enum apply_status {
    APPLY_DONE,
    APPLY_NO_RINGS,
    APPLY_NO_MEMORY,
    APPLY_NO_PATCHES, /* its code cannot be made writable */
    APPLY_NEEDS_STOP, /* to give a USDT site its jump */
};

struct registered_process {
    uint32_t owner;   /* its pid, perhaps with OWNER_IS_FOREIGN; 0 if the entry is free */
    uint32_t thread;  /* its control thread, which ends at an exec too; 0 while there is none */
    uint32_t applied; /* the generation that it has answered */
    uint8_t state;
    uint8_t must_leave;
    uint8_t status;  /* enum apply_status; published by the store to `applied` */
    uint8_t is_late; /* it has missed a timeout, so tools wait less for it until it answers */
    uint32_t is_attached;
};

/* Whether a pid that the trail holds still runs. One from another pid namespace is assumed to run. */
bool owner_is_alive(uint32_t owner);
bool registered_process_is_alive(const struct registered_process *registered);

/* Both work on a word in shared memory. `ns` is 0 for no limit. */
void futex_wait(const uint32_t *word, uint32_t seen, uint64_t ns);
void futex_wake_all(const uint32_t *word);
/* The second wakes only those that wait as one of `bits`, and those in futex_wait(). */
void futex_wait_as(const uint32_t *word, uint32_t seen, uint64_t ns, uint32_t bit);
void futex_wake_some(const uint32_t *word, uint32_t bits);
