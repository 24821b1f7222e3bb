/*
 * A writer holds flock() on its file. Whoever renames or removes a file takes that lock first, and then
 * checks that the name still leads to it. A new file is empty until its writer has the lock, so an empty file
 * never replaces FILE.old.
 */
#include "record/output_file.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/parse.h"
#include "clock/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define OWNER_ONLY (S_IRUSR | S_IWUSR)
#define MOST_RACES 100

static uint64_t command_start_ns = UINT64_MAX;

void output_file_note_start(void)
{
    command_start_ns = clock_ns(CLOCK_REALTIME);
}

/* Whether the file was written after this command started, even if its writer has finished by now. */
static bool is_concurrent(const struct stat *status)
{
    uint64_t modified = timespec_ns(status->st_mtim);
    return modified > command_start_ns && modified <= clock_ns(CLOCK_REALTIME);
}

/* Fails with -EBUSY if another process has the lock, and with -EAGAIN if `path` now names another file. It
 * succeeds on a file system that has no locks. */
static int lock(int fd, const char *path)
{
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return -EBUSY;
    struct stat opened;
    struct stat named;
    return fstat(fd, &opened) == 0 && lstat(path, &named) == 0 && opened.st_dev == named.st_dev &&
                   opened.st_ino == named.st_ino
               ? 0
               : -EAGAIN;
}

/* NFS gives an exclusive lock only to a writer. */
static int open_to_lock(const char *path)
{
    int fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 ? fd : open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

/* Frees the name. Returns 1 if the file is now `old_path`, and 0 if it was empty. */
static int vacate(const char *path, const char *old_path)
{
    AUTO_CLOSE int fd = open_to_lock(path);
    /* A file that may not be opened can still be renamed. */
    if (fd < 0 && errno != EACCES)
        return -errno;
    int result = fd < 0 ? 0 : lock(fd, path);
    if (result < 0)
        return result;
    struct stat status;
    if (lstat(path, &status) < 0)
        return -errno;
    if (!status.st_size)
        return unlink(path) < 0 ? -errno : 0;
    if (is_concurrent(&status))
        return -EBUSY;
    AUTO_CLOSE int old = open_to_lock(old_path);
    if (old >= 0 && lock(old, old_path) == -EBUSY)
        return -EBUSY;
    return rename(path, old_path) < 0 ? -errno : 1;
}

int output_file_set_aside(const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return -ENOENT;
    AUTO_FREE char *old_path = string_format("%s.old", path);
    int result = vacate(path, old_path);
    return result < 0 ? result : 0;
}

/* Fails with -EEXIST if the name is taken, or if another process locks the new file first. */
static int create(struct output_file *file, const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_ONLY);
    if (fd < 0)
        return -errno;
    if (lock(fd, path) < 0) {
        close(fd);
        return -EEXIST;
    }
    file->fd = fd;
    file->path = string_copy(path);
    return 0;
}

static int cannot_write(const char *path, int failure, struct error *error)
{
    return FAIL(error, -failure, "cannot write %s: %s; choose another file with -o", path,
                strerror(-failure));
}

int output_file_open_new(struct output_file *file, const char *path, struct error *error)
{
    *file = (struct output_file){.fd = -1};
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *extension =
        strrchr(base, '.') && strrchr(base, '.') != base ? strrchr(base, '.') : strchr(base, '\0');
    snprintf(file->name, sizeof file->name, "%s", path);
    int result;
    for (unsigned number = 2; (result = create(file, file->name)) == -EEXIST; number++) {
        snprintf(file->name, sizeof file->name, "%.*s.%u%s", (int)(extension - path), path, number,
                 extension);
        file->is_numbered = true;
    }
    return result < 0 ? cannot_write(file->name, result, error) : 0;
}

/* The path of the file to replace, so that a symbolic link stays a link. A missing target is created. NULL if
 * the link cannot be followed. The caller frees it. */
static char *follow_links(const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISLNK(status.st_mode))
        return string_copy(path);
    if (stat(path, &status) < 0)
        close_pointed_to(&(int){open(path, O_WRONLY | O_CREAT | O_CLOEXEC, OWNER_ONLY)});
    return realpath(path, NULL);
}

/* Fails with -EBUSY if another process is writing the file. */
static int replace(struct output_file *file, const char *path, struct error *error)
{
    AUTO_FREE char *old_path = string_format("%s.old", path);
    int vacated = -ENOENT;
    for (int races = 0; races < MOST_RACES; races++) {
        int result = create(file, path);
        if (result == 0) {
            file->old_path = vacated == 1 ? string_copy(old_path) : NULL;
            file->was_empty = vacated == 0;
        }
        if (result != -EEXIST)
            return result < 0 ? cannot_write(file->name, result, error) : 0;
        /* What is there now was written since the name was freed, and must not push out what was just kept.
         */
        if (vacated == 1)
            break;
        vacated = vacate(path, old_path);
        if (vacated == -EBUSY)
            break;
        if (vacated < 0 && vacated != -ENOENT && vacated != -EAGAIN)
            return FAIL(error, EIO, "cannot keep %s as %s: %s; choose another file with -o", path, old_path,
                        strerror(-vacated));
    }
    return -EBUSY;
}

/* The descriptor for which a path such as /dev/stdout stands, or -ENOENT. */
static int descriptor_named_by(const char *path)
{
    static const char *const directories[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        uint64_t fd;
        size_t length = strlen(directories[i]);
        if (strncmp(path, directories[i], length) == 0 && parse_u64(path + length, &fd) && fd <= INT_MAX)
            return (int)fd;
    }
    if (strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    return strcmp(path, "/dev/stderr") == 0 ? STDERR_FILENO : -ENOENT;
}

/* Other processes write through the descriptor too, so its file must stay where it is, and its offset must be
 * shared. */
static int share_descriptor(struct output_file *file, int fd, struct error *error)
{
    /* One that is close-on-exec was not inherited: this command has opened it for something else. */
    if (fcntl(fd, F_GETFD) != 0)
        return cannot_write(file->name, -EBADF, error);
    file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return file->fd < 0 ? cannot_write(file->name, -errno, error) : 0;
}

int output_file_open(struct output_file *file, const char *path, struct error *error)
{
    *file = (struct output_file){.fd = -1};
    snprintf(file->name, sizeof file->name, "%s", path);
    struct stat status;
    bool is_special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    int fd = descriptor_named_by(path);
    if (fd >= 0 && !is_special)
        return share_descriptor(file, fd, error);
    AUTO_FREE char *target = is_special ? NULL : follow_links(path);
    if (!target) {
        file->fd = open(path, O_WRONLY | O_CLOEXEC);
        return file->fd < 0 ? cannot_write(path, -errno, error) : 0;
    }
    int result = replace(file, target, error);
    return result == -EBUSY ? output_file_open_new(file, path, error) : result;
}

int output_file_close(struct output_file *file)
{
    int result = file->fd >= 0 && close(file->fd) < 0 ? -errno : 0;
    free(file->path);
    free(file->old_path);
    file->fd = -1;
    file->path = file->old_path = NULL;
    return result;
}

void output_file_withdraw(const struct output_file *file)
{
    if (file->old_path)
        rename(file->old_path, file->path);
    else if (file->path && (!file->was_empty || ftruncate(file->fd, 0) < 0))
        unlink(file->path);
}

void output_file_discard(struct output_file *file)
{
    output_file_withdraw(file);
    output_file_close(file);
}
