/* Makes the system call that a stop has interrupted end as it would have without one. */
#pragma once

#include "attach/call_plan.h"
#include "attach/tracee.h"

/* Where the process's runtime has the code of continuations; 0 if it has none, or another version's. */
uintptr_t resume_find_code(const struct target *target);

/*
 * For a stopped thread that has not been borrowed. Sets its registers so that the call goes on. Without
 * `code` the call can at best start again; the result then says that `plan` awaits resume_enter().
 */
bool resume_call(struct tracee *tracee, uintptr_t code, struct call_plan *plan);
/* Finishes what resume_call() could not do for lack of `code`. */
void resume_in_code(struct tracee *tracee, uintptr_t code, struct call_plan *plan);
/* Writes the frame, and changes `registers`, which are those that resume_call() has left, to enter the code.
 */
bool resume_enter(struct call_plan *plan, uintptr_t code, machine_registers *registers);
