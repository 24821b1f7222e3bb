/* The functions of target.h that tell about the process's threads. */
#include "attach/target.h"
#include "base/io.h"
#include "base/proc/lists.h"
#include "base/proc/stat.h"
#include "base/proc/status.h"
#include "shm/identity.h"

bool target_thread_runs(pid_t id)
{
    char state = proc_status_of(id).state;
    return state && state != 'Z' && state != 'X';
}

struct thread_ids target_threads(const struct target *target)
{
    struct thread_ids ids = {0};
    AUTO_PROC_CLOSE struct proc_file threads = PROC_OPEN("%d/task", target->pid);
    /* A leader that has exited stays listed, as a zombie, while other threads run. */
    for (pid_t id; proc_next_id(&threads, &id);)
        if (id != target->pid || target_thread_runs(id))
            ARRAY_PUSH(ids, id);
    return ids;
}

bool target_thread_has_signal(pid_t id)
{
    struct proc_status status = proc_status_of(id);
    return status.pending_signals & ~status.blocked_signals;
}

bool target_is_alive(const struct target *target)
{
    struct thread_ids ids = target_threads(target);
    free(ids.items);
    return ids.count && (target->pidfd < 0 || process_exists(target->pidfd));
}

bool target_has_memory(const struct target *target)
{
    struct thread_ids ids = target_threads(target);
    bool has_memory = false;
    for (size_t i = 0; i < ids.count && !has_memory; i++)
        has_memory = proc_status_of(ids.items[i]).has_memory;
    free(ids.items);
    return has_memory;
}

int target_read_thread_file(const struct target *target, pid_t tid, const char *name, size_t size, char *text)
{
    AUTO_FREE char *path = string_format("/proc/%d/task/%d/%s", target->pid, tid, name);
    return read_short_file(path, size, text);
}

int target_sleeping_cpu(const struct target *target, pid_t tid)
{
    struct proc_stat stat = proc_stat_of_thread(target->pid, tid);
    return stat.state == 'S' ? (int)stat.cpu : -1;
}
