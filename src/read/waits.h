/* Pairs the records of a thread's waits, and finds the thread that ended each. */
#pragma once

#include "read/event.h"

struct trace;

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

/* Times are in ticks. */
struct wait {
    enum wait_kind kind;
    const char *call; /* the function of libc, such as "fsync". It is a constant */
    uint64_t begin;
    uint64_t end;
    /* The `id` of the task that ended it, if `woken_at` is not 0. For a lock, that was its last holder. */
    uint32_t waker;
    uint64_t woken_at;
};

/* What the kernel has counted for a thread so far. */
struct thread_usage {
    uint64_t cpu_ns;
    uint64_t sleeps;
    uint64_t preemptions;
    uint64_t faults;
};

enum wait_news {
    NEWS_NONE,
    NEWS_WAIT,  /* a wait of the event's thread has ended */
    NEWS_FAULT, /* the thread has had a page fault */
    NEWS_USAGE,
};

union wait_details {
    struct wait wait;
    struct thread_usage usage;
};

struct waits;

struct waits *waits_create(struct trace *trace);
void waits_destroy(struct waits *waits);
/* Takes each EVENT_RECORD, EVENT_LOST and EVENT_THREAD_END of a replay, which may start at any time. */
enum wait_news waits_take(struct waits *waits, const struct event *event, union wait_details *details);
