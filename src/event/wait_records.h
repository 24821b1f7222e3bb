/*
 * The records of the system `wait`. A thread records wait_end when it has waited, and wake just before it
 * does something that may end another's wait. Both name the object, by which a reader pairs them. Saved
 * trails contain these records, so only add to the lists.
 */
#pragma once

#include "base/base.h"

#include <ftrail/abi.h>

enum wait_kind {
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_CONDITION,
    WAIT_SEMAPHORE,
    WAIT_FUTEX,
    WAIT_JOIN,
    WAIT_PIPE,
    WAIT_EVENTFD,
    WAIT_SOCKET,
    WAIT_POLL, /* for any of several descriptors, or a signal */
    WAIT_SLEEP,
    WAIT_FILE,
    WAIT_CHILD,
    WAIT_OTHER, /* another system call that may take long, such as fork */
};

/* What ends a wait, and what its object then is. */
enum wake_action {
    WAKE_NONE,
    WAKE_UNLOCK, /* these four have an address */
    WAKE_NOTIFY,
    WAKE_POST,
    WAKE_FUTEX,
    WAKE_WRITE, /* these three have a number for the pipe, the eventfd or the socket that receives */
    WAKE_CLOSE,
    WAKE_READ,        /* from a full pipe */
    WAKE_THREAD_EXIT, /* a pthread_t */
    WAKE_EXIT,        /* a pid */
    WAKE_SIGNAL,      /* see signal_object() */
};

enum wait_flag {
    WAIT_IS_SHARED = 1,   /* the object is the same in every process */
    WAIT_WAKES_ALL = 2,   /* of a wake */
    WAIT_WAS_ALONE = 4,   /* no other thread tried to take from the object meanwhile */
    WAIT_RAN_HANDLER = 8, /* a signal's handler interrupted it */
};

// clang-format off
#define WAIT_CALLS(X) \
    X(0, pthread_mutex_lock) X(1, pthread_mutex_timedlock) X(2, pthread_mutex_clocklock) \
    X(3, pthread_rwlock_rdlock) X(4, pthread_rwlock_timedrdlock) X(5, pthread_rwlock_clockrdlock) \
    X(6, pthread_rwlock_wrlock) X(7, pthread_rwlock_timedwrlock) X(8, pthread_rwlock_clockwrlock) \
    X(9, mtx_lock) X(10, mtx_timedlock) X(11, pthread_cond_wait) X(12, pthread_cond_timedwait) \
    X(13, pthread_cond_clockwait) X(14, cnd_wait) X(15, cnd_timedwait) X(16, sem_wait) X(17, sem_timedwait) \
    X(18, sem_clockwait) X(19, futex) X(20, pthread_join) X(21, pthread_timedjoin_np) \
    X(22, pthread_clockjoin_np) X(23, thrd_join) X(24, pthread_barrier_wait) \
    X(25, read) X(26, readv) X(27, recv) X(28, recvfrom) X(29, recvmsg) X(30, recvmmsg) X(31, eventfd_read) \
    X(32, write) X(33, writev) X(34, send) X(35, sendto) X(36, sendmsg) X(37, sendmmsg) X(38, eventfd_write) \
    X(39, pread) X(40, preadv) X(41, pwrite) X(42, pwritev) X(43, close) X(44, connect) X(45, accept) \
    X(46, poll) X(47, ppoll) X(48, select) X(49, pselect) X(50, epoll_wait) X(51, epoll_pwait) \
    X(52, sleep) X(53, usleep) X(54, nanosleep) X(55, clock_nanosleep) X(56, thrd_sleep) X(57, pause) \
    X(58, sigsuspend) X(59, sigwait) X(60, sigwaitinfo) X(61, sigtimedwait) \
    X(62, wait) X(63, waitpid) X(64, wait3) X(65, wait4) X(66, waitid) X(67, fork) \
    X(68, fsync) X(69, fdatasync) X(70, msync) X(71, sync) X(72, syncfs) X(73, sync_file_range) \
    X(74, ftruncate) X(75, fallocate) X(76, posix_fallocate) X(77, flock) X(78, lockf) X(79, fcntl) \
    X(80, semop) X(81, semtimedop) X(82, sendfile)
// clang-format on

enum wait_call {
#define X(number, name) CALL_##name = (number),
    WAIT_CALLS(X)
#undef X
};

struct wait_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t wait_ns;
    uint64_t object; /* for a sleep with WAKE_NONE: the nanoseconds that it asked for, or 0 */
    uint64_t mutex;  /* that a wait for a condition took again */
    uint8_t call;
    uint8_t kind;
    uint8_t action; /* the one that can have ended it; WAKE_NONE after a timeout, say */
    uint8_t flags;
    uint32_t wakes; /* at least this many were recorded for the object meanwhile */
};

struct wake_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t object;
    uint16_t action;
    uint16_t flags;
};

#define WAKE_RECORD_BYTES (offsetof(struct wake_record, flags) + sizeof(uint16_t))

/* A process, and a set of signals as the kernel has it. The real-time signals share one bit. */
static inline uint64_t signal_object(uint32_t pid, uint64_t signals)
{
    return (uint64_t)pid << 32 | (uint32_t)signals | (signals >> 32 ? 1U << 31 : 0);
}
