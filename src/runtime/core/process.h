/* This process's identity, which every kind of fork renews, and its handlers for forks and for its end. */
#pragma once

#include "runtime/core/variables.h"

/*
 * The kernel zeroes the first page and the last in the child of any fork, even of one that libc knows nothing
 * of. It does so only for anonymous memory, which a program may overwrite (see base/pages.h). The two pages
 * are separate mappings, so a program overwrites one at a time, and only a fork leaves both zero.
 *
 * Any thread may be the first to notice a fork, so each sets `birth` and `generation` by a compare-exchange
 * from 0. Every store of `generation` is a release, which pairs with the acquire in thread_current().
 */
struct process {
    /* Changes whenever threads must look at the process again. */
    _Alignas(PORT_PAGE_MAX_BYTES) uint32_t generation;
    uint32_t birth; /* tells this process from each of its ancestors */
    uint32_t pid;
    uint32_t lock_nesting;
    void *lock_holder; /* the runtime's lock: see lock.h */
    uint64_t canary;
    _Alignas(PORT_PAGE_MAX_BYTES) char gap[PORT_PAGE_MAX_BYTES];
    _Alignas(PORT_PAGE_MAX_BYTES) bool is_born;
};

RUNTIME_VARIABLE struct process process;

/* What process_reserve() maps, at most. */
#define PROCESS_RESERVE_BYTES (21 * MB)

/* Installs the handlers for fork(), in every process, joined or not. Returns 0 or a negative errno. */
int process_follow_forks(void);
/* For the join. The first maps the memory that hooks need, and returns 0 or -ENOMEM. */
int process_reserve(void);
void process_init(void);
/* Frees the process's shadow stacks as it leaves a trail, since their calls will not be seen to end. */
void process_leave(void);
/* Notes that the process is ending by its own choice, so that its open calls are not reported as a crash. */
void process_end(void);
/*
 * Fills `process` in again after a fork that ran no handlers. Returns false while the program has overwritten
 * it, and the identity cannot be trusted.
 */
bool process_renew(void);
/* Sends every thread through the slow path once, where it starts a new run. */
void process_new_generation(void);
/* The value that this process writes in the trail as the owner of a shadow stack or of a registry entry. */
uint32_t process_owner_mark(void);
