/* Makes a system call that a stop has interrupted end as it would have without the stop. */
#pragma once

#include "attach/call_plan.h"
#include "attach/tracee.h"

/*
 * Returns the address of the continuation code in the process's runtime, or 0 if the process has no runtime,
 * or has another version's.
 */
uintptr_t resume_find_code(const struct target *target);
/* Whether a sleeping thread is making the rest of a call. Its frame then tells when that call began. */
bool resume_is_in_continuation(const struct target *target, uintptr_t program_counter);

/*
 * Sets the registers of a stopped thread, other than the borrowed one, so that its call goes on. `code` is
 * the address of the continuation code in the process. If that is 0, the call can at best be restarted.
 * Returns true if the call needs a continuation and `code` was 0. Pass `plan` to resume_in_code() or
 * resume_enter() once the code is there.
 */
bool resume_call(struct tracee *tracee, uintptr_t code, struct call_plan *plan);
/* Finishes what resume_call() could not do for lack of `code`. */
void resume_in_code(struct tracee *tracee, uintptr_t code, struct call_plan *plan);
/*
 * Writes the plan's frame on the thread's stack, and changes `registers`, as resume_call() left them, to
 * enter the continuation. Returns -EFAULT, with the registers unchanged, if the stack has no room.
 */
int resume_enter(struct call_plan *plan, uintptr_t code, machine_registers *registers);
