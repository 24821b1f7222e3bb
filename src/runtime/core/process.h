/* This process's identity, which every kind of fork renews. */
#pragma once

#include "runtime/core/variables.h"

/*
 * The kernel zeroes the first page and the last in the child of any fork, also of one that libc knows nothing
 * of. It does so only for anonymous memory, which a program may overwrite (see base/pages.h). Those two pages
 * are separate mappings, so that a fork can be told from that.
 */
struct process {
    _Alignas(PORT_PAGE_MAX_BYTES) uint32_t
        generation; /* changes whenever threads must look at the process again */
    uint32_t birth; /* differs from that of every ancestor */
    uint32_t pid;
    uint32_t lock_nesting;
    void *lock_holder; /* see lock.h */
    uint64_t canary;
    _Alignas(PORT_PAGE_MAX_BYTES) char gap[PORT_PAGE_MAX_BYTES];
    _Alignas(PORT_PAGE_MAX_BYTES) bool is_born;
};

RUNTIME_VARIABLE struct process process;

/* What process_reserve() maps, at most. */
#define PROCESS_RESERVE_BYTES (21 * MB)

/* For every process, joined or not. */
bool process_follow_forks(void);
/* For the join. The first maps the memory that hooks need, and returns false if there is no room. */
bool process_reserve(void);
void process_init(void);
/* Its open calls will never be seen to end. */
void process_leave(void);
/* The process is ending by its own choice, so its open calls are no news. */
void process_end(void);
/* Fills the page in again after a fork that ran no handlers. False while the program has overwritten it. */
bool process_renew(void);
/* Sends every thread through the slow path once, where it starts a new run. */
void process_new_generation(void);
/* What this process writes in the trail to say that it holds something. */
uint32_t process_owner_mark(void);
