/* The process-wide variables of runtime/waits. */
#pragma once

#include "runtime/core/variables.h"

#define DESCRIPTOR_LIMIT 65536
#define EPOLL_ENTRY_LIMIT 64

enum known_descriptor_kind {
    DESCRIPTOR_UNKNOWN, /* nobody has asked the kernel yet */
    DESCRIPTOR_OTHER,
    DESCRIPTOR_FILE,
    DESCRIPTOR_SOCKET,
    DESCRIPTOR_PIPE,
    DESCRIPTOR_EVENTFD,
    DESCRIPTOR_SIGNALFD,
};

#define CHANNEL_BITS 28

/* A *channel* is a pipe, an eventfd, or one direction of a socket pair. Each has a number that is not 0. */
union known_descriptor {
    uint64_t word;
    struct {
        uint64_t kind : 4;
        uint64_t input : 32;            /* the channel that it reads, or the signals of a signalfd */
        uint64_t output : CHANNEL_BITS; /* the channel that it writes */
    };
};

/* A descriptor with an input, in an epoll set. */
struct epoll_entry {
    uint64_t pair; /* the set's descriptor plus 1, and below it the member; 0 if the entry is free */
    uint64_t data;
};

/* Any thread changes these at any time, a word at a time. A race can only leave a wait without its waker. */
struct waits_state {
    /* It is set once, under the runtime's lock, with a release that pairs with the acquire in entry_of(). */
    union known_descriptor *descriptors;
    uint32_t descriptors_used; /* those from this one on are unknown */
    uint32_t epoll_entries_used;
    struct epoll_entry epoll_entries[EPOLL_ENTRY_LIMIT];
    /* Under the runtime's lock: the join for which the descriptors are being followed, or 0. */
    uint32_t followed_join;
};

RUNTIME_VARIABLE struct waits_state waits_state;
