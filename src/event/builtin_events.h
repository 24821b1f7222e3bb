/*
 * The events that are built into ftrail: their formats, and the layouts of their records. Saved trails
 * contain these records, so a layout must not change.
 */
#pragma once

#include "event/event_format.h"
#include "event/format_builder.h"
#include "event/wait_records.h"
#include "ring/record.h"
#include "shm/settings.h"

#define FAULT_SYSTEM "exceptions"
#define NOISE_SYSTEM "osnoise"

enum builtin_event {
    /* The runtime records these. */
    BUILTIN_KMALLOC,
    BUILTIN_KFREE,
    BUILTIN_CONTENTION_BEGIN,
    BUILTIN_CONTENTION_END,
    BUILTIN_SIGNAL_DELIVER,
    BUILTIN_WAIT_END,
    BUILTIN_WAKE,
    BUILTIN_HOLD,  /* for the tracer lockhold */
    BUILTIN_USAGE, /* for the function command usage */
    /* The event collector makes these from perf's records. */
    BUILTIN_SWITCH,
    BUILTIN_FORK,
    BUILTIN_EXEC,
    BUILTIN_EXIT,
    BUILTIN_PAGE_FAULT,
    /* The wakeup tracers record the first of these, and hwlat the other two. */
    BUILTIN_WAKEUP,
    BUILTIN_IRQ_NOISE,
    BUILTIN_THREAD_NOISE,
    BUILTIN_COUNT,
};

#define RUNTIME_BUILTINS (BUILTIN_USAGE + 1)

/* The record of kmalloc and kfree. That of kfree ends before `bytes`. */
struct memory_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t call_site;
    uint64_t block;
    uint64_t bytes;
};

/* These are the values of the kernel's lock contention flags. */
enum lock_kind {
    LOCK_READ = 2,
    LOCK_WRITE = 4,
    LOCK_MUTEX = 32,
};

/* The record of contention_begin and contention_end. That of contention_begin ends before `result`. */
struct contention_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t lock;
    uint64_t call_site;
    uint32_t kind;
    int32_t result;
    uint64_t wait_ns;
};

struct signal_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t handler;
    int32_t number;
};

enum hold_step {
    HOLD_MUTEX_LOCK,
    HOLD_MUTEX_UNLOCK,
    HOLD_READ_LOCK,
    HOLD_WRITE_LOCK,
    HOLD_RWLOCK_UNLOCK,
    HOLD_CONDITION_WAIT,
};

struct hold_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t lock;
    uint64_t call_site;
    uint32_t step;
};

/* All are totals since the thread's start. */
struct usage_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t cpu_ns;
    uint64_t sleeps;
    uint64_t preemptions;
    uint64_t faults;
    uint64_t is_exit;
};

/* Stands for a thread id, a priority or a state that perf does not report. */
#define SCHED_UNKNOWN (-1)
#define STATE_SLEEPING 1
#define STATE_PREEMPTED 0x100

struct sched_task {
    char name[THREAD_NAME_BYTES];
    int32_t tid;
    int32_t priority;
};

struct switch_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    struct sched_task previous;
    int64_t state;
    struct sched_task next;
};

struct fork_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    char parent_name[THREAD_NAME_BYTES];
    int32_t parent;
    char child_name[THREAD_NAME_BYTES];
    int32_t child;
};

struct exec_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint32_t path_location;
    int32_t pid;
    int32_t old_tid;
    char path[FTRAIL_DYNAMIC_MAX_BYTES];
};

struct exit_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    struct sched_task task;
};

struct page_fault_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t address;
    uint64_t instruction;
};

struct wakeup_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    int32_t tid; /* of the thread that was running */
    int32_t priority;
    uint32_t state; /* that thread's state, as a letter such as 'R' */
    uint32_t is_switch;
    uint32_t cpu;
    struct sched_task woken;
};

struct noise_record {
    uint8_t common[FTRAIL_COMMON_BYTES];
    uint64_t start; /* in nanoseconds, as is `duration` */
    uint64_t duration;
    uint32_t inner;
    uint32_t stopped; /* only in thread_noise */
};

/* Builds the event's format in `buffer`. The result points into that buffer. */
struct event_format builtin_format(enum builtin_event event, struct format_buffer *buffer);
/* Returns a format with only its system, name and flags, which is enough to match patterns and rules. */
struct event_format builtin_name(enum builtin_event event);
bool event_is(const struct event_format *format, enum builtin_event event);

/* Whether any event from `first` to `last` is recorded, counted, or part of a trigger. */
bool settings_want_builtins(const struct settings *settings, enum builtin_event first,
                            enum builtin_event last);
