#include "runtime/waits/descriptors.h"

#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/core/runtime.h"

#include <fcntl.h>

static union known_descriptor *entry_of(int fd)
{
    union known_descriptor *descriptors = LOAD_ACQUIRE(waits_state.descriptors);
    return descriptors && (unsigned)fd < DESCRIPTOR_LIMIT ? &descriptors[fd] : NULL;
}

static void raise_to(uint32_t *count, uint32_t least)
{
    for (uint32_t old; (old = LOAD(*count)) < least && !COMPARE_EXCHANGE(*count, old, least);)
        continue;
}

static uint32_t channel_numbered(uint64_t number)
{
    uint32_t channel = number & ((1U << CHANNEL_BITS) - 1);
    return channel ? channel : 1;
}

/* `owner` tells the file systems of inodes apart, and those from the two series of eventfds. */
static uint32_t channel_of(uint64_t owner, uint64_t number)
{
    return channel_numbered(hash_mix(owner) + number);
}

static uint64_t *peer_entry(uint32_t inode)
{
    return &runtime.trail.header->waiters.socket_peers[inode % (1 << SOCKET_PEER_BITS)];
}

int descriptor_read_status(int fd, const char *path, struct statx *status)
{
    if (!confinement_surely_allows(SYS_statx))
        return -EPERM;
    return (int)SYSTEM_CALL(SYS_statx, fd, (long)path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                            STATX_TYPE | STATX_INO, (long)status);
}

