/* Finds those properties of another process's descriptor that decide how a blocked call on it behaves. */
#pragma once

#include "attach/target.h"

enum descriptor_kind {
    DESCRIPTOR_OTHER,
    DESCRIPTOR_FILE,
    DESCRIPTOR_PIPE,
    DESCRIPTOR_SOCKET,
    DESCRIPTOR_TERMINAL,
    DESCRIPTOR_ENDLESS, /* a device that never runs out, such as /dev/zero or /dev/urandom */
};

struct descriptor {
    enum descriptor_kind kind;
    bool blocks;
    uint64_t position;
    uint64_t size;  /* of a file */
    bool has_bytes; /* for a pipe */

    bool is_stream;
    bool is_unix;
    bool is_unknown; /* the socket's options could not be read */
    uint64_t send_timeout_ns;
    uint64_t receive_timeout_ns; /* SO_RCVTIMEO, or a terminal's VTIME */
    uint64_t low_water;          /* SO_RCVLOWAT, or VMIN */
};

struct descriptor descriptor_read(const struct target *target, pid_t tid, int fd);
/*
 * Clears a socket's pending error. If recvmmsg() is interrupted after it has received a message, it stores
 * the interruption as the socket's error, and the next call would fail with it.
 */
void descriptor_clear_error(const struct target *target, pid_t tid, int fd);
