/* The process-wide variables of runtime/core. */
#pragma once

#include "runtime/core/thread.h"
#include "runtime/core/variables.h"

#define SYSTEM_CALL_LIMIT 512

struct fork_lock {
    /* A thread pointer. The compare-exchange that sets it pairs with the release in fork_lock_release(). */
    void *holder;
    uint32_t nesting;     /* only the holder uses it */
    bool has_loader_lock; /* the holder stores it, and the threads that wait read it */
};

/* Flags that any thread stores and reads without a lock. They publish no other data. */
struct seccomp_signs {
    /* A module installs a filter with a system call instruction of its own. */
    bool has_own_call;
    /* The program has set no_new_privs, which a filter needs, and no filter has come through libc since. */
    bool expects_filter;
    /* A filter that can kill forbids the call with this number, at least with some arguments. */
    bool is_forbidden[SYSTEM_CALL_LIMIT];
};

struct thread_globals {
    /* Set by the join, before the release of `runtime.joined`. */
    pthread_key_t end_key;
    bool has_end_key;
    const struct tls *main; /* NULL if another thread joined */
    char first_name[THREAD_NAME_BYTES];
    struct thread *borrowers; /* an array; each is claimed by a compare-exchange of its `lender` */

    /* Any thread sets it, and nothing clears it. */
    bool renamed;

    /*
     * A copy of the shadow stack of a thread that forks. The original is in the trail, where the parent may
     * have changed it before the child runs. A compare-exchange of `forking` claims the other two members.
     */
    const struct tls *forking;
    uint32_t fork_depth;
    struct frame fork_frames[SHADOW_STACK_FRAMES];
};

struct core_state {
    struct seccomp_signs seccomp;
    /* The compare-exchange that puts a new block in front pairs with the acquire in FOR_EACH_BLOCK. */
    struct thread_block *thread_blocks;
    struct thread_globals threads;

    struct fork_lock fork_lock;
    /* Under the runtime's lock, which is held across a fork: the list_set that its child belongs in. */
    uint32_t lists_of_child;

    /* Under the runtime's lock: the heap's first free block of each power of two. Each points to the next. */
    void *free_blocks[64];

    /*
     * The last value that was given to `process.generation` or `process.birth`, raised by atomic addition. A
     * fork does not wipe it, so a child never repeats a generation that its threads remember.
     */
    uint32_t last_generation;

    /* How much the runtime has mapped and not unmapped, changed by atomic addition. */
    uint64_t mapped_bytes;
};

RUNTIME_VARIABLE struct core_state core_state;
