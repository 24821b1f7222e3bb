#include "record/descendants.h"

#include "base/id_map.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/proc/lists.h"
#include "base/proc/stat.h"
#include "shm/identity.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#define MOST_PASSES 16

static bool has_variable(pid_t pid, const char *name, const char *value)
{
    AUTO_FREE char *path = string_format("/proc/%d/environ", pid);
    FILE *stream = fopen(path, "re");
    if (!stream)
        return false;
    AUTO_FREE char *wanted = string_format("%s=%s", name, value);
    AUTO_FREE char *setting = NULL;
    bool found = false;
    for (size_t room = 0; !found && getdelim(&setting, &room, '\0', stream) > 0;)
        found = strcmp(setting, wanted) == 0;
    fclose(stream);
    return found;
}

/* ftrail's own readers and collectors map the trail too, and are not the command's descendants. */
static bool is_ftrail(pid_t pid)
{
    AUTO_FREE char *path = string_format("/proc/%d/exe", pid);
    struct stat own;
    struct stat other;
    return stat("/proc/self/exe", &own) == 0 && stat(path, &other) == 0 && own.st_dev == other.st_dev &&
           own.st_ino == other.st_ino;
}

/* A daemon that sets its title overwrites its environment, but it keeps its mappings. */
static enum presence presence_in(const struct live_trail *live, pid_t pid)
{
    if (has_variable(pid, TRAIL_NAME_VARIABLE, live->name) &&
        has_variable(pid, TRAIL_DIRECTORY_VARIABLE, live->directory))
        return PRESENCE_CERTAIN;
    int maps = is_ftrail(pid) ? 0 : process_maps_trail((uint32_t)pid, live);
    if (maps > 0)
        return PRESENCE_CERTAIN;
    return maps == -EXDEV ? PRESENCE_POSSIBLE : PRESENCE_NONE;
}

bool descendants_include(const struct live_trail *live, pid_t pid)
{
    return presence_in(live, pid) == PRESENCE_CERTAIN;
}

struct descendant_search {
    const struct live_trail *live;
    uint64_t own_start;
    struct id_map examined;
    enum presence presence;
};

/* Returns whether the answer is conclusive. A process that ended before it could be examined may have left a
 * child that was not listed.
 */
static bool examine(struct descendant_search *search, pid_t pid)
{
    struct proc_stat before = proc_stat_of(pid);
    if (before.state && (before.is_kernel_thread || before.start_ticks < search->own_start))
        return true;
    /* An exec hides both the environment and the mapping for a moment, and may fall between the reads, so the
     * process is examined twice. */
    for (int tries = 0; tries < 2; tries++) {
        enum presence presence = presence_in(search->live, pid);
        if (presence != PRESENCE_NONE) {
            search->presence = presence;
            return true;
        }
        struct proc_stat after = proc_stat_of(pid);
        if (after.has_ended)
            return false;
        if (!after.has_environment) {
            /* One that may not even be signalled belongs to another user, and cannot join the trail. */
            if (kill(pid, 0) == 0 || errno != EPERM)
                search->presence = PRESENCE_POSSIBLE;
            break;
        }
    }
    return true;
}

/* Returns whether the pass was conclusive. */
static bool examine_new_processes(struct descendant_search *search)
{
    AUTO_PROC_CLOSE struct proc_file processes = PROC_OPEN(".");
    if (processes.fd < 0)
        return false;
    bool is_conclusive = true;
    for (pid_t pid; search->presence != PRESENCE_CERTAIN && proc_next_id(&processes, &pid);) {
        if (id_map_find(&search->examined, (uint32_t)pid))
            continue;
        id_map_add(&search->examined, (uint32_t)pid, 0);
        is_conclusive &= examine(search, pid);
    }
    return is_conclusive || search->presence != PRESENCE_NONE;
}

enum presence descendants_find(const struct live_trail *live)
{
    struct descendant_search search = {.live = live, .own_start = proc_stat_of(0).start_ticks};
    int passes = 0;
    while (passes < MOST_PASSES && !examine_new_processes(&search))
        passes++;
    id_map_deinit(&search.examined);
    return passes == MOST_PASSES ? PRESENCE_POSSIBLE : search.presence;
}
