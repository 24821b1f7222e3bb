/* The wrappers of the functions that read, write, make and close descriptors. */
#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/core/runtime.h"
#include "runtime/waits/descriptors.h"
#include "runtime/waits/wrapping.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* In glibc's FILE. A stream in memory leaves its descriptor's number unset. */
#define STREAM_HAS_DESCRIPTOR 0x2000

static enum wait_kind kind_of(union known_descriptor descriptor)
{
    switch (descriptor.kind) {
    case DESCRIPTOR_FILE:
        return WAIT_FILE;
    case DESCRIPTOR_SOCKET:
        return WAIT_SOCKET;
    case DESCRIPTOR_PIPE:
        return WAIT_PIPE;
    case DESCRIPTOR_EVENTFD:
        return WAIT_EVENTFD;
    case DESCRIPTOR_SIGNALFD:
        return WAIT_POLL;
    default:
        return WAIT_OTHER;
    }
}

/*
 * A writer that is inside write() may just be copying. It can be waiting for room only if the pipe is full,
 * and a full pipe has about half of its pages' bytes at least.
 */
static bool may_be_full(int fd)
{
    int bytes = 0;
    return confinement_surely_allows(SYS_ioctl) && confinement_surely_allows(SYS_fcntl) &&
           SYSTEM_CALL(SYS_ioctl, fd, FIONREAD, (long)&bytes) == 0 && bytes >= (int)SMALLEST_PAGE_BYTES / 2 &&
           bytes >= SYSTEM_CALL(SYS_fcntl, fd, F_GETPIPE_SZ) / 2;
}

static long transfer(const struct blocking_call *call, enum wait_call name)
{
    bool returns_int = name == CALL_eventfd_read || name == CALL_eventfd_write || name == CALL_recvmmsg ||
                       name == CALL_sendmmsg;
    return returns_int ? blocking_call_for_int(call) : blocking_call_on(call);
}

static long take_input(const struct blocking_call *call, enum wait_call name)
{
    int fd = (int)call->words[0];
    union known_descriptor descriptor = descriptor_of(fd);
    struct wait_object room = channel_object(descriptor.input, WAKE_READ);
    if (descriptor.kind == DESCRIPTOR_PIPE && wait_has_waiters(room) && may_be_full(fd))
        wake_if_awaited(room);
    struct timed_wait wait;
    wait_begin(&wait, name, kind_of(descriptor));
    if (descriptor.input)
        wait_watch(&wait, descriptor_input(descriptor));
    long result = transfer(call, name);
    if (!result && descriptor.input && descriptor.kind != DESCRIPTOR_EVENTFD)
        wait.record.action = WAKE_CLOSE;
    wait_end(&wait, wait_outcome_of(result));
    return result;
}

static long give_output(const struct blocking_call *call, enum wait_call name)
{
    union known_descriptor descriptor = descriptor_of((int)call->words[0]);
    bool is_empty = (name == CALL_write || name == CALL_send || name == CALL_sendto) && !call->words[2];
    if (descriptor.output && !is_empty)
        wake_if_awaited(channel_object(descriptor.output, WAKE_WRITE));
    struct timed_wait wait;
    wait_begin(&wait, name, kind_of(descriptor));
    if (descriptor.kind == DESCRIPTOR_PIPE && descriptor.output)
        wait_watch(&wait, channel_object(descriptor.output, WAKE_READ));
    long result = transfer(call, name);
    wait_end(&wait, wait_outcome_of(result));
    return result;
}

static long close_one(const struct blocking_call *call)
{
    int fd = (int)call->words[0];
    enum wait_kind kind = kind_of(descriptor_if_known(fd));
    descriptors_close((unsigned)fd, (unsigned)fd);
    return blocking_call_timed(call, CALL_close, kind);
}

static long close_all(const struct blocking_call *call, unsigned first, unsigned last)
{
    descriptors_close(first, last);
    return blocking_call_on(call);
}

static long close_stream(const struct blocking_call *call, long stream)
{
    const FILE *file = (const FILE *)stream;
    unsigned fd = file && (file->_flags & STREAM_HAS_DESCRIPTOR) ? (unsigned)file->_fileno : UINT_MAX;
    return close_all(call, fd, fd);
}

static long shut_down(const struct blocking_call *call)
{
    union known_descriptor descriptor = descriptor_if_known((int)call->words[0]);
    if (descriptor.kind == DESCRIPTOR_SOCKET && descriptor.output && (int)call->words[1] != SHUT_RD)
        wake_if_awaited(channel_object(descriptor.output, WAKE_CLOSE));
    return blocking_call_on(call);
}

static long make(const struct blocking_call *call, union known_descriptor descriptor)
{
    int fd = blocking_call_for_int(call);
    descriptor_set(fd, descriptor);
    return fd;
}

static long duplicate(const struct blocking_call *call)
{
    return make(call, descriptor_if_known((int)call->words[0]));
}

static long duplicate_onto(const struct blocking_call *call)
{
    unsigned replaced = (unsigned)call->words[1];
    if (replaced != (unsigned)call->words[0])
        descriptors_close(replaced, replaced);
    return duplicate(call);
}

