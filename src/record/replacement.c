#include "record/replacement.h"

#include "base/io.h"
#include "base/memory.h"
#include "clock/clock.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>

#define ACCESS_LIST "system.posix_acl_access"
#define CURE "; name another file with -o"

static int cannot_replace(const struct replacement *replacement, int failure, struct error *error)
{
    return FAIL(error, failure, "cannot change %.800s: %s" CURE, replacement->name, strerror(failure));
}

static char *in_same_folder(const struct replacement *replacement, const char *name)
{
    const char *path = replacement->path;
    return string_format("%.*s%s", (int)(basename(path) - path), path, name);
}

static bool is_unchanged(const struct replacement *replacement)
{
    const struct stat *old = &replacement->old_status;
    struct stat now;
    return lstat(replacement->path, &now) == 0 && now.st_dev == old->st_dev && now.st_ino == old->st_ino &&
           now.st_size == old->st_size && timespec_ns(now.st_mtim) == timespec_ns(old->st_mtim);
}

/* The file is opened for writing, though it is only read, so that one that is protected stays as it is. */
static int open_old(struct replacement *replacement, struct error *error)
{
    replacement->old_fd = open(replacement->path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (replacement->old_fd < 0)
        return cannot_replace(replacement, errno, error);
    if (flock(replacement->old_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return FAIL(error, EBUSY,
                    "another command is still writing %.800s; wait for it to end, or name another "
                    "file with -o",
                    replacement->name);
    return fstat(replacement->old_fd, &replacement->old_status) < 0
               ? cannot_replace(replacement, errno, error)
               : 0;
}

/* An access list must be kept exactly, since the mode means something else without it. */
static int copy_attributes(int from, int to)
{
    AUTO_FREE char *names = allocate_zeroed(XATTR_LIST_MAX, 1);
    AUTO_FREE char *value = allocate_zeroed(XATTR_SIZE_MAX, 1);
    fremovexattr(to, ACCESS_LIST);
    ssize_t bytes = flistxattr(from, names, XATTR_LIST_MAX);
    for (const char *name = names; name - names < bytes; name += strlen(name) + 1) {
        ssize_t size = fgetxattr(from, name, value, XATTR_SIZE_MAX);
        if ((size < 0 || fsetxattr(to, name, value, (size_t)size, 0) < 0) && strcmp(name, ACCESS_LIST) == 0)
            return -errno;
    }
    return 0;
}

static int open_new(struct replacement *replacement, struct error *error)
{
    AUTO_FREE char *folder = in_same_folder(replacement, "");
    int fd = access("/proc/self/fd", F_OK) == 0
                 ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR)
                 : -1;
    if (fd < 0) {
        char *name = in_same_folder(replacement, ".ftrail-XXXXXX");
        if ((fd = mkostemp(name, O_CLOEXEC)) < 0) {
            int result =
                FAIL(error, errno, "cannot change %.400s, because no file can be made in %.400s: %s" CURE,
                     replacement->name, folder, strerror(errno));
            free(name);
            return result;
        }
        replacement->temporary = name;
    }
    replacement->new_fd = fd;
    const struct stat *old = &replacement->old_status;
    struct stat new;
    if (fstat(fd, &new) < 0 ||
        ((new.st_uid != old->st_uid || new.st_gid != old->st_gid) &&
         fchown(fd, old->st_uid, old->st_gid) < 0) ||
        copy_attributes(replacement->old_fd, fd) < 0 ||
        (new.st_mode != old->st_mode &&fchmod(fd, old->st_mode & ALLPERMS) < 0))
        return FAIL(error, errno, "cannot change %.800s and keep its owner and permissions: %s" CURE,
                    replacement->name, strerror(errno));
    return 0;
}

int replacement_begin(struct replacement *replacement, const char *path, struct error *error)
{
    *replacement =
        (struct replacement){.name = path, .path = realpath(path, NULL), .old_fd = -1, .new_fd = -1};
    if (!replacement->path)
        return cannot_replace(replacement, errno, error);
    int result = open_old(replacement, error);
    if (result == 0)
        result = open_new(replacement, error);
    if (result < 0)
        replacement_end(replacement);
    return result;
}

/* A link cannot replace a file, so the unnamed one first gets a name of its own. */
static int give_name(struct replacement *replacement)
{
    AUTO_FREE char *unnamed = string_format("/proc/self/fd/%d", replacement->new_fd);
    for (unsigned number = 0; !replacement->temporary; number++) {
        AUTO_FREE char *name = string_format(".ftrail-%d-%u", getpid(), number);
        AUTO_FREE char *path = in_same_folder(replacement, name);
        if (linkat(AT_FDCWD, unnamed, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
            replacement->temporary = string_copy(path);
        else if (errno != EEXIST)
            return -errno;
    }
    return 0;
}

int replacement_commit(struct replacement *replacement, struct error *error)
{
    int result = fsync(replacement->new_fd) < 0 ? -errno : give_name(replacement);
    if (result < 0)
        return cannot_replace(replacement, -result, error);
    if (!is_unchanged(replacement))
        return FAIL(error, EBUSY, "%.800s has changed meanwhile, and is left as it is; try again",
                    replacement->name);
    if (rename(replacement->temporary, replacement->path) < 0)
        return cannot_replace(replacement, errno, error);
    free(replacement->temporary);
    replacement->temporary = NULL;
    return 0;
}

void replacement_end(struct replacement *replacement)
{
    if (replacement->temporary)
        unlink(replacement->temporary);
    close_pointed_to(&replacement->new_fd);
    close_pointed_to(&replacement->old_fd);
    free(replacement->temporary);
    free(replacement->path);
}
