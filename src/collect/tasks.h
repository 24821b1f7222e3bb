/* What the collector knows of each thread. */
#pragma once

#include "base/id_map.h"
#include "base/memory.h"
#include "collect/source_event.h"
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
    uint64_t looked_at; /* the round in which /proc was last asked */
    uint64_t used_at;
    bool is_launching; /* it is still ftrail, until its exec */
    bool has_records;  /* so readers have to be told of its end */

    bool is_in_perf; /* perf follows it, and tells of each new name */
    bool has_exited;
    bool is_in_exec;
    uint32_t last_switch; /* its CPU << 2 | 1 for in, or 2 for out */

    bool is_in_kernel; /* the kernel's instance follows it */
    uint64_t woken_at;
    ARRAY(struct kernel_call) calls;
};

/* A zeroed struct is empty. */
struct tasks {
    struct id_map places; /* from tid + 1 */
    ARRAY(struct known_task *) items;
    uint64_t round;
};

void tasks_deinit(struct tasks *tasks);

struct known_task *tasks_find(const struct tasks *tasks, uint32_t tid);
/* Adds it if it is new. The pointer lasts until the next tasks_forget_ended(). */
struct known_task *tasks_get(struct tasks *tasks, uint32_t tid);
/* The same, with what /proc says of it, if that is not from this round. */
struct known_task *tasks_refresh(struct tasks *tasks, uint32_t tid);

typedef void task_callback(void *context, struct known_task *task);
void tasks_visit_threads(struct tasks *tasks, uint32_t pid, task_callback *visit, void *context);
/* Of those that have been quiet for a while. */
void tasks_forget_ended(struct tasks *tasks, task_callback *before, void *context);

struct origin task_origin(const struct known_task *task, uint64_t time, uint32_t cpu);
struct sched_task task_for_record(const struct known_task *task);
