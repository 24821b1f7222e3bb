/* What /proc/PID/status says of a process or a thread. A field that this kernel lacks reads as 0. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

struct proc_status {
    char name[33]; /* with a newline or a backslash escaped */
    char state;    /* as ps shows it; 0 if there is no such thread */
    pid_t process; /* to which the thread belongs */
    pid_t tracer;  /* that has it under ptrace, or 0 */
    uid_t real_user;
    uid_t effective_user;
    bool is_kernel_thread;
    bool has_memory;          /* false once it has begun to end */
    uint64_t pending_signals; /* for this thread alone */
    uint64_t blocked_signals;
    uint64_t ignored_signals; /* by SIG_IGN, and not by default */
    uint64_t caught_signals;
    uint64_t capabilities; /* the effective ones */
    uint64_t mapped_kb;
    uint64_t locked_kb;
    unsigned seccomp_mode;
    unsigned seccomp_filters;
};

/* `id` may be any thread's. */
struct proc_status proc_status_of(pid_t id);
