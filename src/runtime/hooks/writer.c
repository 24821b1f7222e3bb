/*
 * A traced thread's use of ring/append.h. This file chooses the trace buffer and the ring, keeps track of the
 * thread's run, and decides what to do when the ring is full. A thread writes to its CPU's ring if it has
 * rseq, and otherwise to a pool ring.
 */
#include "runtime/hooks/writer.h"

#include "arch/cpu.h"
#include "arch/hooks.h"
#include "arch/rseq.h"
#include "base/system_call.h"
#include "ring/append.h"
#include "runtime/core/confinement.h"
#include "runtime/core/loader.h"
#include "runtime/core/lock.h"
#include "runtime/hooks/stacks.h"
#include "runtime/hooks/triggers.h"
#include "runtime/levels/governor.h"

#include <ftrail/abi.h>

/* A debugger that single-steps aborts every attempt; the pool then takes the record. */
#define RSEQ_ATTEMPTS 16
/*
 * Naps double, so that many waiting threads leave the CPUs to the recorder. The first lets it save about a
 * twentieth of the ring.
 */
#define SHORTEST_NAP_NS (50 * NS_PER_US)
#define LONGEST_NAP_NS (16 * NS_PER_MS)
#define RING_BYTES_PER_NAP_NS 16
/* A nap takes about this much longer than it asks for. */
#define NAP_SLACK_NS (50 * NS_PER_US)
#define WAIT_TIMEOUT_NS NS_PER_S
#define POSIX_CHECK_NS NS_PER_MS

enum outcome {
    WRITTEN,
    INTERRUPTED,
    RING_FULL,
    POOL_BUSY,
    NO_BUFFER,
    BUFFER_LEFT, /* the buffers have been swapped, and the snapshot's reader would miss the record */
};

_Static_assert(sizeof(struct sub_buffer) + RUN_START_BYTES + FTRAIL_RECORD_MAX_BYTES < SUB_BUFFER_MIN_BYTES,
               "any event fits");

struct write_attempt {
    struct thread *thread;
    unsigned instance;
    struct writer_state *writer;
    const struct buffer_mapping *buffer_mapping;
    union buffer_choice choice; /* the word that selected `buffer_mapping` */
    const struct pending_record *pending;
    uint64_t time;
    uint64_t waiting_since; /* in ticks; 0 unless the record has had to wait for room */
    uint32_t cpu_tag;
    bool overwrite;
};

static const uint64_t *choice_word(const struct write_attempt *attempt)
{
    return &runtime.instances[attempt->instance].head->buffer.word;
}

static bool has_left_buffer(const struct write_attempt *attempt)
{
    return LOAD_ACQUIRE(*choice_word(attempt)) != attempt->choice.word;
}

/* A POSIX clock needs no offset. The check is for readers, who must know when the wall clock has stepped. */
static uint64_t read_posix_clock(struct joined_instance *instance, clockid_t clock)
{
    uint64_t now = clock_read(loader.clock_gettime, clock);
    if (LIKELY(now - LOAD(instance->checked_ns) < POSIX_CHECK_NS))
        return now;
    steady_check(&runtime.clock);
    now = clock_read(loader.clock_gettime, clock);
    STORE(instance->checked_ns, now);
    return now;
}

uint64_t writer_monotonic_ns(void)
{
    return LOAD(runtime.clock_lost) ? 0 : clock_read(loader.clock_gettime, CLOCK_MONOTONIC);
}

uint64_t writer_now(const struct thread *thread, unsigned instance)
{
    static const struct writer_state unused;
    const struct writer_state *writer = thread ? &thread->writers[instance] : &unused;
    const struct joined_buffers *buffers =
        writer->buffer_mapping ? NULL : LOAD_ACQUIRE(runtime.instances[instance].buffers);
    if (UNLIKELY(!writer->buffer_mapping && !buffers))
        return 0;
    struct clock_plan clock =
        (buffers ? buffers->buffer_mapping[0] : writer->buffer_mapping)->buffer.place.clock;
    uint64_t now;
    if (UNLIKELY(clock.source == TICKS_COUNTER))
        now = FETCH_ADD(runtime.instances[instance].head->counter_clock, 1) + 1;
    else if (UNLIKELY(LOAD(runtime.clock_lost)))
        now = runtime.instances[instance].last_tick;
    else if (LIKELY(clock.source == TICKS_CPU))
        now = steady_now(&runtime.clock);
    else
        now = read_posix_clock(&runtime.instances[instance], clock.posix_clock);
    return max_u64(now, writer->last_time);
}

