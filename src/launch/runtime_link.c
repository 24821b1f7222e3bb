/*
 * A daemon keeps its LD_PRELOAD for as long as it runs, and each of its children loads whatever is at that
 * path when it starts. So the link is never removed, and it is put where no other user could recreate it if
 * it were. That rules out /tmp and /dev/shm, even a private directory in them.
 */
#include "launch/runtime_link.h"

#include "base/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRELOAD_SPECIAL_CHARACTERS " :$"

/* Whether only this user and root can change the directory, or any above it. `path` has no links in it. */
static bool is_private(const char *path)
{
    AUTO_FREE char *rest = string_copy(path);
    for (char *slash = rest + strlen(rest); slash; slash = strrchr(rest, '/')) {
        *slash = '\0';
        struct stat status;
        if (lstat(*rest ? rest : "/", &status) < 0 || (status.st_uid && status.st_uid != geteuid()) ||
            (status.st_mode & (S_IWGRP | S_IWOTH)))
            return false;
    }
    return true;
}

/* Makes `name` in `parent`, unless it is there. Returns its real path, or NULL if either is not private. */
static char *enter_private(const char *parent, const char *name)
{
    AUTO_FREE char *real = parent ? realpath(parent, NULL) : NULL;
    if (!real || !is_private(real))
        return NULL;
    AUTO_FREE char *path = string_format("%s/%s", real, name);
    mkdir(path, S_IRWXU);
    AUTO_FREE char *made = realpath(path, NULL);
    return made && is_private(made) ? string_copy(made) : NULL;
}

static bool link_under(const char *parent, char directory[PATH_MAX])
{
    AUTO_FREE char *folder = enter_private(parent, "ftrail");
    if (!folder || strpbrk(folder, PRELOAD_SPECIAL_CHARACTERS))
        return false;
    AUTO_FREE char *link =
        string_format("%s/runtime-%016" PRIx64, folder, hash_bytes(HASH_SEED, directory, strlen(directory)));
    /* The link is replaced atomically, because other programs may be loading the runtime through it. */
    AUTO_FREE char *fresh = string_format("%s.%d", link, getpid());
    unlink(fresh);
    if (symlink(directory, fresh) < 0 || rename(fresh, link) < 0)
        return false;
    snprintf(directory, PATH_MAX, "%s", link);
    return true;
}

int runtime_link_directory(char directory[PATH_MAX], struct error *error)
{
    if (!strpbrk(directory, PRELOAD_SPECIAL_CHARACTERS) || link_under(getenv("XDG_CACHE_HOME"), directory))
        return 0;
    AUTO_FREE char *cache = enter_private(getenv("HOME"), ".cache");
    if (link_under(cache, directory) || link_under(getenv("XDG_RUNTIME_DIR"), directory) ||
        link_under("/run", directory))
        return 0;
    return FAIL(error, EINVAL,
                "LD_PRELOAD cannot hold %s, and there is no place for a link that other users cannot reach; "
                "move ftrail to a path with no space, colon or dollar sign, or set XDG_CACHE_HOME",
                directory);
}
