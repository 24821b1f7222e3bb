/*
 * What each of the program's descriptors is, so that a read or a write needs no system call to find its
 * channel. All of this is safe in a signal handler, and keeps errno.
 */
#pragma once

#include "runtime/waits/state.h"
#include "runtime/waits/waiting.h"

#include <sys/stat.h>

/* Asks the kernel the first time. */
union known_descriptor descriptor_of(int fd);
union known_descriptor descriptor_if_known(int fd);
/* The descriptor is new, or has been closed if `descriptor` is all zeros. */
void descriptor_set(int fd, union known_descriptor descriptor);
/* Does so unless a wrapper has been quicker. */
void descriptor_offer(int fd, union known_descriptor descriptor);
/* Call before these descriptors are closed, or replaced. It records the wakes that this may cause. */
void descriptors_close(unsigned first, unsigned last);
void descriptors_forget_all(void);

/* Reads a file's status without asking its file system's server. `path` is as for statx(). Returns 0 or
 * -errno. */
int descriptor_read_status(int fd, const char *path, struct statx *status);
/* `flags` are those of open(), and matter only for a pipe. */
union known_descriptor descriptor_from_status(const struct statx *status, long flags);
/* The kernel's ids and ftrail's own are kept apart. */
union known_descriptor descriptor_of_eventfd(uint32_t id, bool is_kernels);
union known_descriptor descriptor_of_signalfd(uint64_t signals);
void descriptors_pair_sockets(const int ends[2]);

/* What a reader of the descriptor waits for. It must have an input. */
struct wait_object descriptor_input(union known_descriptor descriptor);

static inline struct wait_object channel_object(uint32_t channel, enum wake_action action)
{
    return wait_object_at(channel, action, true);
}

static inline uint64_t epoll_pair(int set, int member)
{
    return ((uint64_t)(uint32_t)set + 1) << 32 | (uint32_t)member;
}

/* These ignore a member that has no input. */
void epoll_entries_add(int set, int member, uint64_t data);
void epoll_entries_remove(int set, int member);

/* Under the runtime's lock, once the imports have been redirected: looks at the descriptors that are open. */
void descriptors_follow_settings(void);
