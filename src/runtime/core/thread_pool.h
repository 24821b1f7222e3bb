/* The memory for threads' states. Hooks claim it without a lock, and it is never unmapped. */
#pragma once

#include "runtime/core/thread.h"

/* Maps the first block. Returns 0 or -ENOMEM. */
int thread_pool_reserve(void);
void thread_pool_visit_memory(void (*visit)(void *start, size_t size));

/* Returns a cleared state, or NULL. It makes system calls only when every block is full. */
struct thread *thread_pool_claim(uint32_t tid);
void thread_pool_release(struct thread *thread);

/* In the child of a fork: frees all but `survivor`, which is NULL or has its new `libc_tid` already. */
void thread_pool_after_fork(struct thread *survivor);
