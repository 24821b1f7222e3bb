/*
 * One append: read the commit word, read the clock, compose the bytes on the stack, then copy and commit them
 * only if the word is still the same. On a CPU's ring, rseq makes that last step atomic; on a pool ring, a
 * try-lock does.
 */
#include "runtime/hooks/writer.h"

#include "arch/x86_64/runtime/arch.h"
#include "runtime/core/loader.h"
#include "runtime/core/lock.h"
#include "runtime/hooks/stacks.h"
#include "runtime/hooks/triggers.h"

#include <ftrail/abi.h>

/* A debugger that single-steps aborts every attempt; the pool then takes the record. */
#define RSEQ_ATTEMPTS 16
#define NAP_NS (50 * NS_PER_US)
#define RECORDER_PATIENCE_NS NS_PER_S
#define POOL_PATIENCE_NAPS 20000

enum outcome {
    WRITTEN,
    INTERRUPTED,
    RING_FULL,
    POOL_BUSY,
    NO_BANK,
    BANK_LEFT, /* by a snapshot, whose reader would miss a record that came now */
};

/* The most that one append stages: a sub-buffer's header, a sync record, a stack's name and a wide record. */
#define STAGED_WORDS ((sizeof(struct sub_buffer) + sizeof(struct sync_record) + 2 * RECORD_WIDE_BYTES) / 4)

_Static_assert(STAGED_WORDS * 4 + FTRAIL_RECORD_MAX_BYTES < SUB_BUFFER_MIN_BYTES, "any event fits");

struct attempt {
    struct thread *thread;
    unsigned instance;
    struct pen *pen;
    const struct lanes *lanes;
    union bank_choice choice; /* by which it took those */
    const struct draft *draft;
    uint64_t time;
    bool overwrite;
};

static const uint64_t *choice_word(const struct attempt *attempt)
{
    return &runtime.instances[attempt->instance].head->bank.word;
}

static bool has_left_bank(const struct attempt *attempt)
{
    return LOAD_ACQUIRE(*choice_word(attempt)) != attempt->choice.word;
}

/* Such a clock needs no offset, but readers need to know when the wall clock has moved away from it. */
static uint64_t read_posix_clock(struct joined_instance *instance, clockid_t clock)
{
    uint64_t now = clock_read(loader.clock_gettime, clock);
    if (LIKELY(now - LOAD(instance->checked_ns) < NS_PER_MS))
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
    static const struct pen unused;
    const struct pen *pen = thread ? &thread->pens[instance] : &unused;
    const struct joined_banks *banks = pen->lanes ? NULL : LOAD_ACQUIRE(runtime.instances[instance].banks);
    if (UNLIKELY(!pen->lanes && !banks))
        return 0;
    struct clock_plan clock = (banks ? banks->lanes[0] : pen->lanes)->bank.place.clock;
    uint64_t now;
    if (UNLIKELY(clock.source == TICKS_COUNTER))
        now = FETCH_ADD(runtime.instances[instance].head->counter_clock, 1) + 1;
    else if (UNLIKELY(LOAD(runtime.clock_lost)))
        now = runtime.instances[instance].last_tick;
    else if (LIKELY(clock.source == TICKS_CPU))
        now = steady_now(&runtime.clock);
    else
        now = read_posix_clock(&runtime.instances[instance], clock.posix_clock);
    return max_u64(now, pen->last_time);
}

static uint32_t *stage(uint32_t *out, const void *from, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof *out)
        __builtin_memcpy(out++, (const char *)from + at, sizeof *out);
    return out;
}

static bool names_stack(const struct attempt *attempt)
{
    const struct thread *thread = attempt->thread;
    return thread->running.resumes && attempt->instance == thread->mode.instance &&
           thread->mode.tracer == TRACER_FUNCTION_GRAPH;
}

