#include "collect/tasks.h"

#include "base/proc/lists.h"
#include "base/proc/stat.h"
#include "base/proc/status.h"
#include "shm/max_latency.h"

#include <sched.h>
#include <string.h>

#define QUIET_ROUNDS 50
#define DEFAULT_PRIORITY 120
#define LOWEST_REAL_TIME_PRIORITY 99

/* A key of an id_map cannot be 0, which is the idle task's id. */
static uint32_t key_of(uint32_t tid)
{
    return tid % INT32_MAX + 1;
}

static void destroy(struct known_task *task)
{
    free(task->calls.items);
    free(task);
}

void tasks_deinit(struct tasks *tasks)
{
    for (size_t i = 0; i < tasks->items.count; i++)
        destroy(tasks->items.items[i]);
    free(tasks->items.items);
    id_map_deinit(&tasks->places);
    *tasks = (struct tasks){0};
}

struct known_task *tasks_find(const struct tasks *tasks, uint32_t tid)
{
    const struct id_map_cell *place = id_map_find(&tasks->places, key_of(tid));
    return place ? tasks->items.items[place->value] : NULL;
}

struct known_task *tasks_get(struct tasks *tasks, uint32_t tid)
{
    struct known_task *task = tasks_find(tasks, tid);
    if (!task) {
        task = allocate_zeroed(1, sizeof *task);
        *task =
            (struct known_task){.tid = tid, .pid = tid, .priority = tid ? SCHED_UNKNOWN : DEFAULT_PRIORITY};
        stpcpy(task->name, tid ? "<...>" : "<idle>");
        id_map_add(&tasks->places, key_of(tid), (uint32_t)tasks->items.count);
        ARRAY_PUSH(tasks->items, task);
    }
    task->used_round = tasks->round;
    return task;
}

static void read_identity(struct known_task *task, bool is_first)
{
    pid_t tid = (pid_t)task->tid;
    struct proc_stat stat = proc_stat_of_thread(tid, tid);
    if (!stat.state)
        return;
    memcpy(task->name, stat.name, sizeof task->name);
    struct proc_status status = is_first ? proc_status_of(tid) : (struct proc_status){0};
    if (status.state) {
        task->pid = (uint32_t)status.process;
        task->uid = status.real_user;
    }
}

static int32_t kernel_priority(const struct max_latency *thread)
{
    if (thread->policy == SCHED_DEADLINE)
        return -1;
    return thread->rt_priority ? LOWEST_REAL_TIME_PRIORITY - thread->rt_priority
                               : DEFAULT_PRIORITY + thread->nice;
}

struct known_task *tasks_refresh(struct tasks *tasks, uint32_t tid)
{
    struct known_task *task = tasks_get(tasks, tid);
    if (!tid || task->has_exited || task->refreshed_round == tasks->round + 1)
        return task;
    if (!task->is_in_perf)
        read_identity(task, !task->refreshed_round);
    task->refreshed_round = tasks->round + 1;
    struct max_latency policy = {.tid = tid};
    if (max_latency_describe_thread(&policy) == 0)
        task->priority = kernel_priority(&policy);
    return task;
}

void tasks_visit_threads(struct tasks *tasks, uint32_t pid, task_callback *visit, void *context)
{
    AUTO_PROC_CLOSE struct proc_file threads = PROC_OPEN("%u/task", pid);
    for (pid_t tid; proc_next_id(&threads, &tid);)
        visit(context, tasks_refresh(tasks, (uint32_t)tid));
}

void tasks_forget_ended(struct tasks *tasks, task_callback *before, void *context)
{
    for (size_t i = tasks->items.count; i-- > 0;) {
        struct known_task *task = tasks->items.items[i];
        if (tasks->round - task->used_round < QUIET_ROUNDS)
            continue;
        task->used_round = tasks->round;
        if (!task->tid || owner_is_alive(task->tid))
            continue;
        before(context, task);
        struct known_task *last = tasks->items.items[i] = tasks->items.items[--tasks->items.count];
        id_map_find(&tasks->places, key_of(last->tid))->value = (uint32_t)i;
        id_map_remove(&tasks->places, key_of(task->tid));
        destroy(task);
    }
}

struct origin task_origin(const struct known_task *task, uint64_t time, uint32_t cpu)
{
    struct origin origin = {.time = time, .tid = task->tid, .pid = task->pid, .cpu = (uint16_t)cpu};
    memcpy(origin.name, task->name, sizeof origin.name);
    return origin;
}

struct sched_task task_for_record(const struct known_task *task)
{
    struct sched_task described = {.tid = (int32_t)task->tid, .priority = task->priority};
    memcpy(described.name, task->name, sizeof described.name);
    return described;
}
