/*
 * A thread's state is set up at its first traced call, where a signal handler may interrupt the work and
 * begin it again. So each step either claims something once, with a compare-exchange, or does no harm when
 * repeated.
 */
#include "runtime/core/thread.h"

#include "arch/vectors.h"
#include "base/pages.h"
#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/core/lineage.h"
#include "runtime/core/loader.h"
#include "runtime/core/state.h"
#include "runtime/core/thread_pool.h"
#include "runtime/coroutine/switches.h"
#include "runtime/hooks/graph.h"
#include "runtime/hooks/secondary.h"
#include "runtime/hooks/stacks.h"
#include "runtime/hooks/writer.h"
#include "runtime/waits/thread_calls.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/rseq.h>

/* glibc keeps the values of this many keys in the thread's descriptor, and allocates for the rest. */
#define KEYS_WITHOUT_MALLOC 32
#define BORROWER_LIMIT 64

static struct thread_globals *const threads = &core_state.threads;

uint32_t thread_libc_tid(void)
{
    /* A thread's CPU clock is numbered after it, and asking for that makes no system call. */
    clockid_t clock = 0;
    KEEPING_VECTORS(loader.thread_clock((pthread_t)__builtin_thread_pointer(), &clock));
    return (uint32_t)~clock >> 3;
}

static void name_thread(struct thread *thread)
{
    /* A thread starts with its creator's name. Only after a rename does that take a system call to learn. */
    if (!tls.name[0] && (!LOAD(threads->renamed) || LOAD(runtime.confined) ||
                         SYSTEM_CALL(SYS_prctl, PR_GET_NAME, (long)tls.name) < 0))
        memcpy(tls.name, threads->first_name, sizeof tls.name);
    memcpy(thread->name, tls.name, sizeof thread->name);
}

static void take_id(struct thread *thread)
{
    COMPARE_EXCHANGE(thread->id, 0, FETCH_ADD(runtime.trail.header->threads_named, 1) + 1);
}

static void claim_shadow_stack(struct thread *thread)
{
    uint32_t *owners = runtime.trail.header->shadow_stack_owners;
    /* Nothing would free the shadow stack of a thread that has ended, or of a process without a pid. */
    bool wants_shadow_stack = !tls.has_ended && thread->pid;
    for (uint32_t i = 0; i < SHADOW_STACK_COUNT && wants_shadow_stack; i++) {
        if (LOAD(owners[i]) || !COMPARE_EXCHANGE(owners[i], 0, process_owner_mark()))
            continue;
        struct shadow_stack_head *shadow = &runtime.trail.shadow_stacks[i].head;
        *shadow = (struct shadow_stack_head){.thread = thread->id, .pid = thread->pid, .tid = thread->tid};
        if (!COMPARE_EXCHANGE(thread->shadow, NULL, shadow))
            STORE_RELEASE(owners[i], 0);
        return;
    }
    if (COMPARE_EXCHANGE(thread->shadow, NULL, &thread->bare_shadow) && wants_shadow_stack)
        runtime_count(LOSS_NO_SHADOW_STACK, 1);
}

static void forget_identity(struct thread *thread)
{
    tls.fast_generation = NO_GENERATION;
    thread->id = 0;
    thread->shadow = NULL;
    thread->call_counts = NULL;
    thread->kept_values = NULL;
    thread->untimed_left = 0;
    thread->bare_shadow.depth = 0;
    for (struct writer_state *writer = thread->writers; writer < thread->writers + INSTANCE_LIMIT; writer++)
        writer->runs = writer->dropped = 0;
    thread->pool_user = 0;
    thread->handlers = 0;
    thread->held_count = 0;
    switches_rename(thread);
}

/* For a thread that is new, or whose state a fork has copied from the parent's. */
static void change_processes(struct thread *thread, uint32_t birth)
{
    forget_identity(thread);
    thread->survived_fork = thread->birth != 0;
    if (thread->survived_fork)
        tls.borrowers = 0;
    SIGNAL_FENCE();
    thread->birth = birth;
}

