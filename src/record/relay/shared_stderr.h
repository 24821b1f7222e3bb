/*
 * The recorder keeps standard error for its messages. After 2>&1 that is the program's output too, and a peer
 * that waits for the program to close it would wait for the recorder instead.
 */
#pragma once

#include "base/base.h"

#include <sys/types.h>

struct shared_stderr {
    bool is_held; /* standard error is a pipe or a socket that is also standard input or output */
    uint64_t next_check_ns;
    unsigned misses; /* checks in a row at which the program did not have it */
    uint64_t cpu_ns; /* the program's, at the last check */
    int path_fd;     /* after the release, an O_PATH descriptor, which does not hold a pipe open; else -1 */
};

/* Call it before standard input and output are closed. */
void shared_stderr_init(struct shared_stderr *shared);
/* Call one of these often. Each is true once `program` has closed its copy of the file and runs on. */
bool shared_stderr_is_unused(struct shared_stderr *shared, pid_t program);
/* For a command whose result goes there: the program must also be idle, as if it waited for its peer. */
bool shared_stderr_is_in_the_way(struct shared_stderr *shared, pid_t program);
/* Replaces standard error with /dev/null. */
void shared_stderr_release(struct shared_stderr *shared);
/* If a pipe was released, opens it again for the last messages, in case its reader is still there. */
void shared_stderr_deinit(struct shared_stderr *shared);
