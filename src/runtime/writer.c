/*
 * One append: read the commit word, read the clock, compose the bytes on the stack, then copy and commit them
 * only if the word is still the same. On a CPU's ring, rseq makes that last step atomic; on a pool ring, a
 * try-lock does.
 */
#include "runtime/writer.h"

#include "runtime/loader.h"
#include "runtime/stacks.h"
#include "runtime/x86_64/arch.h"

#include <sys/syscall.h>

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
};

/* The most that one append writes: a sub-buffer's header, a sync record and a wide record. */
#define STAGED_WORDS ((sizeof(struct sub_buffer) + sizeof(struct sync_record) + RECORD_WIDE_BYTES) / 4)

struct attempt {
    struct thread *thread;
    const struct draft *draft;
    uint64_t time;
    bool overwrite;
};

static uint64_t read_posix_clock(clockid_t clock)
{
    struct timespec now = {0};
    if (loader.clock_gettime)
        loader.clock_gettime(clock, &now);
    else
        ARCH_SYSCALL(SYS_clock_gettime, clock, (long)&now);
    return timespec_ns(now);
}

uint64_t writer_now(const struct thread *thread)
{
    uint64_t now;
    if (UNLIKELY(runtime.clock.source == TICKS_COUNTER))
        now = FETCH_ADD(runtime.trail.header->counter_clock, 1) + 1;
    else if (UNLIKELY(LOAD(runtime.clock_lost)))
        now = LOAD(runtime.clock_lost);
    else if (LIKELY(runtime.clock.source == TICKS_CPU))
        now = cpu_ticks();
    else
        now = read_posix_clock(runtime.clock.posix_clock);
    return max_u64(now, thread->last_time);
}

static uint32_t *stage(uint32_t *out, const void *from, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof *out)
        __builtin_memcpy(out++, (const char *)from + at, sizeof *out);
    return out;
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
                    .dropped = thread->dropped,
                    .cpu = cpu,
                    .flags = LOAD(runtime.clock_lost) ? SYNC_NO_CLOCK : 0},
    };
    __builtin_memcpy(sync.payload.name, thread->name, sizeof sync.payload.name);
    return stage(out, &sync, sizeof sync);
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
    case WIDE_EXIT:
        if (draft->value >= run_start) {
            *out++ = record_head(RECORD_EXIT, time);
            return out;
        }
        __attribute__((fallthrough));
    case DRAFT_NAMED_EXIT:
    case WIDE_SLOW_CALL:
    case WIDE_ABANDONED:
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
static void locked_append(const struct append *append)
{
    STORE(*append->seal, append->old_commit);
    for (size_t i = 0; i < append->words; i++)
        STORE_RELEASE(append->to[i], append->from[i]);
    STORE_RELEASE(*append->commit, append->new_commit);
}

/* Stages the header of the next sub-buffer, and aims the append at it. False if it must not be reused yet. */
static bool open_sub_buffer(const struct ring *ring, bool overwrite, struct append *append, uint32_t *staged)
{
    struct sub_buffer header = {.number = 1};
    if (ring_holds(ring, append->old_commit)) {
        struct sub_buffer *full = ring_current(ring, append->old_commit);
        header.number = LOAD(full->number) + 1;
        header.records_before = LOAD(full->records_before) + commit_records(append->old_commit);
        append->seal = &full->final_commit;
    }
    uint64_t index = (header.number - 1) % ring->sub_count;
    if (index && !ring_has_memory_for(ring, header.number))
        header.number += ring->sub_count - index;
    if (!overwrite && excess_over(header.number, ring->sub_count) > LOAD_ACQUIRE(ring->cursor->consumed))
        return false;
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
    struct thread *thread = attempt->thread;
    const struct ring *ring = &lane->ring;
    uint32_t staged[STAGED_WORDS];
    uint32_t *out = staged;
    uint64_t unused_seal;
    uint64_t commit = LOAD_ACQUIRE(ring->cursor->commit);
    struct append append = {&ring->cursor->commit, commit, commit, &unused_seal, .from = staged};

    /* Counted before the clock is read, so that it never includes a later run by a signal handler. */
    uint32_t runs = LOAD(thread->runs);
    uint64_t run_start = LOAD(thread->run_start);
    SIGNAL_FENCE();
    attempt->time = writer_now(thread);
    bool valid = ring_holds(ring, commit);
    bool new_run = !valid || commit != thread->expected || lane != thread->lane || cpu != thread->run_cpu ||
                   (attempt->time - run_start) >> RECORD_TIME_BITS;
    size_t needed = RECORD_WIDE_BYTES + (new_run ? sizeof(struct sync_record) : 0);
    if (UNLIKELY(!valid || ring_filled(ring, commit) + needed >= ring->sub_bytes)) {
        if (!open_sub_buffer(ring, attempt->overwrite, &append, staged))
            return RING_FULL;
        out += sizeof(struct sub_buffer) / sizeof *out;
        new_run = true;
    }
    if (UNLIKELY(new_run)) {
        /* Readers order a thread's runs by time, so two must never tie. */
        run_start = attempt->time = max_u64(attempt->time, thread->last_time + 1);
        out = stage_sync(out, attempt, runs, cpu);
    }
    out = stage_record(out, attempt->draft, attempt->time, run_start);

    append.to = (uint32_t *)(ring->bank + commit_offset(append.new_commit));
    append.words = (size_t)(out - staged);
    append.new_commit = commit_advance(append.new_commit, (uint32_t)(append.words * sizeof *out),
                                       attempt->draft->type != WIDE_THREAD_END);
    if (lane->cpu == LANE_IN_POOL)
        locked_append(&append);
    else if (!arch_rseq_append(thread->rseq, lane->cpu, &append))
        return INTERRUPTED;

    if (UNLIKELY(new_run)) {
        FETCH_ADD(thread->runs, 1);
        thread->dropped = 0;
        thread->run_start = run_start;
        thread->run_deadline = run_start + RECORD_TIME_MASK;
        thread->run_cpu = cpu;
        thread->lane = lane;
    }
    thread->last_time = max_u64(thread->last_time, attempt->time);
    SIGNAL_FENCE();
    thread->expected = append.new_commit;
    return WRITTEN;
}