static bool names_stack(const struct write_attempt *attempt)
{
    const struct thread *thread = attempt->thread;
    return thread->running.resumes && attempt->instance == thread->mode.instance &&
           thread->mode.calls == CALLS_AS_GRAPH;
}

static uint32_t *stage_run_start(uint32_t *out, const struct write_attempt *attempt, uint32_t runs,
                                 uint16_t cpu)
{
    const struct thread *thread = attempt->thread;
    struct sync_payload sync = {
        .time = attempt->time,
        .thread = thread->id,
        .tid = thread->tid,
        .pid = thread->pid,
        .image = LOAD(runtime.image),
        .depth = attempt->pending->depth,
        .run = runs,
        .dropped = attempt->writer->dropped,
        .cpu = cpu,
        .flags = (uint16_t)(thread->handlers << SYNC_HANDLERS_SHIFT |
                            (LOAD(runtime.clock_lost) ? SYNC_NO_CLOCK : 0)),
    };
    __builtin_memcpy(sync.name, thread->name, sizeof sync.name);
    out = encode_sync(out, &sync);
    if (UNLIKELY(attempt->waiting_since))
        out = encode_wide(out, attempt->time, WIDE_WAITED, 0,
                          excess_over(attempt->time, attempt->waiting_since));
    if (LIKELY(!names_stack(attempt)))
        return out;
    const struct stack_state *stack = &thread->running;
    union stack_name name = {
        .id = stack->id, .resumes = stack->resumes, .was_intercepted = stack->was_intercepted};
    return encode_wide(out, attempt->time, WIDE_STACK, 0, name.word);
}

ALWAYS_INLINE uint32_t *stage_record(uint32_t *out, const struct pending_record *pending, uint64_t time,
                                     uint64_t run_start)
{
    uint64_t value = pending->value;
    uint32_t function = pending->function | (pending->is_untimed ? RECORD_UNTIMED : 0);
    switch (pending->type) {
    case PENDING_ENTRY:
        return encode_entry(out, time, function);
    case PENDING_EVENT:
        return encode_sized(out, time, (uint16_t)pending->function, value);
    case WIDE_EXIT:
        if (pending->value >= run_start)
            return encode_exit(out, time);
        __attribute__((fallthrough));
    case PENDING_NAMED_EXIT:
    case WIDE_SLOW_CALL:
    case WIDE_ABANDONED:
    case WIDE_INFERRED:
        value = span_make(excess_over(time, pending->value), pending->depth - 1) |
                (pending->inherited ? SPAN_INHERITED : 0);
        break;
    default:
        break;
    }
    enum wide_type type = pending->type == PENDING_NAMED_EXIT ? WIDE_EXIT : pending->type;
    return encode_wide(out, time, type, function, value);
}

/* Completes the records of values, and puts the record itself after them. Returns how many words that makes.
 */
static size_t stage_with_values(const struct pending_record *pending, uint64_t time, uint64_t run_start)
{
    uint32_t *end = pending->values + pending->value_words;
    for (uint32_t *at = pending->values; at < end;) {
        struct sized_record sized;
        __builtin_memcpy(&sized, at + 1, sizeof sized);
        at = encode_sized(at, time, sized.type, sized.payload_bytes) + WORDS_IN(sized.payload_bytes);
    }
    return (size_t)(stage_record(end, pending, time, run_start) - pending->values);
}

/* Whether the record does without the clock, provided that the run goes on. */
ALWAYS_INLINE bool repeats_time(const struct pending_record *pending, uint64_t run_start)
{
    return pending->is_untimed &&
           (pending->type == PENDING_ENTRY || (pending->type == WIDE_EXIT && pending->value >= run_start));
}