static void change_trails(struct thread *thread, uint32_t join_count)
{
    forget_identity(thread);
    thread->forgotten = 0;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct joined_buffers *buffers = LOAD_ACQUIRE(runtime.instances[index].buffers);
        thread->writers[index].last_time = 0;
        if (buffers && buffers->join_count == join_count)
            writer_move(&thread->writers[index], buffers->buffer_mapping[0]);
        else
            thread->writers[index].buffer_mapping = NULL;
    }
    SIGNAL_FENCE();
    thread->join_count = join_count;
}

static void start(struct thread *thread)
{
    /* The thread that forked leads the new process. After a raw fork, libc does not know that. */
    thread->pid = LOAD(process.pid);
    thread->libc_tid = thread_libc_tid();
    thread->tid = thread->survived_fork || &tls == threads->main ? thread->pid : thread->libc_tid;
    take_id(thread);
    if (threads->has_end_key)
        KEEPING_VECTORS(loader.set_specific(threads->end_key, threads));
    claim_shadow_stack(thread);
}

/* The writer starts in the first trace buffer. Its first record moves it on to the current one. */
static void take_buffers(struct writer_state *writer, const struct joined_buffers *buffers)
{
    writer->expected = NO_COMMIT;
    if (!buffers || buffers->join_count != runtime.join_count ||
        (writer->buffer_mapping &&
         buffer_set_find(&buffers->set, writer->buffer_mapping->buffer.place.serial)))
        return;
    if (writer->buffer_mapping && !writer_shares_clock(writer, buffers->buffer_mapping[0]))
        writer->last_time = 0;
    writer_move(writer, buffers->buffer_mapping[0]);
}

uint8_t lane_for_clock(struct clock_plan clock)
{
    bool is_posix = clock.source == TICKS_POSIX && runtime.clock.vdso;
    if ((!is_posix && clock.source != TICKS_CPU) || (!runtime.has_rseq && !runtime.has_cpu_tags))
        return NO_LANE;
    return (runtime.has_rseq ? 0 : LANE_POOL) | (is_posix ? LANE_POSIX : 0);
}

static void choose_lane(struct writer_state *writer, bool is_muted)
{
    if (!writer->buffer_mapping || is_muted) {
        writer->lane = NO_LANE;
        return;
    }
    struct clock_plan clock = writer->buffer_mapping->buffer.place.clock;
    writer->posix_clock = (uint8_t)clock.posix_clock;
    writer->lane = lane_for_clock(clock);
}

static void take_settings(struct thread *thread)
{
    /* A borrower is a child of the thread whose TLS it runs on. */
    list_set lists = thread->lender ? lineage_passed_on(tls.thread->tid) : lineage_holding(thread->tid);
    unsigned events_muted = 0;
    unsigned tracers_muted = 0;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct joined_instance *instance = &runtime.instances[index];
        take_buffers(&thread->writers[index], LOAD_ACQUIRE(instance->buffers));
        if (thread->writers[index].buffer_mapping) {
            unsigned holding = lists_of_instance(lists, index);
            events_muted |= (unsigned)!pid_lists_admit(instance->settings, holding, PIDS_FOR_EVENTS) << index;
            tracers_muted |= (unsigned)!pid_lists_admit(instance->settings, holding, PIDS_FOR_FUNCTIONS)
                             << index;
        }
        choose_lane(&thread->writers[index], events_muted >> index & 1);
    }
    thread->muted_instances = (uint8_t)events_muted;
    thread->muted_tracers = (uint8_t)tracers_muted;

    /* This pairs with the release in update_function_mode(), so the mode is at least as new. */
    uint8_t graphs = LOAD_ACQUIRE(runtime.secondary_graphs);
    struct function_mode mode;
    __atomic_load(&runtime.functions, &mode, __ATOMIC_ACQUIRE);
    /* The fast paths would count the frames that the last secondary graph has left. */
    bool forgets = mode.epoch != thread->mode.epoch || (thread->secondary_graphs && !graphs);
    if (forgets)
        thread->held_count = thread->handlers = 0;
    if (forgets && thread->shadow->depth) {
        thread->forgotten += thread->shadow->depth;
        thread->shadow->depth = 0;
        writer_break_run(&thread->writers[thread->mode.instance]);
    }
    thread->mode = mode;
    thread->secondary_graphs = graphs & ~(1U << mode.instance);
    thread->call_writer = &thread->writers[mode.instance];
    thread->functions_muted = tracers_muted >> mode.instance & 1;
}

