/* One thread under ptrace. */
#pragma once

#include "arch/ptrace.h"
#include "attach/sleepers.h"

#include <sys/types.h>

enum tracee_state {
    TRACEE_RUNNING,
    TRACEE_STOPPED,
    TRACEE_AT_SYSTEM_CALL,
    TRACEE_SIGNALLED, /* stopped, with a signal that it gets when it goes on */
    TRACEE_GONE,
};

struct tracee {
    const struct target *target;
    pid_t tid;
    enum tracee_state state;
    bool is_parked;   /* hold_advance() keeps it out of its call */
    bool has_timeout; /* it is about to enter a continuation with one */
    int signal;
    machine_registers registers; /* at its last stop */
    uint64_t interrupted_ns;     /* 0 unless it has yet to stop for an interrupt */
    uint64_t wait_began_ns;      /* of the timed wait that it was interrupted in; else 0 */
};

/*
 * Runs `work` on a thread of its own. A tracee that never stopped cannot be let go, except by the end of the
 * thread that holds it. SIGCHLD must be blocked. Returns 0, or -errno if there is no thread.
 */
int tracee_session(const struct target *target, void *(*work)(void *), void *context);

/* It goes on running. Returns 0 or -errno. */
int tracee_seize(struct tracee *tracee, const struct target *target, pid_t tid);
/* With `sleepers`, it notes when the thread's wait began. */
void tracee_interrupt(struct tracee *tracee, const struct sleepers *sleepers);
/* False if it has ended, or has not stopped by that time of CLOCK_MONOTONIC. */
bool tracee_await(struct tracee *tracee, uint64_t deadline_ns);
/* For one that was interrupted at that time and has not stopped: not if it is long in a wait that none can
 * end. */
bool tracee_is_worth_waiting_for(const struct tracee *tracee, uint64_t since_ns);
void tracee_resume(struct tracee *tracee, bool stops_at_system_calls);
bool tracee_set_registers(const struct tracee *tracee, const machine_registers *registers);