ALWAYS_INLINE void remember_cpu(const struct write_attempt *attempt, uint16_t cpu)
{
    bool has_ring = cpu < attempt->buffer_mapping->buffer.place.shape.cpus;
    attempt->writer->cpu_cursor = attempt->buffer_mapping->items[has_ring ? cpu : 0].ring.cursor;
    attempt->writer->cpu_tag = has_ring ? attempt->cpu_tag : NO_CPU_TAG;
}

ALWAYS_INLINE void add_payload(struct append *append, const struct pending_record *pending)
{
    if (pending->type == PENDING_EVENT) {
        append->more = pending->fields;
        append->more_words = WORDS_IN(pending->value);
    } else if (UNLIKELY(pending->value_words)) {
        append->more = pending->values;
        append->more_words = pending->value_words;
    }
}

ALWAYS_INLINE enum outcome append_to(const struct ring_mapping *ring_mapping, uint16_t cpu,
                                     struct write_attempt *attempt)
{
    struct writer_state *writer = attempt->writer;
    const struct pending_record *pending = attempt->pending;
    const struct ring *ring = &ring_mapping->ring;
    struct append_staging staging;
    struct append append = append_begin(ring, &staging);
    append.guard = choice_word(attempt);
    append.old_guard = attempt->choice.word;
    add_payload(&append, pending);

    /* This is loaded before the clock is read, so that it is never from a signal handler's later run. */
    uint64_t run_start = LOAD(writer->run_start);
    SIGNAL_FENCE();
    INJECT("append:run_read");
    bool repeats = repeats_time(pending, run_start);
    attempt->time = repeats ? LOAD(writer->last_time) : writer_now(attempt->thread, attempt->instance);
    INJECT("append:clock_read");
    bool new_run = append.old_commit != writer->expected || ring_mapping != writer->ring_mapping ||
                   cpu != writer->run_cpu || !run_covers(run_start, attempt->time) || attempt->waiting_since;
    uint32_t *out = append_reserve(&append, ring, RECORD_WIDE_BYTES + append.more_words * sizeof *out,
                                   attempt->overwrite, &staging, &new_run);
    INJECT("append:reserved");
    if (UNLIKELY(!out))
        return RING_FULL;
    if (UNLIKELY(new_run)) {
        if (repeats)
            attempt->time = writer_now(attempt->thread, attempt->instance);
        /*
         * Readers order a thread's runs by time, so two must never tie. That puts this run after those of any
         * signal handler so far, so its number must follow theirs too.
         */
        uint32_t runs = LOAD(writer->runs);
        SIGNAL_FENCE();
        run_start = attempt->time = max_u64(attempt->time, LOAD(writer->last_time) + 1);
        out = stage_run_start(out, attempt, runs, cpu);
    }
    if (UNLIKELY(pending->value_words))
        append.more_words = stage_with_values(pending, attempt->time, run_start);
    else
        out = stage_record(out, pending, attempt->time, run_start);
    append_prepare(&append, ring, out, wide_is_counted(pending->type));
    if (ring_mapping->cpu == RING_MAPPING_IN_POOL)
        append_commit_locked(&append);
    else if (!arch_rseq_append(thread_rseq(attempt->thread), ring_mapping->cpu, &append))
        return INTERRUPTED;

    INJECT("append:committed");
    if (UNLIKELY(new_run)) {
        FETCH_ADD(writer->runs, 1);
        INJECT("append:run_counted");
        writer->dropped = 0;
        writer->run_start = run_start;
        writer->run_cpu = cpu;
        writer->ring_mapping = ring_mapping;
    }
    /* After `ring_mapping`, so that a signal handler which changes these also ends the run. */
    SIGNAL_FENCE();
    remember_cpu(attempt, cpu);
    INJECT("append:run_remembered");
    /* The fast paths stop at this deadline, so that the slow path can check the clock for a suspend. */
    uint64_t window = writer->lane & LANE_POSIX ? POSIX_CHECK_NS : STEADY_WINDOW;
    if (new_run || !repeats)
        writer->run_deadline = min_u64(run_start + RECORD_TIME_MASK, attempt->time + window);
    writer->last_time = max_u64(writer->last_time, attempt->time);
    SIGNAL_FENCE();
    INJECT("append:time_remembered");
    writer->expected = append.new_commit;
    if (UNLIKELY(append.seal != &staging.unused_seal))
        governor_note_sub_buffer(ring, append.new_commit);
    return WRITTEN;
}

