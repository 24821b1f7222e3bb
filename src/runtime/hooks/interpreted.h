/*
 * Records the calls that an interpreter makes, among those of its own C functions. Safe in a hook.
 *
 * Such a call has no frame on the real stack. Its frame on the shadow stack takes the stack pointer of the C
 * function that interprets it, less 1. So it lies within that function and around every function which that
 * calls, and no C function's exit is taken for its own. One C function may interpret many nested calls, which
 * then share the value.
 */
#pragma once

#include "runtime/core/thread.h"

struct interpreted_function {
    uint32_t id;
    uint32_t choice; /* enum function_choice */
    uint64_t triggers;
};

void interpreted_enter(struct thread *thread, struct interpreted_function function, uintptr_t stack_pointer);
/* Does nothing if the call's entry was not seen, as for one that was open at an attach. */
void interpreted_return(struct thread *thread, uint32_t function, uintptr_t stack_pointer);