static long control(const struct blocking_call *call)
{
    int command = (int)call->words[1];
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        return duplicate(call);
    return command == F_SETLKW || command == F_OFD_SETLKW ? blocking_call_timed(call, CALL_fcntl, WAIT_FILE)
                                                          : blocking_call_on(call);
}

/* An end that is only ever closed must be known too, so both are examined now. */
static long make_pipe(const struct blocking_call *call)
{
    int result = blocking_call_for_int(call);
    for (size_t i = 0; i < 2 && result == 0; i++) {
        int fd = ((const int *)call->words[0])[i];
        descriptor_set(fd, (union known_descriptor){0});
        descriptor_of(fd);
    }
    return result;
}

static long make_socket_pair(const struct blocking_call *call)
{
    int result = blocking_call_for_int(call);
    if (result == 0)
        descriptors_pair_sockets((const int *)call->words[3]);
    return result;
}

static long make_eventfd(const struct blocking_call *call)
{
    return make(call,
                descriptor_of_eventfd(FETCH_ADD(runtime.trail.header->waiters.eventfds_named, 1), false));
}

static long make_signalfd(const struct blocking_call *call)
{
    int fd = blocking_call_for_int(call);
    if (fd >= 0)
        descriptor_set(fd, descriptor_of_signalfd(*(const uint64_t *)call->words[1]));
    return fd;
}

static long accept_connection(const struct blocking_call *call)
{
    struct timed_wait wait;
    wait_begin(&wait, CALL_accept, WAIT_SOCKET);
    long fd = make(call, (union known_descriptor){.kind = DESCRIPTOR_SOCKET});
    wait_end(&wait, wait_outcome_of(fd));
    return fd;
}

// clang-format off
#define READS(X, name, as) X(name, take_input(call, CALL_##as))
#define WRITES(X, name) X(name, give_output(call, CALL_##name))
#define ON_FILE(X, name, as) X(name, blocking_call_timed(call, CALL_##as, WAIT_FILE))
#define ON_LARGE_FILE(X, name) ON_FILE(X, name, name) ON_FILE(X, name##64, name)

#define DESCRIPTOR_CALLS(X) \
    READS(X, read, read) READS(X, __read_chk, read) READS(X, readv, readv) READS(X, recv, recv) \
    READS(X, __recv_chk, recv) READS(X, recvfrom, recvfrom) READS(X, __recvfrom_chk, recvfrom) \
    READS(X, recvmsg, recvmsg) READS(X, recvmmsg, recvmmsg) READS(X, eventfd_read, eventfd_read) \
    WRITES(X, write) WRITES(X, writev) WRITES(X, send) WRITES(X, sendto) WRITES(X, sendmsg) WRITES(X, sendmmsg) \
    WRITES(X, eventfd_write) WRITES(X, sendfile) X(sendfile64, give_output(call, CALL_sendfile)) \
    ON_LARGE_FILE(X, pread) ON_FILE(X, __pread_chk, pread) ON_FILE(X, __pread64_chk, pread) \
    ON_LARGE_FILE(X, preadv) ON_FILE(X, preadv2, preadv) ON_FILE(X, preadv64v2, preadv) ON_LARGE_FILE(X, pwrite) \
    ON_LARGE_FILE(X, pwritev) ON_FILE(X, pwritev2, pwritev) ON_FILE(X, pwritev64v2, pwritev) \
    ON_LARGE_FILE(X, ftruncate) ON_LARGE_FILE(X, fallocate) ON_LARGE_FILE(X, posix_fallocate) ON_LARGE_FILE(X, lockf) \
    ON_FILE(X, fsync, fsync) ON_FILE(X, fdatasync, fdatasync) ON_FILE(X, msync, msync) ON_FILE(X, sync, sync) \
    ON_FILE(X, syncfs, syncfs) ON_FILE(X, sync_file_range, sync_file_range) ON_FILE(X, flock, flock) \
    X(fcntl, control(call)) X(fcntl64, control(call)) \
    X(connect, blocking_call_timed(call, CALL_connect, WAIT_SOCKET)) \
    X(accept, accept_connection(call)) X(accept4, accept_connection(call)) \
    X(socket, make(call, (union known_descriptor){.kind = DESCRIPTOR_SOCKET})) X(socketpair, make_socket_pair(call)) \
    X(pipe, make_pipe(call)) X(pipe2, make_pipe(call)) X(eventfd, make_eventfd(call)) X(signalfd, make_signalfd(call)) \
    X(dup, duplicate(call)) X(dup2, duplicate_onto(call)) X(dup3, duplicate_onto(call)) \
    X(close, close_one(call)) X(shutdown, shut_down(call)) X(closefrom, close_all(call, (unsigned)first, UINT_MAX)) \
    X(close_range, (int)third ? blocking_call_on(call) : close_all(call, (unsigned)first, (unsigned)second)) \
    X(fclose, close_stream(call, first)) X(pclose, close_stream(call, first)) \
    X(freopen, close_stream(call, third)) X(freopen64, close_stream(call, third))
// clang-format on

#define INTERPOSED_TABLE interposed_descriptor_calls
#define INTERPOSED_TARGETS interpose_state.descriptor_calls
DEFINE_BLOCKING(DESCRIPTOR_CALLS);
