#include "collect/tasks.h"

#include "base/io.h"
#include "shm/max_latency.h"

#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#define QUIET_ROUNDS 50
#define DEFAULT_PRIORITY 120
#define LOWEST_REAL_TIME_PRIORITY 99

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
    const struct id_map_cell *place = id_map_find(&tasks->places, tid % INT32_MAX + 1);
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
        id_map_add(&tasks->places, tid % INT32_MAX + 1, (uint32_t)tasks->items.count);
        ARRAY_PUSH(tasks->items, task);
    }
    task->used_at = tasks->round;
    return task;
}

static void read_number(const char *status, const char *label, uint32_t *number)
{
    const char *line = strstr(status, label);
    if (line)
        *number = (uint32_t)strtoul(line + strlen(label), NULL, 10);
}

static void read_identity(struct known_task *task, bool is_first)
{
    char path[64];
    char text[2048];
    snprintf(path, sizeof path, "/proc/%u/comm", task->tid);
    if (read_short_file(path, sizeof text, text) < 0)
        return;
    memcpy(memset(task->name, 0, sizeof task->name), text, strnlen(text, sizeof task->name - 1));
    snprintf(path, sizeof path, "/proc/%u/status", task->tid);
    if (is_first && read_short_file(path, sizeof text, text) == 0) {
        read_number(text, "\nTgid:", &task->pid);
        read_number(text, "\nUid:", &task->uid);
    }
}

struct known_task *tasks_refresh(struct tasks *tasks, uint32_t tid)
{
    struct known_task *task = tasks_get(tasks, tid);
    if (!tid || task->has_exited || task->looked_at == tasks->round + 1)
        return task;
    if (!task->is_in_perf)
        read_identity(task, !task->looked_at);
    task->looked_at = tasks->round + 1;
    struct max_latency policy = {.tid = tid};
    if (max_latency_describe_thread(&policy))
        task->priority = policy.policy == SCHED_DEADLINE ? -1
                         : policy.rt_priority            ? LOWEST_REAL_TIME_PRIORITY - policy.rt_priority
                                                         : DEFAULT_PRIORITY + policy.nice;
    return task;
}

void tasks_visit_threads(struct tasks *tasks, uint32_t pid, task_callback *visit, void *context)
{
    AUTO_FREE char *path = string_format("/proc/%u/task", pid);
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (is_digit(entry->d_name[0]))
            visit(context, tasks_refresh(tasks, (uint32_t)strtoul(entry->d_name, NULL, 10)));
    closedir(directory);
}

void tasks_forget_ended(struct tasks *tasks, task_callback *before, void *context)
{
    for (size_t i = tasks->items.count; i-- > 0;) {
        struct known_task *task = tasks->items.items[i];
        if (tasks->round - task->used_at < QUIET_ROUNDS)
            continue;
        task->used_at = tasks->round;
        if (!task->tid || owner_is_alive(task->tid))
            continue;
        before(context, task);
        struct known_task *last = tasks->items.items[i] = tasks->items.items[--tasks->items.count];
        id_map_find(&tasks->places, last->tid % INT32_MAX + 1)->value = (uint32_t)i;
        id_map_remove(&tasks->places, task->tid % INT32_MAX + 1);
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
