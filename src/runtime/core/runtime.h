/*
 * The state of the runtime in one traced process.
 *
 * Code that a hook can reach runs between any two instructions of the program, signal handlers included. It
 * is built without vector registers, and never touches errno, malloc, a lock or dynamic TLS. It makes a
 * system call only where a comment says so, and none that it can do without once the program has confined
 * itself.
 */
#pragma once

#include "runtime/core/variables.h"
#include "shm/mapping.h"

#define EXPORTED __attribute__((visibility("default")))

/* A stream as this process writes to it. */
struct ring_mapping {
    struct ring ring;
    uint32_t cpu; /* whose ring it is; RING_MAPPING_IN_POOL for the rest */
    /* An offset has none of these bits only when a record has run into the next sub-buffer's header. */
    uint32_t room_mask;
};

#define RING_MAPPING_IN_POOL (UINT32_MAX / 2)

/* A trace buffer as this process writes to it. It never changes or goes away, since a preempted thread may
 * hold it.
 */
struct buffer_mapping {
    struct trace_buffer buffer;
    struct ring_mapping items[];
};

/* The same for all of an instance's trace buffers. */
struct joined_buffers {
    struct buffer_set set;
    uint32_t join_count;
    const struct buffer_mapping *buffer_mapping[BUFFER_SET_LIMIT];
};

static inline const struct buffer_mapping *joined_mapping(const struct joined_buffers *buffers,
                                                          uint32_t serial)
{
    const struct trace_buffer *buffer = buffers ? buffer_set_find(&buffers->set, serial) : NULL;
    return buffer ? buffers->buffer_mapping[buffer - buffers->set.items] : NULL;
}

struct joined_instance {
    struct instance_head *head;
    const struct joined_buffers *buffers; /* NULL if it has none */
    struct settings *settings;            /* a private copy; NULL until the instance first exists */
    uint32_t version;
    uint64_t last_tick;  /* the time at which the program forbade reading the clock */
    uint64_t checked_ns; /* with a POSIX clock: when it last looked for a suspend */
};

/* What the function hooks do. Threads take their own copy when the process is restamped. */
struct function_mode {
    _Alignas(8) uint32_t epoch; /* changes when the frames on shadow stacks lose their meaning */
    uint8_t instance;
    uint8_t calls; /* enum call_recording */
    bool profiles;
    bool records_results;
};

/* The function profile, as mapped. Like lanes, it stays for good. */
struct profile_table {
    struct profile_place place;
    struct function_total *totals;
};

struct runtime {
    uint64_t quick_ticks;  /* a shorter call is neither over tracing_thresh nor of interest to a trigger */
    ptrdiff_t rseq_offset; /* from the thread pointer */
    uintptr_t restorer;    /* the return address of a signal handler */
    struct steady_clock clock;

    /* Set by the join, before any site is patched. */
    uint32_t user;
    uint32_t join_count; /* counts the joins: a process that has been detached can join again */
    bool is_attached;
    bool is_command; /* the user named it, or a program that it replaced */
    bool joined;
    bool has_rseq;
    bool lossless;
    bool is_in_program; /* it was linked from libftrail.a */
    bool changeable;    /* the trail's settings can change */
    struct trail trail; /* its catalog is touched only under the runtime's lock */
    uintptr_t main_stack_top;

    /* Changed under the runtime's lock. Hooks read them without it. */
    uint64_t thresh_ticks;
    bool awaits_stop;     /* it is being attached, and has no jumps yet */
    bool has_stale_stubs; /* a call from an earlier trail may return, with an id that now means another */
    bool names_callers;   /* records may hold addresses */
    unsigned interposed;  /* enum interpose_group */
    struct joined_instance instances[INSTANCE_LIMIT];
    struct function_mode functions;
    const struct profile_table *profile;

    /* Set by any thread at any time, and never cleared. */
    bool confined;               /* the program installed a seccomp filter that can kill */
    bool clock_lost;             /* it forbade reading the clock */
    bool has_changed_namespaces; /* its children may live in another pid namespace */
    bool foreign;                /* it lives in another pid namespace than the trail's */

    uint32_t image;           /* see struct sync_payload */
    uint64_t stale_heartbeat; /* a value at which the recorder stood still; nobody waits for it twice */
};

RUNTIME_VARIABLE struct runtime runtime;

/* The linker's names for the ends of the module that the runtime is in. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

static inline void runtime_count(enum loss_counter counter, uint64_t amount)
{
    FETCH_ADD(runtime.trail.header->loss_counters[counter], amount);
}

static inline const struct settings *top_settings(void)
{
    return runtime.instances[TOP_INSTANCE].settings;
}

/* The settings that decide which functions are traced, and how. */
static inline const struct settings *function_settings(void)
{
    return runtime.instances[LOAD(runtime.functions.instance)].settings;
}

/* Prepares the runtime, and joins the trail that the environment names, if any. Later calls do nothing. */
void runtime_start(void);
/* Returns 0 or a negative errno. `at_start` says that none of the program's own code has run yet. */
int runtime_join(const char *name, bool at_start);
/* For a process whose threads are running. Its modules and its control thread are left to the caller. */
int runtime_join_attached(const char *path);
/* Whether it has joined the trail at this path. */
bool runtime_is_in(const char *path);
/* For a member: whether its recorder has ended; and whether that is so, or its trail has been removed. */
bool runtime_recording_is_over(void);
bool runtime_trail_is_gone(void);