uint16_t writer_cpu(const struct thread *thread)
{
    unsigned cpu = CPU_UNKNOWN;
    if (thread_rseq(thread))
        cpu = LOAD(thread_rseq(thread)->cpu_id);
    else if (loader.getcpu)
        loader.getcpu(&cpu, NULL, NULL);
    else if (!LOAD(runtime.confined))
        SYSTEM_CALL(SYS_getcpu, (long)&cpu);
    return (uint16_t)cpu;
}

static bool try_lock(const struct ring_mapping *ring_mapping, const struct thread *thread)
{
    uint64_t *holder = &ring_mapping->ring.cursor->holder;
    return !LOAD(*holder) && COMPARE_EXCHANGE(*holder, 0, thread->holder_mark);
}

void writer_release_abandoned(struct thread *thread, uintptr_t stack_pointer)
{
    if (!thread->pool_user ||
        (stack_pointer != thread->pool_user && encloses(thread, thread->pool_user, stack_pointer)))
        return;
    for (const struct writer_state *writer = thread->writers; writer < thread->writers + INSTANCE_LIMIT;
         writer++) {
        const struct trace_buffer *buffer =
            writer->buffer_mapping ? &writer->buffer_mapping->buffer : &(struct trace_buffer){0};
        for (uint32_t stream = buffer->place.shape.cpus; stream < buffer->streams; stream++)
            COMPARE_EXCHANGE(buffer_cursor(buffer, stream)->holder, thread->holder_mark, 0);
    }
    thread->pool_user = 0;
}

/* Tries the large ring that this CPU prefers, then the thread's last ring, then each of the others. */
static const struct ring_mapping *lock_pool_ring(const struct write_attempt *attempt, uint16_t cpu)
{
    const struct thread *thread = attempt->thread;
    const struct buffer_shape *shape = &attempt->buffer_mapping->buffer.place.shape;
    const struct ring_mapping *pool = attempt->buffer_mapping->items + shape->cpus;
    uint32_t count = attempt->buffer_mapping->buffer.streams - shape->cpus;
    uint32_t preferred =
        count > BUFFER_SPARE_RINGS ? BUFFER_SPARE_RINGS + buffer_preferred_pool_ring(shape, cpu) : 0;
    if (try_lock(&pool[preferred], thread))
        return &pool[preferred];
    const struct ring_mapping *last = attempt->writer->ring_mapping;
    if (last >= pool && last < pool + count && try_lock(last, thread))
        return last;
    for (uint32_t i = 1; i < count; i++)
        if (try_lock(&pool[(preferred + i) % count], thread))
            return &pool[(preferred + i) % count];
    return NULL;
}

/* Returns the thread's CPU, and notes the tag by which the pool lanes can tell that it is still there. */
static uint16_t find_cpu(struct write_attempt *attempt)
{
    bool has_tags = (attempt->writer->lane & LANE_POOL) && !LOAD(runtime.clock_lost);
    uint32_t tag = has_tags ? arch_cpu_tag() : NO_CPU_TAG;
    uint16_t cpu = writer_cpu(attempt->thread);
    attempt->cpu_tag = has_tags && tag == arch_cpu_tag() ? tag : NO_CPU_TAG;
    return cpu;
}

