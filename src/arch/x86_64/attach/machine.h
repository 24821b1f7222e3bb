/* All that attaching needs to know of x86-64 and of its Linux: registers, system calls and signal frames. */
#pragma once

#include "attach/call_plan.h"
#include "attach/tracee.h"

#define VECTOR_STATE_MAX_BYTES (16 * KB)

static inline uintptr_t machine_place(const struct user_regs_struct *registers)
{
    return registers->rip;
}

static inline uintptr_t machine_stack_pointer(const struct user_regs_struct *registers)
{
    return registers->rsp;
}

static inline uintptr_t machine_thread_pointer(const struct user_regs_struct *registers)
{
    return registers->fs_base;
}

/* Negative if it is in none. */
static inline long machine_system_call(const struct user_regs_struct *registers)
{
    return (long)registers->orig_rax;
}

static inline long machine_result(const struct user_regs_struct *registers)
{
    return (long)registers->rax;
}

static inline unsigned long machine_second_argument(const struct user_regs_struct *registers)
{
    return registers->rsi;
}

/* Whether the stop has taken it out of a wait, to which it will go back. */
bool machine_was_asleep(const struct user_regs_struct *registers);
/* Whether it is at the end of a call for input or output, in which it might as well have waited. */
bool machine_has_done_io(const struct user_regs_struct *registers);

/* Whether it is at the end of a system call, and has not been sent back to its start or into a handler. */
bool machine_is_after_call(const struct target *target, const struct user_regs_struct *registers);
struct call machine_interrupted_call(const struct user_regs_struct *registers);
/* The kernel then makes the call again, unless a signal's handler runs first. */
void machine_restart_call(struct user_regs_struct *registers);
/* These two are for a stop at a system call. The second makes the thread go back to before the call. */
bool machine_is_entering_call(const struct user_regs_struct *registers);
void machine_put_off_call(struct user_regs_struct *registers);

uintptr_t machine_continuation_address(const struct user_regs_struct *registers);
/* Saves the original call in the frame. `place` follows the instruction that makes the frame's first call. */
void machine_enter_continuation(struct user_regs_struct *registers, struct continuation *frame,
                                uintptr_t place);
void machine_leave_continuation(struct user_regs_struct *registers, const struct continuation *frame,
                                long result);

/* All of a stopped thread's state. */
struct machine_state {
    struct user_regs_struct registers;
    uint64_t signal_mask;
    size_t vector_bytes;
    _Alignas(64) uint8_t vectors[VECTOR_STATE_MAX_BYTES];
};

bool machine_save(const struct tracee *tracee, struct machine_state *state);
bool machine_restore(const struct tracee *tracee, const struct machine_state *state);

/*
 * Writes a signal frame with that state on the thread's stack, and returns its address, or 0. A function that
 * is called on it returns through rt_sigreturn, which puts everything back with no tracer's help. It lies
 * below `stack_top` and its red zone.
 */
uintptr_t machine_write_frame(const struct target *target, const struct machine_state *state,
                              uintptr_t stack_top);
struct user_regs_struct machine_call(const struct machine_state *state, uintptr_t frame, uintptr_t function,
                                     const uintptr_t arguments[6]);

/* Whether the words, which were read from `address`, start a signal frame; and what that interrupted. */
#define SIGNAL_FRAME_WORDS 30
bool machine_read_frame(const uint64_t words[SIGNAL_FRAME_WORDS], uintptr_t address, uintptr_t *place,
                        uintptr_t *stack_pointer);
