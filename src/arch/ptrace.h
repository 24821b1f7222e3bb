/*
 * What attaching needs to know of the CPU and its Linux: a stopped thread's registers, its system calls, and
 * signal frames. See arch/arch.h.
 */
#pragma once

#include "arch/arch.h"

/*
 * This defines the type `machine_registers`. It holds a thread's general registers, its thread pointer, and
 * all that is needed to make its system call again.
 */
#include "port/ptrace.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

PORT_NUMBER(VECTOR_STATE_MAX_BYTES); /* the most that ptrace gives for the other registers */
PORT_NUMBER(SIGNAL_FRAME_WORDS);     /* how much of a signal frame machine_read_frame() looks at */

struct continuation;
struct target;

/* The thread must be in a ptrace stop. These return 0 or -errno. */
int machine_get_registers(pid_t tid, machine_registers *registers);
int machine_set_registers(pid_t tid, const machine_registers *registers);

uintptr_t machine_program_counter(const machine_registers *registers);
uintptr_t machine_stack_pointer(const machine_registers *registers);
uintptr_t machine_thread_pointer(const machine_registers *registers);

/* System calls */

/* A system call that a stop has interrupted. */
struct call {
    long number;
    uint64_t arguments[6];
    long result; /* -EINTR, or what it had done when the stop came */
};

/* The number of the system call that the thread is in; negative if it is in none. */
long machine_system_call(const machine_registers *registers);
long machine_result(const machine_registers *registers);
struct call machine_interrupted_call(const machine_registers *registers);

/* Whether the stop has taken the thread out of a wait, which the kernel will send it back to. */
bool machine_was_asleep(const machine_registers *registers);
/* Whether the thread is at the end of a system call for input or output, in which it could have waited. */
bool machine_has_done_io(const machine_registers *registers);
/* Whether the thread is at the end of a system call, and has not been sent back to its start or to a handler.
 */
bool machine_is_after_call(const struct target *target, const machine_registers *registers);
/* Makes the kernel repeat the system call, unless a signal's handler runs first. */
void machine_restart_call(machine_registers *registers);

/* For a stop at a system call: whether the thread is entering the call, rather than leaving it. */
bool machine_is_entering_call(const machine_registers *registers);
/* For a thread that is entering a system call: skips the call, and goes back to the instruction that made it.
 */
void machine_put_off_call(machine_registers *registers);

/* Continuations (arch/continuation.h) */

/* Where the thread's continuation will lie: on its stack, below the red zone. */
uintptr_t machine_continuation_address(const machine_registers *registers);
/*
 * Saves the original system call in `frame`, and makes the thread look as if it had been interrupted in the
 * frame's first call. `address` is that of the instruction after the one that makes this call.
 */
void machine_enter_continuation(machine_registers *registers, struct continuation *frame, uintptr_t address);
/* The reverse: the thread is at the end of its original system call again, which has this result. */
void machine_leave_continuation(machine_registers *registers, const struct continuation *frame, long result);

/* Borrowing a thread */

/* All of a stopped thread's state. */
struct machine_state {
    machine_registers registers;
    uint64_t signal_mask;
    size_t vector_bytes;
    _Alignas(64) uint8_t vectors[VECTOR_STATE_MAX_BYTES];
};

/* `registers` are those of the thread's last stop. These return 0 or -errno. */
int machine_save(pid_t tid, const machine_registers *registers, struct machine_state *state);
int machine_restore(pid_t tid, const struct machine_state *state);

/*
 * Writes a signal frame with that state on the thread's stack, below `stack_top` and its red zone. Returns
 * the frame's address, or 0 if it cannot be written.
 */
uintptr_t machine_write_frame(const struct target *target, const struct machine_state *state,
                              uintptr_t stack_top);
/*
 * Gives the registers with which the thread calls `function` on that frame. The function returns through
 * rt_sigreturn, which restores the state with no help from a tracer.
 */
machine_registers machine_call(const struct machine_state *state, uintptr_t frame, uintptr_t function,
                               const uintptr_t arguments[6]);

/* Whether the words that were read from `address` start a signal frame; and if so, what it has interrupted.
 */
bool machine_read_frame(const uint64_t words[SIGNAL_FRAME_WORDS], uintptr_t address,
                        uintptr_t *program_counter, uintptr_t *stack_pointer);
