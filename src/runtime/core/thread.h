/* What the runtime keeps for each thread, and a thread's start and end. */
#pragma once

#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/core/tls.h"
#include "runtime/coroutine/stack_state.h"
#include "runtime/hooks/lanes.h"

#include <pthread.h>

/* Equals no commit word. */
#define NO_COMMIT UINT64_MAX
#define NO_CPU_TAG UINT32_MAX

/* A thread's position in one instance's rings. */
struct writer_state {
    const struct ring_mapping *ring_mapping;
    uint64_t expected; /* the commit word that it last stored, in `ring_mapping` */
    uint64_t run_start;
    uint64_t run_deadline;
    uint64_t last_time;
    /* That of the ring of the run's CPU. It says whether the thread may write, even if the run is in the
     * pool. */
    const struct stream_cursor *cpu_cursor;
    uint32_t cpu_tag; /* for LANE_POOL: arch_cpu_tag() on the run's CPU, or NO_CPU_TAG */
    uint8_t lane;
    uint8_t posix_clock; /* for LANE_POSIX */
    uint16_t run_cpu;
    const struct buffer_mapping *buffer_mapping; /* NULL if the instance has none */
    uint32_t runs;
    uint32_t dropped;
};

#define HELD_LOCK_LIMIT 8

struct held_lock {
    uintptr_t lock;
    uintptr_t call_site;
    uint64_t since;
};

/* A thread's own stack, without its guard. */
struct stack_bounds {
    uintptr_t top;
    size_t bytes;
    bool is_known; /* else `bytes` is a guess */
};

struct thread {
    /* The assembly hooks use the members up to `call_fingerprints`. */
    uint32_t fast_depth; /* calls from this depth on are filtered out, or beyond the shadow stack */
    /* Each untimed entry takes one off. The call that makes it negative is timed, and starts it again. */
    int32_t untimed_left;
    struct shadow_stack_head *shadow;
    uintptr_t fast_reach; /* negated: a call further below its caller's may be on another stack */
    struct writer_state writers[INSTANCE_LIMIT];
    struct writer_state *call_writer; /* that of `mode.instance` */
    uintptr_t pool_user;  /* the stack pointer of its outermost append to a pool ring; 0 if there is none */
    uint64_t holder_mark; /* what it last locked a pool ring with */
    /* An outermost call outside of these addresses may be on another stack too. */
    uintptr_t fast_start;
    size_t fast_bytes;
    uint64_t *call_counts; /* its own row of shm/call_counters.h; NULL until the slow path has found one */
    struct kept_values *kept_values; /* likewise: that of its first frame (runtime/values/record.h) */
    /*
     * Tells each stored call from a later one with the same stack pointer: the low half of its return
     * address, or if its end is inferred, what arch_call_fingerprint() gave.
     */
    uint32_t call_fingerprints[SHADOW_STACK_FRAMES];

    uint32_t generation; /* the process's generation when the thread last looked */
    uint32_t birth;
    uint32_t join_count;
    uint32_t id;
    uint32_t tid;
    uint32_t libc_tid; /* libc's idea of `tid`, which is stale after a fork past libc */
    uint32_t pid;
    uint32_t capacity;  /* how many frames have room after `shadow` */
    uint32_t forgotten; /* calls that were open when the tracer changed */
    struct function_mode mode;
    uint8_t secondary_graphs; /* its copy of the runtime's */
    bool functions_muted;     /* the primary instance's pid lists for functions leave it out */
    uint8_t muted_tracers;    /* the same, with a bit for each instance */
    uint8_t muted_instances;  /* a bit for each instance whose pid lists for events leave it out */
    bool survived_fork;
    uint8_t handlers; /* how many of its stored frames have FRAME_HANDLER */
    uint32_t held_count;
    struct held_lock held[HELD_LOCK_LIMIT]; /* for the tracer lockhold, the oldest first */
    /* The latest array of a poll that was found to be readable. */
    uintptr_t polled_array;
    size_t polled_bytes;
    struct stack_bounds stack;
    struct stack_state running; /* the stack that the stored calls are on */
    /*
     * While the thread runs on a coroutine's stack: the ticket of its own stack's parked calls, or 0, and its
     * own stack's `resumes`.
     */
    uint32_t own_ticket;
    uint32_t own_resumes;
    uintptr_t switching_at; /* the stack pointer of a switch that is being followed; else 0 */
    /* The stack of the ucontext that it last switched to. */
    uintptr_t context_stack;
    size_t context_stack_bytes;
    /*
     * The range of the coroutine stacks that are local arrays on the thread's own stack, and so lie above the
     * calls that resume them.
     */
    uintptr_t local_stacks_start;
    uintptr_t local_stacks_end;
    char name[THREAD_NAME_BYTES];
    /* Stands in for a shadow stack when the trail has none to spare. It only counts the depth. */
    struct shadow_stack_head bare_shadow;
    const struct tls *lender; /* for a borrower (see tls.h): the TLS that it runs on */
};

/* For the join. The first maps the threads' memory, and returns 0 or -ENOMEM. */
int threads_reserve(void);
void threads_init(void);

/* The slow path of thread_current(). */
struct thread *thread_refresh(void);