static uint32_t *stage_sync(uint32_t *out, const struct attempt *attempt, uint32_t runs, uint16_t cpu)
{
    const struct thread *thread = attempt->thread;
    struct sync_record sync = {
        .head = record_head(RECORD_SIZED, attempt->time),
        .sized = {.type = SIZED_SYNC, .payload_bytes = sizeof sync.payload},
        .payload = {.time = attempt->time,
                    .thread = thread->id,
                    .tid = thread->tid,
                    .pid = thread->pid,
                    .image = LOAD(runtime.image),
                    .depth = attempt->draft->depth,
                    .run = runs,
                    .dropped = attempt->pen->dropped,
                    .cpu = cpu,
                    .flags = (uint16_t)(thread->handlers << SYNC_HANDLERS_SHIFT |
                                        (LOAD(runtime.clock_lost) ? SYNC_NO_CLOCK : 0))},
    };
    __builtin_memcpy(sync.payload.name, thread->name, sizeof sync.payload.name);
    out = stage(out, &sync, sizeof sync);
    if (LIKELY(!names_stack(attempt)))
        return out;
    const struct stack_state *stack = &thread->running;
    union stack_name name = {.id = stack->id, .resumes = stack->resumes, .was_heard = stack->was_heard};
    *out++ = record_head(RECORD_WIDE, attempt->time);
    *out++ = WIDE_STACK << FUNCTION_ID_BITS;
    return stage(out, &name, sizeof name);
}

ALWAYS_INLINE uint32_t *stage_record(uint32_t *out, const struct draft *draft, uint64_t time,
                                     uint64_t run_start)
{
    uint64_t value = draft->value;
    switch (draft->type) {
    case DRAFT_ENTRY:
        *out++ = record_head(RECORD_ENTRY, time);
        *out++ = draft->function;
        return out;
    case DRAFT_EVENT:
        *out++ = record_head(RECORD_SIZED, time);
        return stage(out, &(struct sized_record){(uint16_t)draft->function, (uint16_t)value}, sizeof *out);
    case WIDE_EXIT:
        if (draft->value >= run_start) {
            *out++ = record_head(RECORD_EXIT, time);
            return out;
        }
        __attribute__((fallthrough));
    case DRAFT_NAMED_EXIT:
    case WIDE_SLOW_CALL:
    case WIDE_ABANDONED:
    case WIDE_INFERRED:
        value = span_make(excess_over(time, draft->value), draft->depth - 1) |
                (draft->inherited ? SPAN_INHERITED : 0);
        break;
    default:
        break;
    }
    uint32_t type = draft->type == DRAFT_NAMED_EXIT ? WIDE_EXIT : draft->type;
    *out++ = record_head(RECORD_WIDE, time);
    *out++ = (draft->function & FUNCTION_ID_MASK) | type << FUNCTION_ID_BITS;
    return stage(out, &value, sizeof value);
}

/* The append under a pool ring's lock: the same steps as arch_rseq_append(). */
ALWAYS_INLINE void locked_append(const struct append *append)
{
    STORE(*append->seal, append->old_commit);
    for (size_t i = 0; i < append->words; i++)
        STORE_RELEASE(append->to[i], append->from[i]);
    for (size_t i = 0; i < append->more_words; i++)
        STORE_RELEASE(append->to[append->words + i], append->more[i]);
    STORE_RELEASE(*append->commit, append->new_commit);
}

/* Stages the header of the next sub-buffer, and aims the append at it. False if it must not be reused yet. */
ALWAYS_INLINE bool open_sub_buffer(const struct ring *ring, bool overwrite, struct append *append,
                                   uint32_t *staged)
{
    struct sub_buffer header;
    if (!ring_next_sub_buffer(ring, append->old_commit, overwrite, &header))
        return false;
    if (ring_holds(ring, append->old_commit))
        append->seal = &ring_current(ring, append->old_commit)->final_commit;
    append->new_commit = ring_opening(ring, header.number);
    stage(staged, &header, sizeof header);
    /* On the first lap, a read fault maps many pages at once, where each write would map one. */
    const volatile uint8_t *bytes = (const uint8_t *)ring_current(ring, append->new_commit);
    (void)bytes[0];
    (void)bytes[ring->sub_bytes - 1];
    return true;
}