static uint16_t current_cpu(void)
{
    unsigned cpu = CPU_UNKNOWN;
    if (loader.getcpu)
        loader.getcpu(&cpu, NULL, NULL);
    else if (!LOAD(runtime.confined))
        ARCH_SYSCALL(SYS_getcpu, (long)&cpu);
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
    for (uint32_t stream = runtime.trail.shape.cpus; stream < runtime.trail.streams; stream++)
        REPLACE_IF(runtime.lanes[stream].ring.cursor->holder, holder_mark(thread), 0);
    thread->pool_user = 0;
}

/* Tries this CPU's favourite among the large rings, then the thread's last ring, then the others in turn. */
static const struct lane *lock_pool_lane(const struct thread *thread, uint16_t cpu)
{
    const struct bank_shape *shape = &runtime.trail.shape;
    const struct lane *pool = runtime.lanes + shape->cpus;
    uint32_t count = runtime.trail.streams - shape->cpus;
    uint32_t favourite =
        count > BANK_SPARE_RINGS ? BANK_SPARE_RINGS + bank_favourite_pool_ring(shape, cpu) : 0;
    if (try_lock(&pool[favourite], thread))
        return &pool[favourite];
    const struct lane *last = thread->lane;
    if (last >= pool && try_lock(last, thread))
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

    uint16_t cpu = current_cpu();
    const struct lane *lane = lock_pool_lane(thread, cpu);
    enum outcome outcome = lane ? append_to(lane, cpu, attempt) : POOL_BUSY;
    if (lane)
        STORE_RELEASE(lane->ring.cursor->holder, 0);
    SIGNAL_FENCE();
    thread->pool_user = outer_user;
    return outcome;
}

static enum outcome append_anywhere(struct attempt *attempt)
{
    const struct rseq *rseq = attempt->thread->rseq;
    for (int tries = 0; rseq && tries < RSEQ_ATTEMPTS; tries++) {
        uint32_t cpu = LOAD(rseq->cpu_id);
        if (cpu >= runtime.trail.shape.cpus)
            break;
        enum outcome outcome = append_to(&runtime.lanes[cpu], (uint16_t)cpu, attempt);
        if (LIKELY(outcome != INTERRUPTED))
            return outcome;
    }
    return append_to_pool(attempt);
}

/* Sleeps, which is a system call; a confined program spins instead. */
static void nap(void)
{
    if (LOAD(runtime.confined))
        arch_spin(NAP_NS);
    else
        ARCH_SYSCALL(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, (long)&(struct timespec){.tv_nsec = NAP_NS});
}

/* Under --lossless: tries again for as long as the recorder shows signs of life. */
static enum outcome wait_and_append(struct attempt *attempt, enum outcome outcome)
{
    uint64_t heartbeat = LOAD(runtime.trail.header->heartbeat);
    uint64_t silence = 0;
    for (uint32_t busy = 0; outcome != WRITTEN && busy < POOL_PATIENCE_NAPS; busy += outcome == POOL_BUSY) {
        uint64_t latest = LOAD(runtime.trail.header->heartbeat);
        /* A nap takes about twice what it asks for. The clock itself may be forbidden. */
        silence = latest == heartbeat ? silence + 2 * NAP_NS : 0;
        heartbeat = latest;
        if (silence > RECORDER_PATIENCE_NS)
            STORE(runtime.stale_heartbeat, heartbeat);
        attempt->overwrite = heartbeat == LOAD(runtime.stale_heartbeat);
        if (attempt->overwrite)
            return append_anywhere(attempt);
        nap();
        outcome = append_anywhere(attempt);
    }
    return outcome;
}

static void count_drop(struct thread *thread)
{
    FETCH_ADD(thread->lane->ring.cursor->dropped, 1);
    /* What does not fit the next sync record is still in the stream's total. */
    if (thread->dropped < UINT32_MAX && FETCH_ADD(thread->dropped, 1) == 0)
        thread_break_run(thread);
}

uint64_t writer_put(struct thread *thread, const struct draft *draft)
{
    struct attempt attempt = {
        .thread = thread,
        .draft = draft,
        .overwrite = !runtime.lossless && (runtime.settings->options & OPTION_OVERWRITE),
    };
    enum outcome outcome = append_anywhere(&attempt);
    /* A thread that has given up on the pool once does not wait for it at every record. */
    if (UNLIKELY(outcome != WRITTEN) && runtime.lossless && !(outcome == POOL_BUSY && thread->dropped))
        outcome = wait_and_append(&attempt, outcome);
    if (UNLIKELY(outcome != WRITTEN)) {
        thread->last_time = attempt.time = writer_now(thread);
        if (draft->type != WIDE_THREAD_END)
            count_drop(thread);
    }
    return attempt.time;
}

void writer_end_thread(struct thread *thread)
{
    if (thread->runs && runtime_is_tracing())
        writer_put(thread, &(struct draft){.type = WIDE_THREAD_END, .depth = LOAD(thread->slot->depth)});
    thread->expected = NO_COMMIT;
}
