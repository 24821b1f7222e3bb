#include "elf/cache/folder.h"

#include "base/io.h"
#include "base/pages.h"
#include "base/proc/file.h"
#include "base/span.h"
#include "base/system_call.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* One entry must not push out all the others. */
#define ENTRY_MAX_BYTES (CACHE_MAX_BYTES / 2)

static bool is_absolute(const char *path)
{
    return path && *path == '/';
}

/* secure_getenv() leaves a set-user-ID program without a cache. */
bool cache_folder_path(char path[PATH_MAX])
{
    const char *base = secure_getenv(CACHE_VARIABLE);
    const char *rest = "";
    if (!base) {
        base = secure_getenv("XDG_CACHE_HOME");
        rest = is_absolute(base) ? "/ftrail" : "/.cache/ftrail";
        base = is_absolute(base) ? base : secure_getenv("HOME");
    }
    return is_absolute(base) && snprintf(path, PATH_MAX, "%s%s", base, rest) < PATH_MAX;
}

static bool is_private(int fd, struct stat *status)
{
    return fstat(fd, status) == 0 && status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

int cache_folder_open(const char *path)
{
    int folder =
        (int)SYSTEM_CALL(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || is_private(folder, &(struct stat){0}))
        return folder;
    close(folder);
    return -EPERM;
}

/* `call` is SYS_read or SYS_write. */
static int transfer(long call, int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        long result = SYSTEM_CALL(call, fd, (long)bytes + (long)done, (long)(size - done));
        if (result <= 0 && result != -EINTR)
            return result ? (int)result : -EIO;
        done += result > 0 ? (size_t)result : 0;
    }
    return 0;
}

/* A mapping of the file could change after it has been checked, or raise SIGBUS. */
void *cache_folder_read(int folder, const char *name, size_t *size)
{
    AUTO_CLOSE int fd =
        (int)SYSTEM_CALL(SYS_openat, folder, (long)name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || !is_private(fd, &status) || !S_ISREG(status.st_mode) ||
        (size_t)status.st_size > ENTRY_MAX_BYTES)
        return NULL;
    *size = (size_t)status.st_size;
    void *bytes = pages_create_populated(*size);
    if (bytes && transfer(SYS_read, fd, bytes, *size) == 0)
        return bytes;
    pages_destroy(bytes, *size);
    return NULL;
}

struct folder_usage {
    size_t files;
    size_t bytes;
    time_t oldest_use;
    char oldest[CACHE_NAME_BYTES];
};

/* This includes what a killed writer has left, which therefore goes in its turn. */
static bool is_cache_file(const char *name)
{
    struct span text = span_of(name);
    return text.length < CACHE_NAME_BYTES && digit_value(*name) < 16 &&
           span_starts_with(span_of(name + span_find(text, '.')), CACHE_SUFFIX);
}

static struct folder_usage measure(int folder)
{
    struct folder_usage usage = {0};
    SYSTEM_CALL(SYS_lseek, folder, 0, SEEK_SET);
    struct proc_file entries = PROC_FILE(folder, 2 * KB);
    for (const char *name; (name = proc_next_entry(&entries));) {
        struct stat status = {0};
        if (!is_cache_file(name) ||
            SYSTEM_CALL(SYS_newfstatat, folder, (long)name, (long)&status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        /* The usual mount option, relatime, keeps the time of access right to within a day. */
        time_t use = status.st_atime > status.st_mtime ? status.st_atime : status.st_mtime;
        if (!usage.files++ || use < usage.oldest_use) {
            usage.oldest_use = use;
            memcpy(usage.oldest, name, strlen(name) + 1);
        }
        usage.bytes += (size_t)status.st_size;
    }
    return usage;
}

static int make_room(int folder, size_t size)
{
    for (;;) {
        struct folder_usage usage = measure(folder);
        if (usage.files < CACHE_MAX_FILES && range_fits(usage.bytes, size, CACHE_MAX_BYTES))
            return 0;
        /* Another writer may have removed it first. */
        long result = SYSTEM_CALL(SYS_unlinkat, folder, (long)usage.oldest, 0);
        if (result < 0 && result != -ENOENT)
            return (int)result;
    }
}

/* A write beyond the limit on a file's size would kill the program with SIGXFSZ. */
static bool is_within_limit(size_t size)
{
    struct rlimit limit = {0};
    return SYSTEM_CALL(SYS_prlimit64, 0, RLIMIT_FSIZE, 0, (long)&limit) == 0 && size <= limit.rlim_cur;
}

/* There is no fsync, because the entry's checksum shows if a crash has cut it short. */
int cache_folder_write(int folder, const char *name, const void *bytes, size_t size)
{
    int result = size <= ENTRY_MAX_BYTES && is_within_limit(size) ? make_room(folder, size) : -EFBIG;
    if (result < 0)
        return result;
    char temporary[CACHE_NAME_BYTES];
    snprintf(temporary, sizeof temporary, "%s.%ld", name, SYSTEM_CALL(SYS_gettid));
    /* A killed writer may have had this id. In a container, that is likely. */
    SYSTEM_CALL(SYS_unlinkat, folder, (long)temporary, 0);
    int fd = (int)SYSTEM_CALL(SYS_openat, folder, (long)temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              S_IRUSR | S_IWUSR);
    if (fd < 0)
        return fd;
    result = transfer(SYS_write, fd, bytes, size);
    close(fd);
    if (result == 0)
        result = (int)SYSTEM_CALL(SYS_renameat, folder, (long)temporary, folder, (long)name);
    if (result < 0)
        SYSTEM_CALL(SYS_unlinkat, folder, (long)temporary, 0);
    return result;
}
