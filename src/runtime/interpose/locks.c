/*
 * The wrappers of locks and conditions. They record the events of the systems `lock` and `wait`, and tell the
 * tracer lockhold when a lock is taken and released.
 */
#include "base/span.h"
#include "runtime/hooks/writer.h"
#include "runtime/interpose/holds.h"
#include "runtime/interpose/interpose.h"
#include "runtime/waits/waiting.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <threads.h>

/* In glibc's pthread_mutex_t. */
#define MUTEX_TYPE_MASK 3
#define MUTEX_IS_ROBUST 16
#define MUTEX_INHERITS_PRIORITY 32
#define MUTEX_IS_SHARED 128
/* In its lock word, below any priority ceiling: 0 if free, 1 if held, and 2 if also awaited. */
#define MUTEX_STATE_MASK 3

#define NO_DEADLINE 0

static bool is_taken(int result)
{
    return result == 0 || result == EOWNERDEAD;
}

static uintptr_t note_taken(const struct interposed_call *call, enum lock_kind kind, int result)
{
    static const enum hold_step steps[] = {
        [LOCK_MUTEX] = HOLD_MUTEX_LOCK, [LOCK_READ] = HOLD_READ_LOCK, [LOCK_WRITE] = HOLD_WRITE_LOCK};
    if (is_taken(result))
        hold_begin(call->words[0], interposed_call_site(call), steps[kind]);
    return (uintptr_t)result;
}

/*
 * A call with a bad deadline must fail as it would untraced. `place` is the deadline's index among the
 * arguments.
 */
static bool has_sound_deadline(const struct interposed_call *call, size_t place)
{
    const struct timespec *deadline = (const struct timespec *)call->words[place];
    clockid_t clock = place == 2 ? (clockid_t)call->words[1] : CLOCK_REALTIME;
    return place == NO_DEADLINE || (deadline && (uint64_t)deadline->tv_nsec < NS_PER_S &&
                                    (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC));
}

enum lock_attempt {
    ATTEMPT_TOOK_LOCK,
    ATTEMPT_MUST_WAIT,
    ATTEMPT_UNKNOWN, /* the real call will decide, and records no contention */
};

/* Finds out whether the call would have to wait, by calling the lock's trylock function, `attempt`. */
static enum lock_attempt try_first(const struct interposed_call *call, enum lock_kind kind,
                                   const struct interposed_function *attempt)
{
    const pthread_mutex_t *mutex = (const pthread_mutex_t *)call->words[0];
    bool is_busy = false;
    /* Trying a robust mutex can change its state, so such a mutex is only looked at. */
    if (kind == LOCK_MUTEX && (LOAD(mutex->__data.__kind) & MUTEX_IS_ROBUST)) {
        is_busy = LOAD(mutex->__data.__lock) & FUTEX_TID_MASK;
    } else if (LOAD(attempt->target->definition.address)) {
        int result = (int)interposed_call_as(attempt, call);
        if (result == 0)
            return ATTEMPT_TOOK_LOCK;
        is_busy = result == EBUSY || (result == thrd_busy && span_is(span_of(attempt->name), "mtx_trylock"));
    }
    if (!is_busy || (kind == LOCK_MUTEX && (uint32_t)LOAD(mutex->__data.__owner) == thread_libc_tid()))
        return ATTEMPT_UNKNOWN;
    return ATTEMPT_MUST_WAIT;
}

static struct wait_object lock_object(uintptr_t lock, bool is_mutex)
{
    return wait_object_at(lock, WAKE_UNLOCK,
                          is_mutex ? LOAD(((const pthread_mutex_t *)lock)->__data.__kind) & MUTEX_IS_SHARED
                                   : LOAD(((const pthread_rwlock_t *)lock)->__data.__shared));
}

static int wait_for_lock(const struct interposed_call *call, enum lock_kind kind, enum wait_call name)
{
    if (!waits_are_on())
        return (int)interposed_call_on(call);
    struct timed_wait wait;
    wait_begin(&wait, name, kind == LOCK_MUTEX ? WAIT_MUTEX : WAIT_RWLOCK);
    wait.is_certain = true;
    /* A mutex itself tells its holder that somebody waits. */
    if (kind == LOCK_MUTEX)
        wait_name(&wait, lock_object(call->words[0], true));
    else
        wait_watch(&wait, lock_object(call->words[0], false));
    int result = (int)interposed_call_on(call);
    wait_end(&wait, result == 0 ? OUTCOME_WOKEN : OUTCOME_UNWOKEN);
    return result;
}

static uintptr_t take(const struct interposed_call *call, enum lock_kind kind,
                      const struct interposed_function *attempt, size_t deadline, enum wait_call name)
{
    bool listens = interpose_is_on(BUILTIN_CONTENTION_BEGIN) || interpose_is_on(BUILTIN_CONTENTION_END);
    enum lock_attempt tried = (listens || waits_are_on()) && has_sound_deadline(call, deadline)
                                  ? try_first(call, kind, attempt)
                                  : ATTEMPT_UNKNOWN;
    if (tried != ATTEMPT_MUST_WAIT)
        return note_taken(call, kind, tried == ATTEMPT_TOOK_LOCK ? 0 : (int)interposed_call_on(call));
    if (!listens)
        return note_taken(call, kind, wait_for_lock(call, kind, name));

    struct contention_record record = {
        .lock = call->words[0], .call_site = interposed_call_site(call), .kind = kind};
    interpose_fire(BUILTIN_CONTENTION_BEGIN, &record, offsetof(struct contention_record, wait_ns));
    uint64_t start = writer_monotonic_ns();
    record.result = wait_for_lock(call, kind, name);
    record.wait_ns = excess_over(writer_monotonic_ns(), start);
    interpose_fire(BUILTIN_CONTENTION_END, &record, sizeof record);
    return note_taken(call, kind, record.result);
}

