/* What the event collector knows of each thread. */
#pragma once

#include "base/id_map.h"
#include "base/memory.h"
#include "collect/collected_event.h"
#include "event/builtin_events.h"
#include "event/pairing.h"

struct kernel_call {
    struct call_entry entry; /* first, for OPEN_CALLS() */
    uint64_t address;
};

struct known_task {
    uint32_t tid;
    uint32_t pid;
    uint32_t uid;
    int32_t priority; /* on the kernel's scale, or SCHED_UNKNOWN */
    char name[THREAD_NAME_BYTES];
    uint64_t refreshed_round; /* 1 + the round in which /proc was last read for it; 0 for never */
    uint64_t used_round;
    bool is_launching; /* it runs ftrail's launcher until its exec, so it is not recorded yet */
    bool has_records;  /* if so, readers must be told of its end */

    bool is_in_perf; /* perf follows it, and reports each new name */
    bool has_exited;
    bool is_in_exec;
    uint32_t last_switch; /* its CPU << 2 | 1 for in, or 2 for out */
    /* Its latest page fault, and the perf event that reported it. */
    uint64_t fault_address;
    uint64_t fault_event;
    uint32_t fault_cpu;
    /* For the first thread of a process: where the runtime's code is. */
    uint64_t runtime_start;
    uint64_t runtime_bytes;

    bool is_in_kernel; /* the tracefs instance follows it */
    uint64_t woken_at;
    ARRAY(struct kernel_call) calls;
};

/* A zeroed struct is empty. */
struct tasks {
    struct id_map places; /* each thread's index in `items` */
    ARRAY(struct known_task *) items;
    uint64_t round;
};

void tasks_deinit(struct tasks *tasks);

struct known_task *tasks_find(const struct tasks *tasks, uint32_t tid);
/* Adds the thread if it is new. The pointer is valid until the next tasks_forget_ended(). */
struct known_task *tasks_get(struct tasks *tasks, uint32_t tid);
/* Like tasks_get(), but also updates the thread from /proc, at most once in a round. */
struct known_task *tasks_refresh(struct tasks *tasks, uint32_t tid);

typedef void task_callback(void *context, struct known_task *task);
void tasks_visit_threads(struct tasks *tasks, uint32_t pid, task_callback *visit, void *context);
/*
 * Removes the threads that have had no record for a while and no longer exist. It first calls `before` on
 * each.
 */
void tasks_forget_ended(struct tasks *tasks, task_callback *before, void *context);

struct origin task_origin(const struct known_task *task, uint64_t time, uint32_t cpu);
struct sched_task task_for_record(const struct known_task *task);
