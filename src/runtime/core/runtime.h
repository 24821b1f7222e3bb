/*
 * The state of the runtime that all of its folders share.
 *
 * Code that a hook can reach runs between any two instructions of the program, signal handlers included. It
 * is built without vector registers, and never touches errno, malloc, a lock or dynamic TLS. It makes a
 * system call only where a comment says so. Once the program has confined itself with a seccomp filter, it
 * makes none that it can do without.
 */
#pragma once

#include "runtime/core/variables.h"
#include "shm/mapping.h"

#define EXPORTED __attribute__((visibility("default")))

/* One ring, as this process has mapped it for writing. */
struct ring_mapping {
    struct ring ring;
    uint32_t cpu; /* whose ring it is; RING_MAPPING_IN_POOL for the rest */
    /* An offset has none of these bits only when a record has run into the next sub-buffer's header. */
    uint32_t room_mask;
};

#define RING_MAPPING_IN_POOL (UINT32_MAX / 2)

/*
 * One trace buffer, as this process has mapped it. The struct is never changed or freed, since a preempted
 * thread may still hold a pointer to it.
 */
struct buffer_mapping {
    struct trace_buffer buffer;
    struct ring_mapping items[];
};

/* All of an instance's trace buffers. This too is never changed or freed. */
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
    uint64_t last_tick;   /* the time at which the program forbade reading the clock */
    uint64_t checked_ns;  /* with a POSIX clock: when it last looked for a suspend */
    uint32_t graph_epoch; /* for a secondary graph: changes when its open calls lose their meaning */
};

/* What the function hooks do. Each thread takes its own copy when the process's generation changes. */
struct function_mode {
    _Alignas(8) uint32_t epoch; /* changes when the frames on shadow stacks lose their meaning */
    uint8_t instance;           /* the primary one */
    uint8_t calls;              /* enum call_recording */
    bool profiles;
    bool records_results;
};

/* The function profile, as this process has mapped it. It is never changed or freed. */
struct profile_table {
    struct profile_place place;
    struct function_total *totals;
};

struct runtime {
    /*
     * The assembly hooks read these four by their offsets. `quick_ticks` is changed under the runtime's lock:
     * a shorter call is neither over tracing_thresh nor of interest to a trigger. The join sets the others,
     * and clock/steady_clock.h says how any thread may then update `clock`.
     */
    uint64_t quick_ticks;
    ptrdiff_t rseq_offset; /* from the thread pointer */
    uintptr_t restorer;    /* the return address of a signal handler */
    struct steady_clock clock;

    /*
     * Set by the join, under the runtime's lock. Its release of `joined` pairs with the acquire in
     * thread_refresh(), and with those of the other threads that use these members without the lock.
     */
    uint32_t user;
    uint32_t join_count; /* counts the joins: a process that has been detached can join again */
    bool is_attached;
    bool is_command; /* the user's command is this program, or one that it replaced */
    bool joined;
    bool has_rseq;
    bool has_cpu_tags; /* asked only if it has no rseq */
    bool lossless;
    bool lossy;         /* a recorder drains the rings, and writers do not wait for it */
    bool is_in_program; /* the runtime was linked from libftrail.a */
    bool changeable;    /* the trail's settings can change */
    struct trail trail; /* its catalog is touched only under the runtime's lock */
    uintptr_t main_stack_top;

    /*
     * Changed under the runtime's lock. Hooks read them without it, and learn of a change from the release of
     * `process.generation` that follows it.
     */
    uint64_t thresh_ticks;
    uint64_t filter_functions; /* see function_ranges_wanted() */
    bool awaits_stop;          /* the process is being attached to, and has no jumps yet */
    bool names_callers;        /* records may hold addresses */
    unsigned interposed;       /* a set of enum interpose_group */
    struct joined_instance instances[INSTANCE_LIMIT];
    struct function_mode functions;
    /* A bit for each secondary instance (hooks/secondary.h), and for each of those that is a graph. */
    uint8_t secondaries;
    uint8_t secondary_graphs;
    const struct profile_table *profile;

    /* Set by any thread at any time, and never cleared. */
    bool confined;               /* the program installed a seccomp filter that can kill */
    bool clock_lost;             /* the program forbade reading the clock */
    bool has_changed_namespaces; /* the process's children may live in another pid namespace */
    bool foreign;                /* the process lives in another pid namespace than the trail's */

    /* The id of the process's address map (see struct sync_payload). Stored under the runtime's lock. */
    uint32_t image;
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

/* The settings of the primary instance, which decide how functions are traced. */
static inline const struct settings *function_settings(void)
{
    return runtime.instances[LOAD(runtime.functions.instance)].settings;
}

/* A bit for each instance whose globs select functions: the primary one, the secondary ones and the top one.
 */
static inline unsigned selecting_instances(void)
{
    return 1U << LOAD(runtime.functions.instance) | LOAD(runtime.secondaries) | 1U << TOP_INSTANCE;
}

/* An instance's settings, or NULL unless the instance exists and has a trace buffer. */
static inline const struct settings *active_settings(unsigned instance)
{
    const struct settings *settings = runtime.instances[instance].settings;
    return settings && settings->buffer.serial ? settings : NULL;
}

/* The trace buffer that takes the instance's records now, or NULL. */
static inline const struct buffer_mapping *runtime_current_buffer(unsigned instance)
{
    const struct joined_instance *joined = &runtime.instances[instance];
    return joined_mapping(LOAD_ACQUIRE(joined->buffers), instance_choice(joined->head).serial);
}

/* Which of the trail's shadow stacks holds `address`; SHADOW_STACK_COUNT or more if none does. */
static inline size_t shadow_stack_index(const void *address)
{
    return ((uintptr_t)address - (uintptr_t)LOAD(runtime.trail.shadow_stacks)) / sizeof(struct shadow_stack);
}