static struct thread *find_borrower(uint32_t tid)
{
    const struct tls *lender = &tls;
    for (struct thread *borrower = threads->borrowers; borrower < threads->borrowers + BORROWER_LIMIT;
         borrower++)
        if (LOAD(borrower->lender) == lender && LOAD_ACQUIRE(borrower->tid) == tid)
            return borrower;
    for (struct thread *borrower = threads->borrowers; borrower < threads->borrowers + BORROWER_LIMIT;
         borrower++) {
        if (!COMPARE_EXCHANGE(borrower->lender, NULL, lender))
            continue;
        *borrower = (struct thread){
            .lender = lender,
            .pid = tid ? (uint32_t)SYSTEM_CALL(SYS_getpid) : 0,
            .shadow = &borrower->bare_shadow,
        };
        take_id(borrower);
        take_settings(borrower);
        memcpy(borrower->name, lender->name, sizeof borrower->name);
        STORE_RELEASE(borrower->tid, tid);
        return borrower;
    }
    return NULL;
}

static bool may_go_fast(const struct thread *thread)
{
    /* After a signal handler's tail call, only the slow path can find the caller behind the stub. */
    if (thread->handlers && thread->mode.calls == CALLS_AS_LIST)
        return false;
    return !thread->lender && !tls.borrowers && !tls.has_ended && !thread_infers_an_end(thread) &&
           !LOAD(runtime.clock_lost) && !thread->functions_muted && !thread->secondary_graphs &&
           !thread->mode.records_results;
}

void thread_choose_path(const struct thread *thread)
{
    bool is_usual = thread->mode.instance == TOP_INSTANCE && thread->writers[TOP_INSTANCE].lane == 0;
    tls.fast_generation = thread->generation != NO_GENERATION && may_go_fast(thread)
                              ? ~thread->generation ^ (is_usual ? 0 : OTHER_LANES)
                              : NO_GENERATION;
}

void thread_set_handlers(struct thread *thread, uint8_t handlers)
{
    thread->handlers = handlers;
    SIGNAL_FENCE();
    for (struct writer_state *writer = thread->writers; writer < thread->writers + INSTANCE_LIMIT; writer++)
        writer->expected = NO_COMMIT;
    thread_choose_path(thread);
}

uint32_t thread_count_secondary_frames(const struct thread *thread, uint32_t depth)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < min_u64(depth, thread->capacity); i++)
        count += (thread_frames(thread)[i].inference & FRAME_IS_SECONDARY) != 0;
    return count;
}

void thread_limit_depth(struct thread *thread)
{
    uint32_t depth = LOAD(thread->shadow->depth);
    uint32_t limit = thread_is_hiding(thread, depth) ? depth : function_settings()->max_graph_depth;
    if (thread->mode.profiles)
        thread->fast_depth = 0;
    else
        thread->fast_depth = limit && limit < thread->capacity ? limit : thread->capacity;
}

uint32_t thread_shown_depth(const struct thread *thread, unsigned instance)
{
    if (UNLIKELY(thread->secondary_graphs >> instance & 1))
        return secondary_shown_depth(thread, instance);
    uint32_t depth = LOAD(thread->shadow->depth);
    bool shows_calls = instance == thread->mode.instance && thread->mode.calls == CALLS_AS_GRAPH;
    return shows_calls && !LOAD(runtime.thresh_ticks)
               ? thread_primary_depth(thread, depth) - thread_is_hiding(thread, depth)
               : 0;
}

