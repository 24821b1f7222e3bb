/* What the processes of a trail know of each other's waits. runtime/waits/waiting.c explains its use. */
#pragma once

#include "base/base.h"

#define WAITER_SLOT_BITS 12
#define SOCKET_PEER_BITS 10

/* It is changed as a whole, by compare-exchange, and publishes no other data. */
union waiter_slot {
    uint64_t word;
    struct {
        uint16_t tag; /* more of the hash of the object; 0 while threads wait for different ones */
        uint8_t arrivals;
        uint8_t takers; /* those of the waiters that are not just polling */
        uint16_t waiters;
        uint16_t wakes;
    };
};

struct waiters {
    union waiter_slot slots[1 << WAITER_SLOT_BITS];
    /* The inode of one end of a socket pair, and below it that of the other. A new pair may replace an old.
     */
    uint64_t socket_peers[1 << SOCKET_PEER_BITS];
    uint32_t eventfds_named;
};
