/* Pairs the records of a thread's waits, and finds the thread that ended each. */
#pragma once

#include "event/wait_records.h"
#include "read/event.h"

struct trace;

/* Times are in ticks. */
struct wait {
    enum wait_kind kind;
    const char *call; /* the function of libc, such as "fsync". It is a constant */
    uint64_t begin;
    uint64_t end;
    uint64_t due; /* when a sleep should have ended; 0 if that is not known */
    /* The `id` of the task that ended it, if `woken_at` is not 0. For a lock, that was its last holder. */
    uint32_t waker;
    uint64_t woken_at;
    /*
     * If `held_until` is not 0: the task that held a lock for the longest part of the wait, and that part.
     * For a condition, the lock is its mutex, and the part lies after `woken_at`.
     */
    uint32_t holder;
    uint64_t held_from;
    uint64_t held_until;
};

/* What the kernel has counted for a thread so far. */
struct thread_usage {
    uint64_t cpu_ns;
    uint64_t sleeps;
    uint64_t preemptions;
    uint64_t faults;
    bool is_exit; /* of the call that it was recorded in; else its entry */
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

/* The name of an enum wait_call. */
const char *wait_call_name(unsigned call);

struct waits;

struct waits *waits_create(struct trace *trace);
void waits_destroy(struct waits *waits);
/* Call it before a replay that starts later than the trace, so that unseen wakes are not taken for none. */
void waits_start_at(struct waits *waits, uint64_t time);
/* Takes each EVENT_RECORD, EVENT_LOST and EVENT_THREAD_END of a replay, which may start at any time. */
enum wait_news waits_take(struct waits *waits, const struct event *event, union wait_details *details);
