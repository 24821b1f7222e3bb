#include "base/io.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

int write_all(int fd, const void *data, size_t size)
{
    for (const char *at = data; size;) {
        ssize_t written = write(fd, at, size);
        if (written >= 0) {
            at += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return -errno;
        }
    }
    return 0;
}

int read_all_at(int fd, uint64_t offset, size_t size, void *out)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return -ENODATA;
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

int read_short_file(const char *path, size_t size, char *out)
{
    out[0] = '\0';
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, out, size - 1);
    if (got < 0)
        return -errno;
    if (got > 0 && out[got - 1] == '\n')
        got--;
    out[got] = '\0';
    return 0;
}

int open_scratch_file(void)
{
    const char *directory = getenv("TMPDIR");
    AUTO_FREE char *path = string_format("%s/ftrail-XXXXXX", directory && *directory ? directory : "/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    unlink(path);
    return fd;
}

FILE *open_spool(bool is_large)
{
    int fd = is_large ? open_scratch_file() : memfd_create("ftrail", MFD_CLOEXEC);
    if (is_large && fd < 0)
        errno = -fd;
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w+");
    if (!file)
        close_pointed_to(&fd);
    return file;
}
