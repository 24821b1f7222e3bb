#include "attach/descriptor.h"

#include "base/io.h"
#include "base/system_call.h"

#include <fcntl.h>
#include <linux/major.h>
#include <netinet/in.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <termios.h>

/* PIDFD_THREAD, of Linux 6.9. */
#define PIDFD_OF_THREAD O_EXCL
#define PTY_MASTER makedev(TTYAUX_MAJOR, 2)
#define VTIME_UNIT_NS (100 * NS_PER_MS)
/* The kernel reads a terminal in pieces of this size, and waits for the first only. */
#define VMIN_LIMIT 64

/*
 * This avoids asking a file server for fresh data. The server may be slow, or may be the stopped process
 * itself.
 */
static bool stat_descriptor(const struct target *target, pid_t tid, int fd, struct stat *status)
{
    AUTO_FREE char *path = string_format("/proc/%d/task/%d/fd/%d", target->pid, tid, fd);
    struct statx found;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO | STATX_SIZE, &found) < 0)
        return false;
    *status = (struct stat){.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
                            .st_ino = found.stx_ino,
                            .st_mode = found.stx_mode,
                            .st_rdev = makedev(found.stx_rdev_major, found.stx_rdev_minor),
                            .st_size = (off_t)found.stx_size};
    return true;
}

/*
 * Returns our own duplicate of the thread's descriptor, or a negative errno. Older kernels have pidfds only
 * for whole processes. Those lead to the leader's table of descriptors, which may be gone or may differ from
 * the thread's, so the duplicate is checked against `wanted`.
 */
static int duplicate(const struct target *target, pid_t tid, int fd, const struct stat *wanted)
{
    AUTO_CLOSE int thread = (int)SYSTEM_CALL(SYS_pidfd_open, tid, PIDFD_OF_THREAD);
    int copy = (int)SYSTEM_CALL(SYS_pidfd_getfd, thread >= 0 ? thread : target->pidfd, fd);
    struct stat status;
    if (copy < 0 ||
        (fstat(copy, &status) == 0 && status.st_dev == wanted->st_dev && status.st_ino == wanted->st_ino))
        return copy;
    close(copy);
    return -ESTALE;
}

static int socket_number(int fd, int option)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

static uint64_t socket_timeout(int fd, int option)
{
    struct timeval value = {0};
    getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return min_u64((uint64_t)value.tv_sec, UINT32_MAX) * NS_PER_S + (uint64_t)value.tv_usec * NS_PER_US;
}

static void read_socket(struct descriptor *descriptor, int fd)
{
    descriptor->kind = DESCRIPTOR_SOCKET;
    descriptor->is_unknown = fd < 0;
    /* SCTP keeps message boundaries even on a SOCK_STREAM socket. */
    descriptor->is_stream =
        socket_number(fd, SO_TYPE) == SOCK_STREAM && socket_number(fd, SO_PROTOCOL) != IPPROTO_SCTP;
    descriptor->is_unix = socket_number(fd, SO_DOMAIN) == AF_UNIX;
    descriptor->send_timeout_ns = socket_timeout(fd, SO_SNDTIMEO);
    descriptor->receive_timeout_ns = socket_timeout(fd, SO_RCVTIMEO);
    descriptor->low_water = descriptor->is_stream ? (uint64_t)socket_number(fd, SO_RCVLOWAT) : 1;
}

static void read_terminal(struct descriptor *descriptor, int fd, dev_t device)
{
    struct termios modes;
    if (tcgetattr(fd, &modes) < 0)
        return;
    descriptor->kind = DESCRIPTOR_TERMINAL;
    /* The master of a pseudo-terminal reports the slave's modes, which do not apply to its own reads. */
    if (device == PTY_MASTER || (modes.c_lflag & ICANON))
        return;
    descriptor->low_water = min_u64(modes.c_cc[VMIN], VMIN_LIMIT);
    descriptor->receive_timeout_ns = modes.c_cc[VTIME] * VTIME_UNIT_NS;
}

/* FIONREAD would wait for the pipe's lock, which a blocked splice() holds. */
static bool has_bytes(int pipe)
{
    struct pollfd input = {.fd = pipe, .events = POLLIN};
    return poll(&input, 1, 0) > 0 && (input.revents & POLLIN);
}

struct descriptor descriptor_read(const struct target *target, pid_t tid, int fd)
{
    struct descriptor descriptor = {.low_water = 1};
    struct stat status;
    char text[128];
    AUTO_FREE char *path = string_format("/proc/%d/task/%d/fdinfo/%d", target->pid, tid, fd);
    const char *flags = read_short_file(path, sizeof text, text) == 0 ? strstr(text, "flags:") : NULL;
    if (!flags || !stat_descriptor(target, tid, fd, &status))
        return descriptor;
    descriptor.position = strtoull(text + strlen("pos:"), NULL, 10);
    descriptor.blocks = !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
    if (S_ISREG(status.st_mode)) {
        descriptor.kind = DESCRIPTOR_FILE;
        descriptor.size = (uint64_t)status.st_size;
    } else if (S_ISCHR(status.st_mode) && major(status.st_rdev) == MEM_MAJOR) {
        /* These minor numbers are /dev/zero, /dev/full, /dev/random and /dev/urandom. */
        unsigned number = minor(status.st_rdev);
        descriptor.kind = number == 5 || (number >= 7 && number <= 9) ? DESCRIPTOR_ENDLESS : DESCRIPTOR_OTHER;
    } else if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || S_ISCHR(status.st_mode)) {
        AUTO_CLOSE int copy = duplicate(target, tid, fd, &status);
        if (S_ISSOCK(status.st_mode)) {
            read_socket(&descriptor, copy);
        } else if (S_ISCHR(status.st_mode)) {
            read_terminal(&descriptor, copy, status.st_rdev);
        } else {
            descriptor.kind = DESCRIPTOR_PIPE;
            descriptor.has_bytes = has_bytes(copy);
        }
    }
    return descriptor;
}

void descriptor_clear_error(const struct target *target, pid_t tid, int fd)
{
    struct stat status;
    AUTO_CLOSE int copy =
        stat_descriptor(target, tid, fd, &status) ? duplicate(target, tid, fd, &status) : -1;
    socket_number(copy, SO_ERROR);
}
