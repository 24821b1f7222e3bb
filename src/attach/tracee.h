/* One thread under ptrace. */
#pragma once

#include "arch/ptrace.h"
#include "attach/blocked_threads.h"

#include <sys/types.h>

enum tracee_state {
    TRACEE_RUNNING,
    TRACEE_STOPPED,
    TRACEE_AT_SYSTEM_CALL,
    TRACEE_SIGNALLED, /* stopped, with a signal that is delivered when it is resumed */
    TRACEE_GONE,
};

struct tracee {
    const struct target *target;
    pid_t tid;
    enum tracee_state state;
    bool is_parked;   /* hold_advance() is keeping it out of its system call */
    bool has_timeout; /* it is about to enter a continuation that has a timeout */
    int signal;
    machine_registers registers; /* at its last stop */
    uint64_t interrupted_ns;     /* when it was interrupted, until it stops; otherwise 0 */
    uint64_t wait_began_ns;      /* the start of the timed wait that it was interrupted in, or 0 */
};

/*
 * Runs `work` on a new thread, whose end releases all of its tracees. That is the only way to release a
 * tracee that has never stopped. SIGCHLD must be blocked. Returns 0, or a negative errno if the thread cannot
 * be started.
 */
int tracee_session(const struct target *target, void *(*work)(void *), void *context);

/* Puts the thread under ptrace without stopping it. Returns 0 or a negative errno. */
int tracee_seize(struct tracee *tracee, const struct target *target, pid_t tid);
/* Asks the thread to stop. Unless `blocked` is NULL, this also sets `wait_began_ns`. */
void tracee_interrupt(struct tracee *tracee, const struct blocked_threads *blocked);
/* Returns false if the thread has ended, or has not stopped by `deadline_ns` on CLOCK_MONOTONIC. */
bool tracee_await(struct tracee *tracee, uint64_t deadline_ns);
/*
 * Whether to keep waiting for a thread that was interrupted at `since_ns`, and has not stopped. The answer is
 * no once it has spent too long in an uninterruptible wait.
 */
bool tracee_is_worth_waiting_for(const struct tracee *tracee, uint64_t since_ns);
void tracee_resume(struct tracee *tracee, bool stops_at_system_calls);
int tracee_set_registers(const struct tracee *tracee, const machine_registers *registers);