/* The caller's state, or NULL if that needs thread_refresh(). */
ALWAYS_INLINE struct thread *thread_if_current(void)
{
    struct thread *thread = tls.thread;
    return LIKELY(tls.canary == TLS_CANARY && thread &&
                  thread->generation == LOAD_ACQUIRE(process.generation) && !LOAD(tls.borrowers))
               ? thread
               : NULL;
}

/* The caller's state, started if need be. NULL, with the record counted as lost, if it cannot have any. */
static inline struct thread *thread_current(void)
{
    struct thread *thread = thread_if_current();
    return LIKELY(thread) ? thread : thread_refresh();
}

/* The caller's state as it was last used, or NULL. It starts nothing. */
static inline struct thread *thread_if_any(void)
{
    return tls.canary == TLS_CANARY ? tls.thread : NULL;
}

static inline struct frame *thread_frames(const struct thread *thread)
{
    return (struct frame *)(thread->shadow + 1);
}

static inline uint32_t thread_stored_depth(const struct thread *thread)
{
    return (uint32_t)min_u64(LOAD(thread->shadow->depth), thread->capacity);
}

/* Restarts a call that was open at a fork, since the parent's time in it is not the child's too. */
static inline void frame_inherit(struct frame *frame, uint64_t now)
{
    frame->entered = now;
    frame->flags |= FRAME_INHERITED;
    frame->inference &= (uint8_t)~FRAME_WAS_SUSPENDED;
}

/* Whether the innermost stored call may have returned already. */
static inline bool thread_infers_an_end(const struct thread *thread)
{
    uint32_t depth = thread_stored_depth(thread);
    return depth && (thread_frames(thread)[depth - 1].inference & FRAME_END_IS_INFERRED);
}

/* The thread's rseq area, or NULL. A borrower sees its lender's area, but the kernel does not update it. */
static inline struct rseq *thread_rseq(const struct thread *thread)
{
    return runtime.has_rseq && !thread->lender
               ? (struct rseq *)((char *)__builtin_thread_pointer() + runtime.rseq_offset)
               : NULL;
}

/* The lane in which this process's threads can write records with that clock, or NO_LANE. */
uint8_t lane_for_clock(struct clock_plan clock);

/* Tells readers that records of this thread are missing here. */
static inline void writer_break_run(struct writer_state *writer)
{
    FETCH_ADD(writer->runs, 1);
    writer->expected = NO_COMMIT;
}

static inline bool writer_shares_clock(const struct writer_state *writer,
                                       const struct buffer_mapping *buffer_mapping)
{
    struct clock_plan own = writer->buffer_mapping->buffer.place.clock;
    return own.source == buffer_mapping->buffer.place.clock.source &&
           own.posix_clock == buffer_mapping->buffer.place.clock.posix_clock;
}

static inline void writer_move(struct writer_state *writer, const struct buffer_mapping *buffer_mapping)
{
    writer->expected = NO_COMMIT;
    SIGNAL_FENCE();
    writer->ring_mapping = buffer_mapping->items;
    writer->cpu_cursor = buffer_mapping->items->ring.cursor;
    writer->cpu_tag = NO_CPU_TAG;
    writer->buffer_mapping = buffer_mapping;
}

/* How many of the outermost `depth` calls have frames only for the sake of a secondary instance. */
uint32_t thread_count_secondary_frames(const struct thread *thread, uint32_t depth);

/* What a depth of the shadow stack is to the primary instance. */
static inline uint32_t thread_primary_depth(const struct thread *thread, uint32_t depth)
{
    return UNLIKELY(thread->secondary_graphs) ? depth - thread_count_secondary_frames(thread, depth) : depth;
}

/* Whether set_graph_notrace hides the calls that start at this depth from the primary instance. */
static inline bool thread_is_hiding(const struct thread *thread, uint32_t depth)
{
    const struct frame *frames = thread_frames(thread);
    while (depth - 1 < thread->capacity && UNLIKELY(frames[depth - 1].inference & FRAME_IS_SECONDARY))
        depth--;
    return depth - 1 < thread->capacity && (frames[depth - 1].flags & FRAME_HIDDEN);
}

/* How many of the thread's open calls the instance's readers know of. */
uint32_t thread_shown_depth(const struct thread *thread, unsigned instance);

/* Call when a hidden frame has been pushed or popped. */
void thread_limit_depth(struct thread *thread);

/*
 * Decides whether the thread may take the fast paths. Call it when thread_infers_an_end() may have changed,
 * since only the slow path checks whether such a call is over.
 */
void thread_choose_path(const struct thread *thread);

/*
 * Sets the count of open signal handlers. The thread's next record in each instance starts a run, whose sync
 * record gives readers the count.
 */
void thread_set_handlers(struct thread *thread, uint8_t handlers);

/* The id that libc has for the caller. Stale in a child that libc did not create. */
uint32_t thread_libc_tid(void);

void thread_rename(pthread_t thread, const char *name);

void thread_before_fork(void);
void thread_after_fork_in_parent(void);
/* For every process, joined or not. */
void thread_after_fork_in_child(void);

/* Call these before and after the life of a borrower: a child that runs on the caller's TLS. */
void thread_lend_tls(void);
void thread_reclaim_tls(void);
