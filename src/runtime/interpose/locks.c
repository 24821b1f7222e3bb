/*
 * The wrappers of pthread's locks. They record lock:contention_begin and lock:contention_end, and tell the
 * tracer lockhold when a lock is taken and released.
 */
#include "runtime/hooks/writer.h"
#include "runtime/interpose/holds.h"
#include "runtime/interpose/interpose.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>

/* In glibc's pthread_mutex_t. */
#define MUTEX_IS_ROBUST 16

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
        is_busy = result == EBUSY;
    }
    if (!is_busy || (kind == LOCK_MUTEX && (uint32_t)LOAD(mutex->__data.__owner) == thread_libc_tid()))
        return ATTEMPT_UNKNOWN;
    return ATTEMPT_MUST_WAIT;
}

static uintptr_t take(const struct interposed_call *call, enum lock_kind kind,
                      const struct interposed_function *attempt, size_t deadline)
{
    bool listens = interpose_is_on(BUILTIN_CONTENTION_BEGIN) || interpose_is_on(BUILTIN_CONTENTION_END);
    enum lock_attempt tried =
        listens && has_sound_deadline(call, deadline) ? try_first(call, kind, attempt) : ATTEMPT_UNKNOWN;
    if (tried != ATTEMPT_MUST_WAIT)
        return note_taken(call, kind, tried == ATTEMPT_TOOK_LOCK ? 0 : (int)interposed_call_on(call));

    struct contention_record record = {
        .lock = call->words[0], .call_site = interposed_call_site(call), .kind = kind};
    interpose_fire(BUILTIN_CONTENTION_BEGIN, &record, offsetof(struct contention_record, wait_ns));
    uint64_t start = writer_monotonic_ns();
    record.result = (int)interposed_call_on(call);
    record.wait_ns = excess_over(writer_monotonic_ns(), start);
    interpose_fire(BUILTIN_CONTENTION_END, &record, sizeof record);
    return note_taken(call, kind, record.result);
}

static uintptr_t release(const struct interposed_call *call, enum hold_step step)
{
    hold_end(call->words[0], interposed_call_site(call), step);
    return interposed_call_on(call);
}

/* The mutex is released while the thread waits. */
static uintptr_t wait_for_condition(const struct interposed_call *call)
{
    hold_end(call->words[1], interposed_call_site(call), HOLD_CONDITION_WAIT);
    int result = (int)interposed_call_on(call);
    if (result != EPERM && result != ENOTRECOVERABLE)
        hold_begin(call->words[1], interposed_call_site(call), HOLD_CONDITION_WAIT);
    return (uintptr_t)result;
}

// clang-format off
#define WAITS(X, name, kind, attempt, deadline) \
    X(name, INTERPOSE_CONTENTION | INTERPOSE_HOLDS, take(call, kind, &interposed_locks[AT_##attempt], deadline))
#define LOCK(X, type, verb, kind) \
    X(pthread_##type##_try##verb, INTERPOSE_HOLDS, note_taken(call, kind, (int)interposed_call_on(call))) \
    WAITS(X, pthread_##type##_##verb, kind, pthread_##type##_try##verb, NO_DEADLINE) \
    WAITS(X, pthread_##type##_timed##verb, kind, pthread_##type##_try##verb, 1) \
    WAITS(X, pthread_##type##_clock##verb, kind, pthread_##type##_try##verb, 2)

#define LOCKS(X) \
    LOCK(X, mutex, lock, LOCK_MUTEX) LOCK(X, rwlock, rdlock, LOCK_READ) LOCK(X, rwlock, wrlock, LOCK_WRITE) \
    X(pthread_mutex_unlock, INTERPOSE_HOLDS, release(call, HOLD_MUTEX_UNLOCK)) \
    X(pthread_rwlock_unlock, INTERPOSE_HOLDS, release(call, HOLD_RWLOCK_UNLOCK)) \
    X(pthread_cond_wait, INTERPOSE_HOLDS, wait_for_condition(call)) \
    X(pthread_cond_timedwait, INTERPOSE_HOLDS, wait_for_condition(call)) \
    X(pthread_cond_clockwait, INTERPOSE_HOLDS, wait_for_condition(call))
// clang-format on

enum {
    LOCKS(INTERPOSED_INDEX)
};

#define INTERPOSED_TABLE interposed_locks
#define INTERPOSED_TARGETS interpose_state.locks
DEFINE_INTERPOSED(LOCKS);
