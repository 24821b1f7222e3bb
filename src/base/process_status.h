/* What /proc/PID/stat says of a process. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

struct process_status {
    char state; /* as ps shows it; 0 if there is no such process */
    pid_t parent;
    pid_t group;
    int stop_signal; /* 0 unless it is stopped, and its parent has not waited for that */
    bool is_kernel_thread;
    bool began_core_dump; /* this thread took a signal that dumps core, even if none was written */
    bool has_ended;       /* with all of its threads, though it may not have been reaped */
    uint64_t start_ticks; /* since boot */
    /* False in the middle of an exec, once its main thread has ended, and if its memory may not be read. */
    bool has_environment;
};

/* 0 stands for the caller. */
struct process_status process_status_of(pid_t pid);

/* waitpid() for any change, without blocking. It first looks at the main thread of one that a signal has
 * killed. */
pid_t process_wait(pid_t wanted, int *status, bool *main_thread_took_signal);

/* Whether any of its threads is stopped. The main one may have ended. */
bool process_is_stopped(pid_t pid);
/* Whether it, or a descendant by way of main threads, is in that process group and has stopped for the
 * terminal. */
bool process_waits_for_terminal(pid_t pid, pid_t group);