static __attribute__((noinline)) enum outcome append_to_pool(struct write_attempt *attempt)
{
    struct thread *thread = attempt->thread;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    writer_release_abandoned(thread, here);
    uintptr_t outer_user = thread->pool_user;
    thread->pool_user = outer_user ? outer_user : here;

    INJECT("pool:before_lock");
    uint16_t cpu = find_cpu(attempt);
    thread->holder_mark =
        (uint64_t)thread->id << 32 | thread->pid | (process_owner_mark() & OWNER_IS_FOREIGN);
    const struct ring_mapping *ring_mapping = lock_pool_ring(attempt, cpu);
    INJECT("pool:locked");
    /*
     * This is checked with the cursor's `holder` set, since await_last_writers() waits for that after a swap.
     */
    enum outcome outcome = POOL_BUSY;
    if (has_left_buffer(attempt))
        outcome = BUFFER_LEFT;
    else if (ring_mapping)
        outcome = append_to(ring_mapping, cpu, attempt);
    if (ring_mapping)
        STORE_RELEASE(ring_mapping->ring.cursor->holder, 0);
    SIGNAL_FENCE();
    INJECT("pool:unlocked");
    thread->pool_user = outer_user;
    return outcome;
}

/*
 * Moves the writer to the current trace buffer after a swap. If that buffer has another clock, the thread
 * cannot use it until it has taken the new settings.
 */
static bool follow_buffer(struct write_attempt *attempt, uint32_t serial)
{
    const struct buffer_mapping *buffer_mapping =
        joined_mapping(LOAD_ACQUIRE(runtime.instances[attempt->instance].buffers), serial);
    if (!buffer_mapping || !writer_shares_clock(attempt->writer, buffer_mapping))
        return false;
    writer_move(attempt->writer, attempt->buffer_mapping = buffer_mapping);
    return true;
}

/* Neither this nor append_to_pool() is inlined, so that a small stack never holds both of their frames. */
static __attribute__((noinline)) enum outcome append_to_cpu(struct write_attempt *attempt)
{
    const struct buffer_mapping *buffer_mapping = attempt->buffer_mapping;
    const struct rseq *rseq = thread_rseq(attempt->thread);
    for (int tries = 0; rseq && tries < RSEQ_ATTEMPTS; tries++) {
        uint32_t cpu = LOAD(rseq->cpu_id);
        if (cpu >= buffer_mapping->buffer.place.shape.cpus)
            break;
        enum outcome outcome = append_to(&buffer_mapping->items[cpu], (uint16_t)cpu, attempt);
        if (LIKELY(outcome != INTERRUPTED))
            return outcome;
        if (has_left_buffer(attempt))
            return BUFFER_LEFT;
    }
    return INTERRUPTED;
}

ALWAYS_INLINE enum outcome append_anywhere(struct write_attempt *attempt)
{
    for (;;) {
        attempt->choice = instance_choice(runtime.instances[attempt->instance].head);
        uint32_t serial = attempt->choice.serial;
        if (UNLIKELY(!attempt->buffer_mapping || (attempt->buffer_mapping->buffer.place.serial != serial &&
                                                  !follow_buffer(attempt, serial))))
            return NO_BUFFER;
        enum outcome outcome = append_to_cpu(attempt);
        if (outcome == INTERRUPTED)
            outcome = append_to_pool(attempt);
        if (LIKELY(outcome != BUFFER_LEFT))
            return outcome;
    }
}

static bool may_overwrite(unsigned instance)
{
    return runtime.instances[instance].settings->options & OPTION_OVERWRITE;
}

static uint64_t first_nap_ns(const struct write_attempt *attempt, enum outcome outcome)
{
    if (outcome != RING_FULL)
        return SHORTEST_NAP_NS;
    const struct buffer_shape *shape = &attempt->buffer_mapping->buffer.place.shape;
    uint64_t ns = (uint64_t)shape->sub_bytes * shape->subs_per_cpu / RING_BYTES_PER_NAP_NS;
    return min_u64(max_u64(ns, SHORTEST_NAP_NS), LONGEST_NAP_NS);
}

/* Tries again for as long as the recorder shows signs of life. Naps keep the time, as the clock may be
 * forbidden. */
