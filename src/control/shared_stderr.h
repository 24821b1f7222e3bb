/*
 * The recorder keeps standard error for its messages. After 2>&1 that is the program's output too, and a peer
 * that waits for the program to close it would wait for the recorder instead.
 */
#pragma once

#include "base/base.h"

#include <sys/types.h>

struct shared_stderr {
    bool is_held; /* it is a pipe or a socket that is also standard input or output */
    uint64_t next_check_ns;
    unsigned misses; /* checks in a row at which the program did not have it */
    int path_fd;     /* once it has been let go: names it without holding it open. Else -1 */
};

/* Before standard input and output are closed. */
void shared_stderr_init(struct shared_stderr *shared);
/* Call it often. It lets go once `program` has closed it and runs on. */
void shared_stderr_poll(struct shared_stderr *shared, pid_t program);
/* Opens a pipe again, for the last messages, in case its reader is still there. */
void shared_stderr_deinit(struct shared_stderr *shared);
