/* lock:contention_begin and lock:contention_end; and what the tracer lockhold has to hear of. */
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
    if (is_taken(result))
        hold_begin(call->words[0], interposed_call_site(call),
                   kind == LOCK_MUTEX  ? HOLD_MUTEX_LOCK
                   : kind == LOCK_READ ? HOLD_READ_LOCK
                                       : HOLD_WRITE_LOCK);
    return (uintptr_t)result;
}

/* A call with a bad deadline must fail as it would have. `place` is the deadline's, among the arguments. */
static bool has_sound_deadline(const struct interposed_call *call, size_t place)
{
    const struct timespec *deadline = (const struct timespec *)call->words[place];
    clockid_t clock = place == 2 ? (clockid_t)call->words[1] : CLOCK_REALTIME;
    return place == NO_DEADLINE || (deadline && (uint64_t)deadline->tv_nsec < NS_PER_S &&
                                    (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC));
}

/* Gives 0 if it took the lock, EBUSY if the caller will have to wait, and anything else if that is not known.
 */
static int try_first(const struct interposed_call *call, enum lock_kind kind,
                     const struct interposed_function *attempt)
{
    const pthread_mutex_t *mutex = (const pthread_mutex_t *)call->words[0];
    int result = -1;
    /* Trying a robust one can change its state, so that is only looked at. */
    if (kind == LOCK_MUTEX && (LOAD(mutex->__data.__kind) & MUTEX_IS_ROBUST))
        result = LOAD(mutex->__data.__lock) & FUTEX_TID_MASK ? EBUSY : -1;
    else if (LOAD(attempt->target->definition.address))
        result = (int)interposed_call_as(attempt, call);
    return result == EBUSY && kind == LOCK_MUTEX && (uint32_t)LOAD(mutex->__data.__owner) == thread_libc_tid()
               ? -1
               : result;
}

static uintptr_t take(const struct interposed_call *call, enum lock_kind kind,
                      const struct interposed_function *attempt, size_t deadline)
{
    bool listens = interpose_is_on(BUILTIN_CONTENTION_BEGIN) || interpose_is_on(BUILTIN_CONTENTION_END);
    int tried = listens && has_sound_deadline(call, deadline) ? try_first(call, kind, attempt) : -1;
    if (tried != EBUSY)
        return note_taken(call, kind, tried == 0 ? 0 : (int)interposed_call_on(call));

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

/* The mutex is free while it waits. */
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