static enum outcome wait_and_append(struct write_attempt *attempt, enum outcome outcome)
{
    struct recorder_waits *waits = &runtime.trail.header->waits;
    uint64_t began_ns = confinement_is_likely() ? 0 : writer_monotonic_ns();
    uint64_t heartbeat = LOAD(waits->heartbeat);
    uint64_t silent_ns = 0;
    uint64_t busy_ns = 0;
    for (uint64_t nap = first_nap_ns(attempt, outcome);
         outcome != WRITTEN && outcome != NO_BUFFER && busy_ns < WAIT_TIMEOUT_NS;
         nap = min_u64(2 * nap, LONGEST_NAP_NS)) {
        if (recorder_stands_still(waits)) {
            attempt->overwrite = may_overwrite(attempt->instance);
            outcome = append_anywhere(attempt);
            break;
        }
        if (!attempt->waiting_since)
            attempt->waiting_since = writer_now(attempt->thread, attempt->instance);
        /* The program did not ask to wait, so no system call is risked under a filter that may be there. */
        if (confinement_is_likely())
            arch_spin(nap);
        else
            runtime_nap(nap);
        uint64_t latest = LOAD(waits->heartbeat);
        silent_ns = latest == heartbeat ? silent_ns + nap + NAP_SLACK_NS : 0;
        heartbeat = latest;
        if (silent_ns > WAIT_TIMEOUT_NS)
            STORE(waits->stale_heartbeat, heartbeat);
        outcome = append_anywhere(attempt);
        busy_ns += outcome == POOL_BUSY ? nap + NAP_SLACK_NS : 0;
    }
    if (attempt->waiting_since)
        recorder_waits_add(waits, began_ns, began_ns ? writer_monotonic_ns() : 0);
    return outcome;
}

/* For a recording that saves snapshots. Rather than overwrite a pending snapshot, it swaps the buffers. */
static enum outcome append_sparing_snapshot(struct write_attempt *attempt)
{
    struct trigger_context context = trigger_context_of(attempt->instance);
    bool overwrite = attempt->overwrite;
    attempt->overwrite &= !snapshot_is_pending(&context);
    enum outcome outcome = append_anywhere(attempt);
    if (outcome != RING_FULL)
        return outcome;
    snapshot_make_room(&context, attempt->time);
    attempt->overwrite = overwrite;
    return append_anywhere(attempt);
}

static void count_drop(const struct write_attempt *attempt, enum outcome outcome)
{
    struct writer_state *writer = attempt->writer;
    FETCH_ADD(*(outcome == NO_BUFFER ? &runtime.instances[attempt->instance].head->dropped
                                     : &writer->ring_mapping->ring.cursor->dropped),
              1);
    /* The next sync record has 32 bits for this count. The total above has any drops beyond that. */
    if (writer->dropped < UINT32_MAX && FETCH_ADD(writer->dropped, 1) == 0)
        writer_break_run(writer);
}

uint64_t writer_put(struct thread *thread, unsigned instance, const struct pending_record *pending)
{
    struct writer_state *writer = &thread->writers[instance];
    struct write_attempt attempt = {
        .thread = thread,
        .instance = instance,
        .writer = writer,
        .buffer_mapping = writer->buffer_mapping,
        .pending = pending,
        .overwrite = !runtime.lossless && may_overwrite(instance),
    };
    enum outcome outcome = UNLIKELY(runtime.instances[instance].settings->max_snapshots)
                               ? append_sparing_snapshot(&attempt)
                               : append_anywhere(&attempt);
    /* A thread that has given up on the pool once does not wait for it at every record. */
    if (UNLIKELY(outcome != WRITTEN) && runtime.lossless && !(outcome == POOL_BUSY && writer->dropped))
        outcome = wait_and_append(&attempt, outcome);
    if (UNLIKELY(outcome != WRITTEN)) {
        writer->last_time = attempt.time = writer_now(thread, instance);
        if (wide_is_counted(pending->type))
            count_drop(&attempt, outcome);
    }
    return attempt.time;
}

void writer_end_thread(struct thread *thread)
{
    for (unsigned instance = 0; instance < INSTANCE_LIMIT; instance++) {
        if (thread->writers[instance].runs && writer_is_open(thread, instance))
            writer_put(thread, instance,
                       &(struct pending_record){.type = WIDE_THREAD_END,
                                                .depth = thread_shown_depth(thread, instance)});
        thread->writers[instance].expected = NO_COMMIT;
    }
}
