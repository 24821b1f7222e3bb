/* This process's identity, which every kind of fork renews. */
#pragma once

#include "base/base.h"

/* The kernel zeroes this page in the child of any fork, also of one that libc knows nothing of. */
struct process {
    _Alignas(PAGE_BYTES) uint32_t stamp; /* changes whenever threads must look at the process again */
    uint32_t birth;                      /* differs from that of every ancestor */
    uint32_t pid;
    uint32_t lock_nesting;
    void *lock_holder; /* see lock.h */
};

extern struct process process;

/* For every process, joined or not. */
bool process_watch_forks(void);
/* For the join. */
void process_init(void);
/* Its open calls will never be seen to end. */
void process_leave(void);
/* The process is ending by its own choice, so its open calls are no news. */
void process_end(void);
/* Fills the page in again after a fork that ran no handlers. Makes system calls, if it may. */
void process_renew(void);
/* Sends every thread through the slow path once, where it starts a new run. */
void process_restamp(void);
/* What this process writes in the trail to say that it holds something. */
uint32_t process_owner_mark(void);
