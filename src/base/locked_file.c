#include "base/locked_file.h"

#include "base/proc/file.h"
#include "base/system_call.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/*
 * Searching a server's descriptors for a lock takes long. So an open searches only for the first file, which
 * is the program's own, and for every file once any lock has been found. Both flags are only hints, and order
 * no other memory.
 */
static struct {
    /* Any thread sets these without a lock, and nothing clears them. They publish no other data. */
    bool has_looked;
    bool has_found_lock;
} lock_search;

/* The process's descriptors of one file; -1 where there is none. */
struct descriptors {
    int locker;
    int reader;
};

static bool shows_lock(int listing, const char *name)
{
    char text[512] = "";
    long fd = SYSTEM_CALL(SYS_openat, listing, (long)name, O_RDONLY | O_CLOEXEC);
    long size = SYSTEM_CALL(SYS_read, fd, (long)text, sizeof text - 1);
    SYSTEM_CALL(SYS_close, fd);
    for (long at = 0; at < size; at++)
        if (strncmp(text + at, "POSIX", strlen("POSIX")) == 0)
            return true;
    return false;
}

static void consider(struct descriptors *found, int listing, const char *name, const struct stat *file)
{
    int fd = (int)proc_take_number(&(const char *){name}, 10);
    struct stat status = {0};
    if (SYSTEM_CALL(SYS_fstat, fd, (long)&status) < 0 || status.st_dev != file->st_dev ||
        status.st_ino != file->st_ino)
        return;
    if (shows_lock(listing, name))
        found->locker = fd;
    if (!(SYSTEM_CALL(SYS_fcntl, fd, F_GETFL) & (O_WRONLY | O_PATH | O_DIRECT)))
        found->reader = fd;
}

static struct descriptors find_descriptors(int directory, const char *path)
{
    struct descriptors found = {-1, -1};
    struct stat file = {0};
    if (SYSTEM_CALL(SYS_newfstatat, directory, (long)path, (long)&file, AT_EMPTY_PATH) < 0)
        return found;
    int listing =
        (int)SYSTEM_CALL(SYS_openat, AT_FDCWD, (long)"/proc/thread-self/fdinfo", O_RDONLY | O_CLOEXEC);
    struct proc_file entries = PROC_FILE(listing, 512);
    for (const char *name; (name = proc_next_name(&entries));)
        consider(&found, listing, name, &file);
    SYSTEM_CALL(SYS_close, listing);
    if (found.locker >= 0)
        STORE(lock_search.has_found_lock, true);
    return found;
}

struct locked_file locked_file_open(int directory, const char *path)
{
    if (LOAD(lock_search.has_found_lock) || COMPARE_EXCHANGE(lock_search.has_looked, false, true)) {
        struct descriptors found = find_descriptors(directory, path);
        if (found.locker >= 0 && found.reader >= 0)
            return (struct locked_file){found.reader, true};
    }
    return (struct locked_file){
        (int)SYSTEM_CALL(SYS_openat, directory, (long)path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), false};
}

void locked_file_close(const struct locked_file *file)
{
    if (file->fd < 0 || file->is_borrowed)
        return;
    /* Unlike F_GETLK, this sees the caller's own locks. But it reports only one lock, which may be another
     * process's. */
    struct flock lock = {.l_type = F_WRLCK};
    bool is_locked =
        SYSTEM_CALL(SYS_fcntl, file->fd, F_OFD_GETLK, (long)&lock) == 0 && lock.l_type != F_UNLCK;
    int locker = is_locked ? find_descriptors(file->fd, "").locker : -1;
    /* An exec keeps the locks unless it closes a descriptor of the file, so this one gets the close-on-exec
     * flag of the program's. */
    if (locker >= 0)
        SYSTEM_CALL(SYS_fcntl, file->fd, F_SETFD, SYSTEM_CALL(SYS_fcntl, locker, F_GETFD));
    else
        SYSTEM_CALL(SYS_close, file->fd);
}
