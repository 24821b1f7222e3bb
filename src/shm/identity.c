#include "shm/identity.h"

#include "base/proc/lists.h"
#include "base/proc/maps.h"
#include "base/system_call.h"

#include <stdlib.h>

static bool proc_is_ours(void)
{
    char name[16] = "";
    return readlink("/proc/self", name, sizeof name - 1) > 0 && strtol(name, NULL, 10) == getpid();
}

int process_open(uint32_t pid)
{
    return proc_is_ours() ? (int)SYSTEM_CALL(SYS_pidfd_open, pid) : -EXDEV;
}

bool process_exists(int pidfd)
{
    return SYSTEM_CALL(SYS_pidfd_send_signal, pidfd, 0) != -ESRCH;
}

int process_signal(int pidfd, int number)
{
    return (int)SYSTEM_CALL(SYS_pidfd_send_signal, pidfd, number);
}

/* Finds this process's own mapping of the trail. On some file systems, fstat() gives another device. */
static bool find_own_mapping(const struct live_trail *live, struct proc_mapping *mapping)
{
    AUTO_PROC_CLOSE struct proc_file maps = PROC_FILE(proc_open("thread-self/maps"), 4 * KB);
    for (char line[PROC_MAPS_PREFIX_BYTES]; proc_next_mapping(&maps, sizeof line, line, mapping);)
        if (mapping->start == (uintptr_t)live->trail.header)
            return true;
    return false;
}

/* Returns 1 or 0, or -errno; -ENODATA for a thread that has ended, which has no mappings. */
static int thread_maps_file(uint32_t pid, pid_t tid, const struct proc_mapping *wanted)
{
    AUTO_PROC_CLOSE struct proc_file maps = PROC_FILE(proc_open("%u/task/%d/maps", pid, tid), 4 * KB);
    if (maps.fd < 0 && maps.fd != -ENOENT && maps.fd != -ESRCH)
        return maps.fd;
    int result = -ENODATA;
    char line[PROC_MAPS_PREFIX_BYTES];
    for (struct proc_mapping mapping; result < 1 && proc_next_mapping(&maps, sizeof line, line, &mapping);)
        result = mapping.device == wanted->device && mapping.inode == wanted->inode;
    return result;
}

int process_maps_trail(uint32_t pid, const struct live_trail *live)
{
    struct proc_mapping own;
    if (!proc_is_ours() || !find_own_mapping(live, &own))
        return -EXDEV;
    AUTO_PROC_CLOSE struct proc_file threads = PROC_FILE(proc_open("%u/task", pid), KB);
    if (threads.fd < 0)
        return threads.fd;
    int result = -ENODATA;
    for (pid_t tid; result == -ENODATA && proc_next_id(&threads, &tid);)
        result = thread_maps_file(pid, tid, &own);
    return result == -ENODATA ? 0 : result;
}
