/* The wrappers of semaphores, futexes, joins, sleeps, signals and children. */
#include "runtime/waits/thread_calls.h"

#include "runtime/core/runtime.h"
#include "runtime/waits/descriptors.h"
#include "runtime/waits/wrapping.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/wait.h>

/* glibc's sem_t. */
struct semaphore {
    uint64_t value_and_waiters;
    int is_shared;
};

static struct wait_object semaphore_object(long address)
{
    return wait_object_at((uintptr_t)address, WAKE_POST, ((const struct semaphore *)address)->is_shared);
}

static long take_semaphore(const struct blocking_call *call, enum wait_call name)
{
    struct timed_wait wait;
    wait_begin(&wait, name, WAIT_SEMAPHORE);
    wait_watch(&wait, semaphore_object(call->words[0]));
    int result = blocking_call_for_int(call);
    wait_end(&wait, wait_outcome_of(result));
    return result;
}

static long try_semaphore(const struct blocking_call *call)
{
    /* Once it is taken, another thread may destroy it. */
    struct wait_object object = semaphore_object(call->words[0]);
    int result = blocking_call_for_int(call);
    if (result == 0)
        wait_note_taker(object);
    return result;
}

static long post_semaphore(const struct blocking_call *call)
{
    wake_if_awaited(semaphore_object(call->words[0]));
    return blocking_call_on(call);
}

static struct wait_object futex_object(long address, long operation)
{
    return wait_object_at((uintptr_t)address, WAKE_FUTEX, !(operation & FUTEX_PRIVATE_FLAG));
}

static long wait_for_futex(long number, long address, long operation, long value, long timeout, long unused,
                           long bits)
{
    struct timed_wait wait;
    wait_begin(&wait, CALL_futex, WAIT_FUTEX);
    /* Not every wake ends a wait for particular bits. */
    if (((int)operation & FUTEX_CMD_MASK) == FUTEX_WAIT || (uint32_t)bits == FUTEX_BITSET_MATCH_ANY)
        wait_watch(&wait, futex_object(address, operation));
    blocking_function *next = loader_next(WRAPPED_syscall);
    long result = next(number, address, operation, value, timeout, unused, bits);
    wait.is_certain = result == 0;
    wait_end(&wait, wait_outcome_of(result));
    return result;
}

static void *notice_futex(const long *words)
{
    int command = (int)words[2] & FUTEX_CMD_MASK;
    if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET) {
        struct wait_object object = futex_object(words[1], words[2]);
        object.flags |= (int)words[3] > 1 ? WAIT_WAKES_ALL : 0;
        wake_if_awaited(object);
    }
    return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET ? wait_for_futex : NULL;
}

static long make_eventfd(long number, long count, long flags)
{
    long (*next)(long, long, long) = loader_next(WRAPPED_syscall);
    uint32_t id = FETCH_ADD(runtime.trail.header->waiters.eventfds_named, 1);
    long fd = next(number, count, flags);
    descriptor_set((int)fd, descriptor_of_eventfd(id, false));
    return fd;
}

void *waits_notice_system_call(const long *words)
{
    if (LIKELY(!waits_are_on()))
        return NULL;
    if (words[0] == SYS_futex)
        return notice_futex(words);
    if (words[0] == SYS_tgkill)
        waits_note_signal(words[1], words[3]);
    else if (words[0] == SYS_close)
        descriptors_close((unsigned)words[1], (unsigned)words[1]);
    else if (words[0] == SYS_close_range && !(int)words[3])
        descriptors_close((unsigned)words[1], (unsigned)words[2]);
    return words[0] == SYS_eventfd2 ? make_eventfd : NULL;
}

static long join(const struct blocking_call *call, enum wait_call name)
{
    struct timed_wait wait;
    wait_begin(&wait, name, WAIT_JOIN);
    wait_watch(&wait, wait_object_at((uintptr_t)call->words[0], WAKE_THREAD_EXIT, false));
    int result = blocking_call_for_int(call);
    wait_end(&wait, result == 0 ? OUTCOME_WOKEN : OUTCOME_UNWOKEN);
    return result;
}

void waits_note_thread_end(void)
{
    if (waits_are_on())
        wake_if_awaited(wait_object_at((uintptr_t)__builtin_thread_pointer(), WAKE_THREAD_EXIT, false));
}

/* For a call that has slept to its end, and whose pointer the kernel has therefore read. 0 if it is not
 * known. */
static uint64_t time_asked_of(const struct blocking_call *call, enum wait_call name)
{
    if (name == CALL_sleep || name == CALL_usleep)
        return (unsigned)call->words[0] * (name == CALL_sleep ? NS_PER_S : NS_PER_US);
    bool has_clock = name == CALL_clock_nanosleep;
    if (has_clock && (call->words[1] & TIMER_ABSTIME))
        return 0;
    const struct timespec *time = (const struct timespec *)call->words[has_clock ? 2 : 0];
    return (uint64_t)time->tv_sec * NS_PER_S + (uint64_t)time->tv_nsec;
}