/* The mutex's own word also shows the threads that are taking it again within pthread_cond_wait(). */
static void note_mutex_release(uintptr_t lock)
{
    const pthread_mutex_t *mutex = (const pthread_mutex_t *)lock;
    int kind = LOAD(mutex->__data.__kind);
    uint32_t word = (uint32_t)LOAD(mutex->__data.__lock);
    bool is_awaited = kind & (MUTEX_IS_ROBUST | MUTEX_INHERITS_PRIORITY) ? word & FUTEX_WAITERS
                                                                         : (word & MUTEX_STATE_MASK) > 1;
    bool stays_held = (kind & MUTEX_TYPE_MASK) == PTHREAD_MUTEX_RECURSIVE && LOAD(mutex->__data.__count) > 1;
    if (is_awaited && !stays_held)
        wake_record(lock_object(lock, true));
}

static uintptr_t release(const struct interposed_call *call, enum hold_step step)
{
    hold_end(call->words[0], interposed_call_site(call), step);
    if (waits_are_on() && step == HOLD_MUTEX_UNLOCK)
        note_mutex_release(call->words[0]);
    else if (waits_are_on())
        wake_if_awaited(lock_object(call->words[0], false));
    return interposed_call_on(call);
}

static int wait_for_notice(const struct interposed_call *call, enum wait_call name)
{
    if (!waits_are_on())
        return (int)interposed_call_on(call);
    note_mutex_release(call->words[1]);
    struct timed_wait wait;
    wait_begin(&wait, name, WAIT_CONDITION);
    wait.is_certain = true;
    wait.record.mutex = call->words[1];
    wait_watch(&wait, wait_object_at(call->words[0], WAKE_NOTIFY, lock_object(call->words[1], true).flags));
    int result = (int)interposed_call_on(call);
    wait_end(&wait, result == 0 ? OUTCOME_WOKEN : OUTCOME_UNWOKEN);
    return result;
}

/* The mutex is released while the thread waits. */
static uintptr_t wait_for_condition(const struct interposed_call *call, enum wait_call name)
{
    hold_end(call->words[1], interposed_call_site(call), HOLD_CONDITION_WAIT);
    int result = wait_for_notice(call, name);
    if (result != EPERM && result != ENOTRECOVERABLE)
        hold_begin(call->words[1], interposed_call_site(call), HOLD_CONDITION_WAIT);
    return (uintptr_t)result;
}

/* A condition's layout differs between versions of glibc, so only its waiters know whether it is shared. */
static uintptr_t notify(const struct interposed_call *call, uint8_t flags)
{
    if (waits_are_on()) {
        wake_if_awaited((struct wait_object){call->words[0], WAKE_NOTIFY, flags});
        wake_if_awaited((struct wait_object){call->words[0], WAKE_NOTIFY, flags | WAIT_IS_SHARED});
    }
    return interposed_call_on(call);
}

// clang-format off
#define TRIES(X, name, kind) X(name, INTERPOSE_HOLDS, note_taken(call, kind, (int)interposed_call_on(call)))
#define WAITS(X, name, kind, attempt, deadline) \
    X(name, INTERPOSE_CONTENTION | INTERPOSE_HOLDS | INTERPOSE_WAITS, \
      take(call, kind, &interposed_locks[AT_##attempt], deadline, CALL_##name))
#define LOCK(X, type, verb, kind) \
    TRIES(X, pthread_##type##_try##verb, kind) \
    WAITS(X, pthread_##type##_##verb, kind, pthread_##type##_try##verb, NO_DEADLINE) \
    WAITS(X, pthread_##type##_timed##verb, kind, pthread_##type##_try##verb, 1) \
    WAITS(X, pthread_##type##_clock##verb, kind, pthread_##type##_try##verb, 2)
#define RELEASES(X, name, step) X(name, INTERPOSE_HOLDS | INTERPOSE_WAITS, release(call, step))
#define AWAITS(X, name) X(name, INTERPOSE_HOLDS | INTERPOSE_WAITS, wait_for_condition(call, CALL_##name))
#define NOTIFIES(X, type) \
    X(type##_signal, INTERPOSE_WAITS, notify(call, 0)) X(type##_broadcast, INTERPOSE_WAITS, notify(call, WAIT_WAKES_ALL))

/* C11's mutex is pthread's, and both return 0 for success. */
#define LOCKS(X) \
    LOCK(X, mutex, lock, LOCK_MUTEX) LOCK(X, rwlock, rdlock, LOCK_READ) LOCK(X, rwlock, wrlock, LOCK_WRITE) \
    TRIES(X, mtx_trylock, LOCK_MUTEX) WAITS(X, mtx_lock, LOCK_MUTEX, mtx_trylock, NO_DEADLINE) \
    WAITS(X, mtx_timedlock, LOCK_MUTEX, mtx_trylock, 1) \
    RELEASES(X, pthread_mutex_unlock, HOLD_MUTEX_UNLOCK) RELEASES(X, mtx_unlock, HOLD_MUTEX_UNLOCK) \
    RELEASES(X, pthread_rwlock_unlock, HOLD_RWLOCK_UNLOCK) \
    AWAITS(X, pthread_cond_wait) AWAITS(X, pthread_cond_timedwait) AWAITS(X, pthread_cond_clockwait) \
    AWAITS(X, cnd_wait) AWAITS(X, cnd_timedwait) NOTIFIES(X, pthread_cond) NOTIFIES(X, cnd)
// clang-format on

enum {
    LOCKS(INTERPOSED_INDEX)
};

#define INTERPOSED_TABLE interposed_locks
#define INTERPOSED_TARGETS interpose_state.locks
DEFINE_INTERPOSED(LOCKS);
