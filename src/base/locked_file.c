#include "base/locked_file.h"

#include "base/system_call.h"

#include <fcntl.h>
#include <sys/stat.h>

#define DESCRIPTOR_LIMIT 65536

/* One more than each descriptor that was left open. The program may have closed any of them since. */
static int kept[8];

static bool leads_to(int fd, const struct stat *file)
{
    struct stat status = {0};
    return SYSTEM_CALL(SYS_fstat, fd, (long)&status) == 0 && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

int locked_file_open(int directory, const char *path)
{
    struct stat file = {0};
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        int fd = LOAD(kept[i]) - 1;
        if (fd >= 0 && SYSTEM_CALL(SYS_newfstatat, directory, (long)path, (long)&file, 0) == 0 &&
            leads_to(fd, &file))
            return fd;
    }
    int fd = (int)SYSTEM_CALL(SYS_openat, directory, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    for (size_t i = 0; fd >= 0 && i < COUNT_OF(kept); i++)
        REPLACE_IF(kept[i], fd + 1, 0);
    return fd;
}

/* The descriptor through which the program may have locked this file, or -1. */
static int find_locker(int fd)
{
    struct flock lock = {.l_type = F_WRLCK};
    struct stat file = {0};
    /* Unlike F_GETLK, this sees the caller's own locks. But it tells of one only, which may be another's. */
    if (SYSTEM_CALL(SYS_fcntl, fd, F_OFD_GETLK, (long)&lock) < 0 || lock.l_type == F_UNLCK ||
        SYSTEM_CALL(SYS_fstat, fd, (long)&file) < 0)
        return -1;
    for (int other = 0; other < DESCRIPTOR_LIMIT; other++)
        if (other != fd && leads_to(other, &file))
            return other;
    return -1;
}

void locked_file_close(const int *fd)
{
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (*fd < 0 || LOAD(kept[i]) == *fd + 1)
            return;
    int locker = find_locker(*fd);
    if (locker < 0) {
        SYSTEM_CALL(SYS_close, *fd);
        return;
    }
    /* An exec keeps the locks unless it closes a descriptor of the file. */
    SYSTEM_CALL(SYS_fcntl, *fd, F_SETFD, SYSTEM_CALL(SYS_fcntl, locker, F_GETFD));
    for (size_t i = 0; i < COUNT_OF(kept) && !REPLACE_IF(kept[i], 0, *fd + 1); i++)
        continue;
}
