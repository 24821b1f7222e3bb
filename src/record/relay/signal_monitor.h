/*
 * A child process that does nothing but report the signals that it gets. Nobody signals it by its pid, so
 * whatever reaches it was sent to its whole process group, or to every process of a service.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct signal_monitor {
    pid_t pid; /* 0 if there is none */
    int socket;
    pid_t program; /* as last given to signal_monitor_follow(), or 0 */
    uint32_t asked;
    uint32_t answered;
};

struct signal_report {
    int number;
    int code;
    pid_t sender;
};

/*
 * The caller has blocked every signal. `command` is that of the program, and shows in the monitor's own
 * arguments. The monitor stays in the caller's process group, unless it is to have its `own_session`.
 */
int signal_monitor_start(struct signal_monitor *monitor, char *const *command, bool own_session,
                         struct error *error);
/* Ends the monitor, and reaps it. */
void signal_monitor_stop(struct signal_monitor *monitor);

/* Continues the monitor, if a SIGSTOP to the group has stopped it. */
void signal_monitor_keep_running(const struct signal_monitor *monitor);

/* Takes the next report, without waiting. A monitor that has died is stopped. */
bool signal_monitor_read(struct signal_monitor *monitor, struct signal_report *report);

/* Once `answered` has caught up with `asked`, every signal that the monitor got before this call has been
 * reported and read. */
void signal_monitor_ask(struct signal_monitor *monitor);

/*
 * While the caller `is_stopping` itself, and after a SIGSTOP to the whole group, the monitor continues the
 * caller whenever `program` is not stopped.
 */
void signal_monitor_follow(struct signal_monitor *monitor, pid_t program, bool is_stopping);

/* What "ftrail SIGNAL_MONITOR_FLAG" does, until its parent is gone. */
#define SIGNAL_MONITOR_FLAG "--signal-monitor"
void signal_monitor_serve(void);
