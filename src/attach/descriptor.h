/* What a descriptor of another process leads to, as far as that decides how a blocked call on it behaves. */
#pragma once

#include "attach/target.h"

enum descriptor_kind {
    DESCRIPTOR_OTHER,
    DESCRIPTOR_FILE,
    DESCRIPTOR_PIPE,
    DESCRIPTOR_SOCKET,
    DESCRIPTOR_TERMINAL,
    DESCRIPTOR_ENDLESS, /* /dev/zero, /dev/urandom and their kin */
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
    uint64_t receive_timeout_ns; /* a terminal's VTIME too */
    uint64_t low_water;          /* SO_RCVLOWAT, or VMIN */
};

struct descriptor descriptor_read(const struct target *target, pid_t tid, int fd);
/* A recvmmsg() that is interrupted after a message leaves that as the socket's error, for the next call. */
void descriptor_clear_error(const struct target *target, pid_t tid, int fd);