/* Any signal that runs a handler ends these. */
static long sleep_in(const struct blocking_call *call, enum wait_call name, enum wait_kind kind)
{
    struct timed_wait wait;
    wait_begin(&wait, name, kind);
    int result = blocking_call_for_int(call);
    if (result == 0 && kind == WAIT_SLEEP)
        wait.record.object = time_asked_of(call, name);
    wait_end(&wait, result == 0 ? OUTCOME_UNWOKEN : OUTCOME_INTERRUPTED);
    return result;
}

static long take_signal(const struct blocking_call *call, enum wait_call name)
{
    struct timed_wait wait;
    wait_begin(&wait, name, WAIT_POLL);
    int result = blocking_call_for_int(call);
    int signal = result;
    if (name == CALL_sigwait)
        signal = result == 0 ? *(const int *)call->words[1] : 0;
    if (signal > 0)
        wait_name(&wait, wait_object_of_signals(UINT64_C(1) << (signal - 1) % 64));
    wait_end(&wait, wait_outcome_of(result));
    return result;
}

/* Nobody knows beforehand which thread a signal will wake, so each that is sent has a record. */
void waits_note_signal(long pid, long signal)
{
    /* In another pid namespace, the number would name the wrong process. */
    if (waits_are_on() && (int)pid > 0 && (unsigned)signal - 1 < 64 && !LOAD(runtime.foreign))
        wake_record(wait_object_at(signal_object((uint32_t)pid, UINT64_C(1) << ((int)signal - 1)),
                                   WAKE_SIGNAL, true));
}

static long send_signal(const struct blocking_call *call, long pid, long signal)
{
    waits_note_signal(pid, signal);
    return blocking_call_on(call);
}

static long wait_for_child(const struct blocking_call *call, enum wait_call name)
{
    struct timed_wait wait;
    wait_begin(&wait, name, WAIT_CHILD);
    int result = blocking_call_for_int(call);
    const siginfo_t *info = name == CALL_waitid && result == 0 ? (const siginfo_t *)call->words[2] : NULL;
    pid_t child = info ? info->si_pid : result;
    if (child > 0 && !LOAD(runtime.foreign))
        wait_name(&wait, wait_object_at((uintptr_t)child, WAKE_EXIT, true));
    wait_end(&wait, wait_outcome_of(result));
    return result;
}

void waits_note_process_end(void)
{
    if (!waits_are_on())
        return;
    descriptors_close(0, UINT_MAX);
    if (!LOAD(runtime.foreign))
        wake_record(wait_object_at(LOAD(process.pid), WAKE_EXIT, true));
}

static long make_child(const struct blocking_call *call)
{
    struct timed_wait wait;
    wait_begin(&wait, CALL_fork, WAIT_OTHER);
    int result = blocking_call_for_int(call);
    if (result != 0)
        wait_end(&wait, OUTCOME_UNWOKEN);
    return result;
}

// clang-format off
#define TAKES(X, name) X(name, take_semaphore(call, CALL_##name))
#define JOINS(X, name) X(name, join(call, CALL_##name))
#define SLEEPS(X, name, kind) X(name, sleep_in(call, CALL_##name, kind))
#define ACCEPTS(X, name) X(name, take_signal(call, CALL_##name))
#define REAPS(X, name) X(name, wait_for_child(call, CALL_##name))
#define BLOCKS(X, name, kind) X(name, blocking_call_timed(call, CALL_##name, kind))

#define THREAD_CALLS(X) \
    TAKES(X, sem_wait) TAKES(X, sem_timedwait) TAKES(X, sem_clockwait) \
    X(sem_trywait, try_semaphore(call)) X(sem_post, post_semaphore(call)) \
    BLOCKS(X, semop, WAIT_SEMAPHORE) BLOCKS(X, semtimedop, WAIT_SEMAPHORE) BLOCKS(X, pthread_barrier_wait, WAIT_OTHER) \
    JOINS(X, pthread_join) JOINS(X, pthread_timedjoin_np) JOINS(X, pthread_clockjoin_np) JOINS(X, thrd_join) \
    SLEEPS(X, sleep, WAIT_SLEEP) SLEEPS(X, usleep, WAIT_SLEEP) SLEEPS(X, nanosleep, WAIT_SLEEP) \
    SLEEPS(X, clock_nanosleep, WAIT_SLEEP) SLEEPS(X, thrd_sleep, WAIT_SLEEP) \
    SLEEPS(X, pause, WAIT_POLL) SLEEPS(X, sigsuspend, WAIT_POLL) \
    ACCEPTS(X, sigwait) ACCEPTS(X, sigwaitinfo) ACCEPTS(X, sigtimedwait) \
    X(pthread_kill, send_signal(call, LOAD(process.pid), second)) \
    X(sigqueue, send_signal(call, first, second)) X(tgkill, send_signal(call, first, third)) \
    REAPS(X, wait) REAPS(X, waitpid) REAPS(X, wait3) REAPS(X, wait4) REAPS(X, waitid) X(fork, make_child(call))
// clang-format on

#define INTERPOSED_TABLE interposed_thread_calls
#define INTERPOSED_TARGETS interpose_state.thread_calls
DEFINE_BLOCKING(THREAD_CALLS);