ALWAYS_INLINE enum outcome append_to(const struct lane *lane, uint16_t cpu, struct attempt *attempt)
{
    struct pen *pen = attempt->pen;
    const struct draft *draft = attempt->draft;
    const struct ring *ring = &lane->ring;
    uint32_t staged[STAGED_WORDS];
    uint32_t *out = staged;
    uint64_t unused_seal;
    uint64_t commit = LOAD_ACQUIRE(ring->cursor->commit);
    struct append append = {&ring->cursor->commit,
                            commit,
                            commit,
                            &unused_seal,
                            .from = staged,
                            .guard = choice_word(attempt),
                            .old_guard = attempt->choice.word};
    if (draft->type == DRAFT_EVENT) {
        append.more = draft->fields;
        append.more_words = draft->value / sizeof *out;
    }

    /* Counted before the clock is read, so that it never includes a later run by a signal handler. */
    uint32_t runs = LOAD(pen->runs);
    uint64_t run_start = LOAD(pen->run_start);
    SIGNAL_FENCE();
    attempt->time = writer_now(attempt->thread, attempt->instance);
    bool valid = ring_holds(ring, commit);
    bool new_run = !valid || commit != pen->expected || lane != pen->lane || cpu != pen->run_cpu ||
                   (attempt->time - run_start) >> RECORD_TIME_BITS;
    size_t needed = RECORD_WIDE_BYTES + append.more_words * sizeof *out;
    if (new_run)
        needed += sizeof(struct sync_record) + RECORD_WIDE_BYTES;
    if (UNLIKELY(!valid || ring_filled(ring, commit) + needed >= ring->sub_bytes)) {
        if (!open_sub_buffer(ring, attempt->overwrite, &append, staged))
            return RING_FULL;
        out += sizeof(struct sub_buffer) / sizeof *out;
        new_run = true;
    }
    if (UNLIKELY(new_run)) {
        /* Readers order a thread's runs by time, so two must never tie. */
        run_start = attempt->time = max_u64(attempt->time, pen->last_time + 1);
        out = stage_sync(out, attempt, runs, cpu);
    }
    out = stage_record(out, draft, attempt->time, run_start);

    append.to = (uint32_t *)(ring->bank + commit_offset(append.new_commit));
    append.words = (size_t)(out - staged);
    append.new_commit =
        commit_advance(append.new_commit, (uint32_t)((append.words + append.more_words) * sizeof *out),
                       wide_is_counted(draft->type));
    if (lane->cpu == LANE_IN_POOL)
        locked_append(&append);
    else if (!arch_rseq_append(thread_rseq(attempt->thread), lane->cpu, &append))
        return INTERRUPTED;

    if (UNLIKELY(new_run)) {
        FETCH_ADD(pen->runs, 1);
        pen->dropped = 0;
        pen->run_start = run_start;
        pen->run_cpu = cpu;
        pen->lane = lane;
    }
    /* The fast paths come back here in time to learn of a suspend. */
    pen->run_deadline = min_u64(run_start + RECORD_TIME_MASK, attempt->time + STEADY_WINDOW);
    pen->last_time = max_u64(pen->last_time, attempt->time);
    SIGNAL_FENCE();
    pen->expected = append.new_commit;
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

static uint64_t holder_mark(const struct thread *thread)
{
    return (uint64_t)thread->id << 32 | thread->pid | (process_owner_mark() & OWNER_IS_FOREIGN);
}

static bool try_lock(const struct lane *lane, const struct thread *thread)
{
    uint64_t *holder = &lane->ring.cursor->holder;
    return !LOAD(*holder) && REPLACE_IF(*holder, 0, holder_mark(thread));
}

void writer_release_abandoned(struct thread *thread, uintptr_t stack_pointer)
{
    if (!thread->pool_user ||
        (stack_pointer != thread->pool_user && encloses(thread, thread->pool_user, stack_pointer)))
        return;
    for (const struct pen *pen = thread->pens; pen < thread->pens + INSTANCE_LIMIT; pen++) {
        const struct bank *bank = pen->lanes ? &pen->lanes->bank : &(struct bank){0};
        for (uint32_t stream = bank->place.shape.cpus; stream < bank->streams; stream++)
            REPLACE_IF(bank_cursor(bank, stream)->holder, holder_mark(thread), 0);
    }
    thread->pool_user = 0;
}

/* Tries this CPU's favourite among the large rings, then the thread's last ring, then the others in turn. */
static const struct lane *lock_pool_lane(const struct attempt *attempt, uint16_t cpu)
{
    const struct thread *thread = attempt->thread;
    const struct bank_shape *shape = &attempt->lanes->bank.place.shape;
    const struct lane *pool = attempt->lanes->items + shape->cpus;
    uint32_t count = attempt->lanes->bank.streams - shape->cpus;
    uint32_t favourite =
        count > BANK_SPARE_RINGS ? BANK_SPARE_RINGS + bank_favourite_pool_ring(shape, cpu) : 0;
    if (try_lock(&pool[favourite], thread))
        return &pool[favourite];
    const struct lane *last = attempt->pen->lane;
    if (last >= pool && last < pool + count && try_lock(last, thread))
        return last;
    for (uint32_t i = 1; i < count; i++)
        if (try_lock(&pool[(favourite + i) % count], thread))
            return &pool[(favourite + i) % count];
    return NULL;
}

static __attribute__((noinline)) enum outcome append_to_pool(struct attempt *attempt)
{
    struct thread *thread = attempt->thread;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    writer_release_abandoned(thread, here);
    uintptr_t outer_user = thread->pool_user;
    thread->pool_user = outer_user ? outer_user : here;

    uint16_t cpu = writer_cpu(thread);
    const struct lane *lane = lock_pool_lane(attempt, cpu);
    /* Asked under the lock, for which the reader of a bank that was left waits. */
    enum outcome outcome = has_left_bank(attempt) ? BANK_LEFT
                           : lane                 ? append_to(lane, cpu, attempt)
                                                  : POOL_BUSY;
    if (lane)
        STORE_RELEASE(lane->ring.cursor->holder, 0);
    SIGNAL_FENCE();
    thread->pool_user = outer_user;
    return outcome;
}

/* After a snapshot. A bank with another clock has to wait until the thread has taken the new settings. */
static bool follow_bank(struct attempt *attempt, uint32_t serial)
{
    const struct lanes *lanes =
        joined_lanes(LOAD_ACQUIRE(runtime.instances[attempt->instance].banks), serial);
    if (!lanes || !pen_shares_clock(attempt->pen, lanes))
        return false;
    pen_move(attempt->pen, attempt->lanes = lanes);
    return true;
}

/* Not inlined, nor is the pool's, so that a small stack never holds both of their frames. */
static __attribute__((noinline)) enum outcome append_to_cpu(struct attempt *attempt)
{
    const struct lanes *lanes = attempt->lanes;
    const struct rseq *rseq = thread_rseq(attempt->thread);
    for (int tries = 0; rseq && tries < RSEQ_ATTEMPTS; tries++) {
        uint32_t cpu = LOAD(rseq->cpu_id);
        if (cpu >= lanes->bank.place.shape.cpus)
            break;
        enum outcome outcome = append_to(&lanes->items[cpu], (uint16_t)cpu, attempt);
        if (LIKELY(outcome != INTERRUPTED))
            return outcome;
        if (has_left_bank(attempt))
            return BANK_LEFT;
    }
    return INTERRUPTED;
}

ALWAYS_INLINE enum outcome append_anywhere(struct attempt *attempt)
{
    for (;;) {
        attempt->choice = instance_choice(runtime.instances[attempt->instance].head);
        uint32_t serial = attempt->choice.serial;
        if (UNLIKELY(!attempt->lanes ||
                     (attempt->lanes->bank.place.serial != serial && !follow_bank(attempt, serial))))
            return NO_BANK;
        enum outcome outcome = append_to_cpu(attempt);
        if (outcome == INTERRUPTED)
            outcome = append_to_pool(attempt);
        if (LIKELY(outcome != BANK_LEFT))
            return outcome;
    }
}

/* Under --lossless: tries again for as long as the recorder shows signs of life. */
static enum outcome wait_and_append(struct attempt *attempt, enum outcome outcome)
{
    uint64_t heartbeat = LOAD(runtime.trail.header->heartbeat);
    uint64_t silence = 0;
    for (uint32_t busy = 0; outcome != WRITTEN && outcome != NO_BANK && busy < POOL_PATIENCE_NAPS;
         busy += outcome == POOL_BUSY) {
        uint64_t latest = LOAD(runtime.trail.header->heartbeat);
        /* A nap takes about twice what it asks for. The clock itself may be forbidden. */
        silence = latest == heartbeat ? silence + 2 * NAP_NS : 0;
        heartbeat = latest;
        if (silence > RECORDER_PATIENCE_NS)
            STORE(runtime.stale_heartbeat, heartbeat);
        attempt->overwrite = heartbeat == LOAD(runtime.stale_heartbeat);
        if (attempt->overwrite)
            return append_anywhere(attempt);
        runtime_nap(NAP_NS);
        outcome = append_anywhere(attempt);
    }
    return outcome;
}

/* For a recording that saves snapshots. */
static enum outcome append_sparing_snapshot(struct attempt *attempt)
{
    struct scene scene = scene_of(attempt->instance);
    bool overwrite = attempt->overwrite;
    attempt->overwrite &= !snapshot_is_pending(&scene);
    enum outcome outcome = append_anywhere(attempt);
    if (outcome != RING_FULL)
        return outcome;
    snapshot_make_room(&scene, attempt->time);
    attempt->overwrite = overwrite;
    return append_anywhere(attempt);
}

static void count_drop(const struct attempt *attempt, enum outcome outcome)
{
    struct pen *pen = attempt->pen;
    FETCH_ADD(*(outcome == NO_BANK ? &runtime.instances[attempt->instance].head->dropped
                                   : &pen->lane->ring.cursor->dropped),
              1);
    /* What does not fit the next sync record is still in the total. */
    if (pen->dropped < UINT32_MAX && FETCH_ADD(pen->dropped, 1) == 0)
        pen_break_run(pen);
}

uint64_t writer_put(struct thread *thread, unsigned instance, const struct draft *draft)
{
    struct pen *pen = &thread->pens[instance];
    struct attempt attempt = {
        .thread = thread,
        .instance = instance,
        .pen = pen,
        .lanes = pen->lanes,
        .draft = draft,
        .overwrite = !runtime.lossless && (runtime.instances[instance].settings->options & OPTION_OVERWRITE),
    };
    enum outcome outcome = UNLIKELY(runtime.instances[instance].settings->max_snapshots)
                               ? append_sparing_snapshot(&attempt)
                               : append_anywhere(&attempt);
    /* A thread that has given up on the pool once does not wait for it at every record. */
    if (UNLIKELY(outcome != WRITTEN) && runtime.lossless && !(outcome == POOL_BUSY && pen->dropped))
        outcome = wait_and_append(&attempt, outcome);
    if (UNLIKELY(outcome != WRITTEN)) {
        pen->last_time = attempt.time = writer_now(thread, instance);
        if (wide_is_counted(draft->type))
            count_drop(&attempt, outcome);
    }
    return attempt.time;
}

void writer_end_thread(struct thread *thread)
{
    for (unsigned instance = 0; instance < INSTANCE_LIMIT; instance++) {
        if (thread->pens[instance].runs && writer_is_open(thread, instance))
            writer_put(
                thread, instance,
                &(struct draft){.type = WIDE_THREAD_END, .depth = thread_shown_depth(thread, instance)});
        thread->pens[instance].expected = NO_COMMIT;
    }
}