/*
 * Claims the calling thread's state if it has none. A thread that has already ended may never give it back,
 * and a confined program could not ask the kernel which threads are dead, so such a thread gets none there.
 */
static struct thread *own_state(void)
{
    if (tls.thread || (tls.has_ended && LOAD(runtime.confined)))
        return tls.thread;
    uint32_t tid = thread_libc_tid();
    struct thread *thread = thread_pool_claim(tid);
    if (!thread)
        return NULL;
    thread->libc_tid = tid;
    thread->stack = stack_find_bounds(threads->main ? &tls == threads->main : tid == LOAD(process.pid));
    if (!COMPARE_EXCHANGE(tls.thread, NULL, thread))
        thread_pool_release(thread);
    return tls.thread;
}

static struct thread *refresh(struct thread *thread)
{
    uint32_t generation = LOAD_ACQUIRE(process.generation);
    uint32_t birth = LOAD(process.birth);
    if (thread->birth != birth)
        change_processes(thread, birth);
    uint32_t join_count = LOAD(runtime.join_count);
    if (thread->join_count != join_count)
        change_trails(thread, join_count);
    if (LOAD(tls.borrowers)) {
        /* Only its thread id tells a borrower from its lender, and learning that takes a system call. */
        bool must_not_ask = tls.vforks ? confinement_is_possible() : LOAD(runtime.confined);
        uint32_t tid = must_not_ask ? 0 : (uint32_t)SYSTEM_CALL(SYS_gettid);
        if (thread->tid && tid != thread->tid)
            return find_borrower(tid);
        if (thread->generation == generation)
            return thread;
    }
    if (!thread->shadow)
        start(thread);
    name_thread(thread);
    memcpy(thread->shadow->name, thread->name, sizeof thread->name);
    thread->capacity = thread->shadow == &thread->bare_shadow ? 0 : SHADOW_STACK_FRAMES;
    take_settings(thread);
    thread_limit_depth(thread);
    switches_limit_fast_path(thread);
    SIGNAL_FENCE();
    thread->generation = generation;
    thread_choose_path(thread);
    return thread;
}

struct thread *thread_refresh(void)
{
    if (!LOAD_ACQUIRE(runtime.joined) || tls.canary != TLS_CANARY || !process_renew())
        return NULL;
    struct thread *own = own_state();
    struct thread *thread =
        own && !(own->switching_at && switches_are_interrupted(own)) ? refresh(own) : NULL;
    if (!thread)
        FETCH_ADD(runtime.instances[TOP_INSTANCE].head->dropped, 1);
    return thread;
}

static void end_thread(void *round)
{
    /* Ask to be called again, after the program's own destructors. */
    if (round == threads) {
        loader.set_specific(threads->end_key, &tls);
        return;
    }
    struct thread *thread = tls.thread ? thread_current() : NULL;
    if (thread) {
        writer_release_abandoned(thread, thread->pool_user);
        graph_abandon_all(thread);
        switches_end_thread(thread);
        waits_note_thread_end();
        writer_end_thread(thread);
    }
    /* A later traced call, such as libc's call of the program's free(), starts the thread afresh. */
    tls.has_ended = true;
    SIGNAL_FENCE();
    tls.fast_generation = NO_GENERATION;
    SIGNAL_FENCE();
    struct thread *own = __atomic_exchange_n(&tls.thread, NULL, __ATOMIC_RELAXED);
    size_t index = thread ? shadow_stack_index(thread->shadow) : SIZE_MAX;
    if (index < SHADOW_STACK_COUNT)
        STORE_RELEASE(runtime.trail.header->shadow_stack_owners[index], 0);
    if (own)
        thread_pool_release(own);
}

int threads_reserve(void)
{
    if (!threads->borrowers)
        threads->borrowers = pages_create(BORROWER_LIMIT * sizeof *threads->borrowers);
    return threads->borrowers ? thread_pool_reserve() : -ENOMEM;
}

