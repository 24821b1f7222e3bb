/* The process-wide variables of runtime/trail. */
#pragma once

#include "runtime/core/variables.h"
#include "shm/layout.h"
#include "shm/mapping.h"

#include <limits.h>
#include <pthread.h>
#include <sys/stat.h>

/*
 * Only the first call of runtime_start() sets these. It comes from a constructor, before any other thread can
 * use the runtime.
 */
struct startup_state {
    bool has_started;
    bool follows_forks;
    unsigned own_calls; /* the program's: a set of enum own_call */
    /* The start of the trail's header, in a program that was meant to join and runs untraced instead. */
    struct trail_header *front;
};

/* Set by the join, before the release of `runtime.joined`; or by runtime_start(), if it decides not to join.
 */
struct trail_location {
    struct stat file;
    char path[PATH_MAX];
    char default_directory[sizeof TRAIL_DEFAULT_DIRECTORY + 10]; /* with the user's id filled in */
};

/* Under the runtime's lock. */
struct applied_settings {
    /* Hashes of the settings that the shadow stacks, and the patches, were last made for. */
    uint64_t frames_hash;
    uint64_t patches_hash;
    uint64_t graph_hashes[INSTANCE_LIMIT]; /* likewise, for the open calls of each secondary graph */
    bool patches_are_stale;
    uint8_t hooking;                         /* a bit for each instance that hooks functions */
    struct settings *spares[INSTANCE_LIMIT]; /* each instance's copy that is not in force */
    enum apply_status first_failure;         /* of the change that is being applied */
};

/* The control thread owns this while it runs. At other times, the thread that starts or stops it does. */
struct registration {
    struct registered_process *entry; /* NULL if the process has none */
    uint32_t applied;                 /* the trail's generation that the process last answered */
};

enum control_thread_state {
    CONTROL_ABSENT,
    CONTROL_RUNNING,
    CONTROL_STOPPING, /* from control_thread_stop() until the next control_thread_start() */
};

struct control_thread {
    /*
     * A lock: the thread pointer of whoever has the control thread stopped. control_thread_stop() takes it
     * with a compare-exchange, which pairs with the one in control_thread_start() that gives it up.
     */
    const void *stopper;
    /*
     * An enum control_thread_state. It leaves CONTROL_RUNNING only by a compare-exchange, which decides
     * between a thread that stops the control thread and the control thread ending by itself.
     */
    uint32_t state;
    /* 0 until the thread runs. Its release pairs with the acquires in control_thread_start() and _stop(). */
    uint32_t tid;

    /* Set by the one thread that starts it: at the join, in the child of a fork, or as `stopper`. */
    uint32_t birth; /* of the process that it runs in */
    pthread_t handle;
    char *stack; /* one from libc would be anonymous memory (see base/pages.h) */
    size_t stack_bytes;
    uint64_t program_signals; /* the signal mask of the thread that started it */
    pthread_key_t leader_key;
    bool has_leader_key;
    bool found_setxid_ignored;

    /* The control thread has ended by itself, and may still be on its stack. It sets this before `state`. */
    bool needs_join;

    /* A thread that exits sets the first two, and waits until the control thread has set the third. */
    bool may_be_last;
    bool has_seen_exit;
    bool is_polling;
};

struct trail_state {
    struct startup_state startup;
    struct trail_location location;
    struct applied_settings applied;
    struct registration registration;
    struct control_thread control;

    /* Under the runtime's lock: the mappings of this trail and of earlier ones, the newest first. */
    struct trail_mapping *mappings;

    /*
     * A lock: the pid of the process in which a thread is serving an attach, or 0. A fork's child sees its
     * parent's pid, and so finds the lock free. The exchange in serve() pairs with the release at its end.
     */
    uint32_t attach_server;
};

RUNTIME_VARIABLE struct trail_state trail_state;

/*
 * The process's own pid while it has jumps from a trail that it has left, or else 0. The command reads this
 * before it stops a process because a trail says so. Only the thread that leaves a trail or serves an attach
 * stores it.
 */
RUNTIME_VARIABLE uint32_t pid_with_jumps;
