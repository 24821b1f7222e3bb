#include "elf/cache/folder.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The most that may be missing is .cache/ftrail. A home that does not exist is not made. */
#define MOST_NEW_LEVELS 2

/*
 * Returns whether the directory exists, or has been made. None is made in another user's directory: under
 * `sudo -E`, that would leave the user with a cache that only root can use.
 */
static bool make_directory(char *path, unsigned levels, struct stat *status)
{
    if (stat(*path ? path : "/", status) == 0)
        return true;
    char *slash = strrchr(path, '/');
    if (!levels || !slash)
        return false;
    *slash = '\0';
    bool may_make =
        make_directory(path, levels - 1, status) && (status->st_uid == geteuid() || !status->st_uid);
    *slash = '/';
    if (may_make)
        mkdir(path, S_IRWXU);
    return stat(path, status) == 0;
}

void cache_folder_make(void)
{
    char path[PATH_MAX];
    if (cache_folder_path(path))
        make_directory(path, MOST_NEW_LEVELS, &(struct stat){0});
}
