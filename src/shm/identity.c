#include "shm/identity.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/system_call.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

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

bool process_signal(int pidfd, int number)
{
    return SYSTEM_CALL(SYS_pidfd_send_signal, pidfd, number) == 0;
}

/* A line is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". */
static const char *device_in(const char *line)
{
    for (int field = 0; field < 3; field++)
        line += strcspn(line, " ") + (line[strcspn(line, " ")] != '\0');
    return line;
}

struct mapping_search {
    uintptr_t address; /* if not 0, `file` is set to that of the mapping which starts here */
    char file[64];     /* "DEVICE INODE " */
};

/* Returns 1 or 0, or -errno; -ENODATA for a thread that has ended, which has no mappings. */
static int search_mappings(const char *path, struct mapping_search *search)
{
    FILE *maps = fopen(path, "re");
    if (!maps)
        return errno == ENOENT || errno == ESRCH ? -ENODATA : -errno;
    int result = -ENODATA;
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; result < 1 && getline(&line, &size, maps) > 0;) {
        const char *file = device_in(line);
        result = search->address ? strtoul(line, NULL, 16) == search->address
                                 : strncmp(file, search->file, strlen(search->file)) == 0;
        size_t length = strcspn(file, " ") + 1;
        if (result && search->address)
            snprintf(search->file, sizeof search->file, "%.*s ", (int)(length + strcspn(file + length, " ")),
                     file);
    }
    fclose(maps);
    return result;
}

int process_maps_trail(uint32_t pid, const struct live_trail *live)
{
    /* On some file systems, fstat() gives another device than the list of mappings does. */
    struct mapping_search search = {.address = (uintptr_t)live->trail.header};
    if (!proc_is_ours() || search_mappings("/proc/thread-self/maps", &search) < 1)
        return -EXDEV;
    search.address = 0;
    AUTO_FREE char *path = string_format("/proc/%u/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return -errno;
    int result = -ENODATA;
    for (const struct dirent *entry; result == -ENODATA && (entry = readdir(threads));) {
        AUTO_FREE char *maps = string_format("%s/%s/maps", path, entry->d_name);
        result = *entry->d_name == '.' ? result : search_mappings(maps, &search);
    }
    closedir(threads);
    return result == -ENODATA ? 0 : result;
}

char thread_state(uint32_t pid, uint32_t tid)
{
    char text[128];
    AUTO_FREE char *path = string_format("/proc/%u/task/%u/stat", pid, tid);
    const char *name_end = read_short_file(path, sizeof text, text) == 0 ? strrchr(text, ')') : NULL;
    return name_end && strlen(name_end) > 2 ? name_end[2] : '?';
}