union known_descriptor descriptor_from_status(const struct statx *status, long flags)
{
    uint64_t device = (uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor;
    uint32_t channel = channel_of(device, status->stx_ino);
    if (S_ISFIFO(status->stx_mode))
        return (union known_descriptor){.kind = DESCRIPTOR_PIPE,
                                        .input = (flags & O_ACCMODE) != O_WRONLY ? channel : 0,
                                        .output = (flags & O_ACCMODE) != O_RDONLY ? channel : 0};
    if (!S_ISSOCK(status->stx_mode))
        return (union known_descriptor){.kind = S_ISREG(status->stx_mode) || S_ISBLK(status->stx_mode)
                                                    ? DESCRIPTOR_FILE
                                                    : DESCRIPTOR_OTHER};
    uint64_t pair = LOAD(*peer_entry((uint32_t)status->stx_ino));
    if (pair >> 32 != status->stx_ino)
        return (union known_descriptor){.kind = DESCRIPTOR_SOCKET};
    return (union known_descriptor){
        .kind = DESCRIPTOR_SOCKET, .input = channel, .output = channel_of(device, (uint32_t)pair)};
}

union known_descriptor descriptor_of_eventfd(uint32_t id, bool is_kernels)
{
    uint32_t channel = channel_of(UINT64_MAX - is_kernels, id);
    return (union known_descriptor){.kind = DESCRIPTOR_EVENTFD, .input = channel, .output = channel};
}

union known_descriptor descriptor_of_signalfd(uint64_t signals)
{
    return (union known_descriptor){.kind = DESCRIPTOR_SIGNALFD,
                                    .input = (uint32_t)signal_object(0, signals)};
}

struct wait_object descriptor_input(union known_descriptor descriptor)
{
    return descriptor.kind == DESCRIPTOR_SIGNALFD ? wait_object_of_signals(descriptor.input)
                                                  : channel_object(descriptor.input, WAKE_WRITE);
}

union known_descriptor descriptor_if_known(int fd)
{
    const union known_descriptor *entry = entry_of(fd);
    return (union known_descriptor){entry ? LOAD(entry->word) : 0};
}

void descriptor_offer(int fd, union known_descriptor descriptor)
{
    union known_descriptor *entry = entry_of(fd);
    if (entry && COMPARE_EXCHANGE(entry->word, 0, descriptor.word))
        raise_to(&waits_state.descriptors_used, (uint32_t)fd + 1);
}

static __attribute__((noinline)) union known_descriptor examine(int fd)
{
    struct statx status = {0};
    int failure = descriptor_read_status(fd, "", &status);
    if (failure) {
        /* A descriptor that is not open may be opened unseen, so only a refusal is remembered. */
        if (failure != -EBADF)
            descriptor_offer(fd, (union known_descriptor){.kind = DESCRIPTOR_OTHER});
        return (union known_descriptor){.kind = DESCRIPTOR_OTHER};
    }
    long flags = S_ISFIFO(status.stx_mode) && confinement_surely_allows(SYS_fcntl)
                     ? SYSTEM_CALL(SYS_fcntl, fd, F_GETFL)
                     : O_RDONLY;
    union known_descriptor descriptor = descriptor_from_status(&status, flags < 0 ? O_RDONLY : flags);
    descriptor_offer(fd, descriptor);
    return descriptor;
}

union known_descriptor descriptor_of(int fd)
{
    union known_descriptor descriptor = descriptor_if_known(fd);
    return LIKELY(descriptor.word) || !entry_of(fd) ? descriptor : examine(fd);
}

/* Frees the epoll entries whose pair has `wanted` in the bits of `mask`. */
static void remove_epoll_entries(uint64_t wanted, uint64_t mask)
{
    for (uint32_t i = 0; i < LOAD(waits_state.epoll_entries_used); i++) {
        uint64_t pair = LOAD(waits_state.epoll_entries[i].pair);
        if (pair && (pair & mask) == (wanted & mask))
            COMPARE_EXCHANGE(waits_state.epoll_entries[i].pair, pair, 0);
    }
}

void epoll_entries_remove(int set, int member)
{
    if (descriptor_if_known(member).input)
        remove_epoll_entries(epoll_pair(set, member), UINT64_MAX);
}

void epoll_entries_add(int set, int member, uint64_t data)
{
    if (!descriptor_if_known(member).input)
        return;
    epoll_entries_remove(set, member);
    /* Only a known descriptor has its entries removed when it is closed. */
    descriptor_offer(set, (union known_descriptor){.kind = DESCRIPTOR_OTHER});
    for (uint32_t i = 0; i < EPOLL_ENTRY_LIMIT; i++) {
        struct epoll_entry *entry = &waits_state.epoll_entries[i];
        if (!LOAD(entry->pair) && COMPARE_EXCHANGE(entry->pair, 0, epoll_pair(set, member))) {
            STORE(entry->data, data);
            raise_to(&waits_state.epoll_entries_used, i + 1);
            return;
        }
    }
}

void descriptor_set(int fd, union known_descriptor descriptor)
{
    union known_descriptor *entry = entry_of(fd);
    union known_descriptor old = descriptor_if_known(fd);
    if (!entry || old.word == descriptor.word)
        return;
    STORE(entry->word, descriptor.word);
    raise_to(&waits_state.descriptors_used, (uint32_t)fd + 1);
    if (old.input)
        remove_epoll_entries(epoll_pair(0, fd), UINT32_MAX);
    else if (old.kind == DESCRIPTOR_OTHER)
        remove_epoll_entries(epoll_pair(fd, 0), ~(uint64_t)UINT32_MAX);
}

void descriptors_close(unsigned first, unsigned last)
{
    for (unsigned fd = first; fd <= last && fd < LOAD(waits_state.descriptors_used); fd++) {
        union known_descriptor old = descriptor_if_known((int)fd);
        if (old.output && old.kind != DESCRIPTOR_EVENTFD)
            wake_if_awaited(channel_object(old.output, WAKE_CLOSE));
        descriptor_set((int)fd, (union known_descriptor){0});
    }
}

void descriptors_forget_all(void)
{
    for (uint32_t fd = 0; fd < LOAD(waits_state.descriptors_used); fd++)
        descriptor_set((int)fd, (union known_descriptor){0});
}

void descriptors_pair_sockets(const int ends[2])
{
    struct statx status[2] = {0};
    bool are_known = descriptor_read_status(ends[0], "", &status[0]) == 0 &&
                     descriptor_read_status(ends[1], "", &status[1]) == 0;
    for (size_t i = 0; i < 2; i++) {
        if (are_known)
            STORE(*peer_entry((uint32_t)status[i].stx_ino),
                  status[i].stx_ino << 32 | (uint32_t)status[!i].stx_ino);
        descriptor_set(ends[i], are_known ? descriptor_from_status(&status[i], O_RDWR)
                                          : (union known_descriptor){.kind = DESCRIPTOR_SOCKET});
    }
}