void threads_init(void)
{
    stacks_init();
    if ((uint32_t)SYSTEM_CALL(SYS_gettid) == process.pid) {
        threads->main = &tls;
        /*
         * Once the thread's stack is known, its first hook need not make the system calls to switch stacks.
         */
        own_state();
    }
    SYSTEM_CALL(SYS_prctl, PR_GET_NAME, (long)threads->first_name);
    /* A static program renames its threads past the wrapper, and one that is attached to may have done so. */
    threads->renamed |= loader.is_static || runtime.is_attached;
    threads->has_end_key = threads->has_end_key || (pthread_key_create(&threads->end_key, end_thread) == 0 &&
                                                    threads->end_key < KEYS_WITHOUT_MALLOC);
}

void thread_rename(pthread_t thread, const char *name)
{
    /* Static TLS lies at the same distance from every thread's descriptor. */
    uintptr_t distance = (uintptr_t)&tls - (uintptr_t)__builtin_thread_pointer();
    char *stored = ((struct tls *)((uintptr_t)thread + distance))->name;
    for (size_t i = 0; i < THREAD_NAME_BYTES - 1; i++)
        stored[i] = *name ? *name++ : '\0';
    STORE(threads->renamed, true);
    process_new_generation();
}

static bool has_started(void)
{
    return tls.thread && tls.thread->shadow;
}

void thread_before_fork(void)
{
    if (!has_started() || !COMPARE_EXCHANGE(threads->forking, NULL, &tls))
        return;
    const struct thread *thread = thread_current();
    threads->fork_depth = thread ? thread_stored_depth(thread) : 0;
    if (threads->fork_depth)
        memcpy(threads->fork_frames, thread_frames(thread), threads->fork_depth * sizeof(struct frame));
}

void thread_after_fork_in_parent(void)
{
    COMPARE_EXCHANGE(threads->forking, &tls, NULL);
}

void thread_after_fork_in_child(void)
{
    uint32_t depth = threads->forking == &tls ? threads->fork_depth : 0;
    threads->forking = NULL;
    tls.borrowers = 0;
    if (tls.thread)
        tls.thread->libc_tid = thread_libc_tid();
    thread_pool_after_fork(tls.thread);
    if (!has_started())
        return;
    /* Starting the thread now claims a shadow stack, by which the recorder knows to wait for a daemon. */
    uint32_t epoch = tls.thread->mode.epoch;
    struct thread *thread = thread_current();
    struct writer_state *writer = thread ? &thread->writers[thread->mode.instance] : NULL;
    if (!thread || writer->runs || depth > thread->capacity || thread->mode.epoch != epoch)
        return;
    writer->last_time = writer_now(thread, thread->mode.instance);
    for (uint32_t i = 0; i < depth; i++) {
        thread_frames(thread)[i] = threads->fork_frames[i];
        frame_inherit(&thread_frames(thread)[i], writer->last_time);
        /* The pid lists may leave out the child of a thread that they admit. */
        thread_frames(thread)[i].flags |= thread->functions_muted ? FRAME_SILENT : 0;
    }
    SIGNAL_FENCE();
    thread->shadow->depth = depth;
    thread_limit_depth(thread);
    thread_choose_path(thread);
}

void thread_lend_tls(void)
{
    if (!runtime.joined)
        return;
    /* The lender needs its own id before anyone else runs on its TLS. */
    thread_current();
    FETCH_ADD(tls.borrowers, 1);
    tls.fast_generation = NO_GENERATION;
}

void thread_reclaim_tls(void)
{
    if (!tls.borrowers || FETCH_ADD(tls.borrowers, -1U) != 1)
        return;
    for (struct thread *borrower = threads->borrowers; borrower < threads->borrowers + BORROWER_LIMIT;
         borrower++) {
        if (LOAD(borrower->lender) == &tls) {
            if (runtime.joined)
                writer_end_thread(borrower);
            STORE(borrower->tid, 0);
            STORE_RELEASE(borrower->lender, NULL);
        }
    }
    if (tls.thread)
        tls.thread->generation = NO_GENERATION;
}
