/* One thread under ptrace. */
#pragma once

#include "attach/target.h"

#include <sys/types.h>
#include <sys/user.h>

enum tracee_state {
    TRACEE_RUNNING,
    TRACEE_STOPPED,
    TRACEE_AT_SYSTEM_CALL,
    TRACEE_SIGNALLED, /* stopped, with a signal that it gets when it goes on */
    TRACEE_GONE,
};

struct tracee {
    pid_t tid;
    enum tracee_state state;
    int signal;
    struct user_regs_struct registers; /* at its last stop */
};

/*
 * Runs `work` on a thread of its own. A tracee that never stopped cannot be let go, except by the end of the
 * thread that holds it. SIGCHLD must be blocked.
 */
void tracee_session(const struct target *target, void *(*work)(void *), void *context);

/* It goes on running. Returns 0 or -errno. */
int tracee_seize(struct tracee *tracee, pid_t tid);
void tracee_interrupt(const struct tracee *tracee);
/* False if it has ended, or has not stopped by that time of CLOCK_MONOTONIC. */
bool tracee_await(struct tracee *tracee, uint64_t deadline_ns);
void tracee_resume(struct tracee *tracee, bool stops_at_system_calls);
bool tracee_set_registers(const struct tracee *tracee, const struct user_regs_struct *registers);
void tracee_release(struct tracee *tracee);

/* Whether the user has asked the command to end, while such signals are blocked. */
bool interruption_is_pending(void);
