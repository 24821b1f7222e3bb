/* The two uses of a walk of the stack: a stack trace in the trace, and the copy of the deepest stack so far.
 */
#pragma once

#include "runtime/core/thread.h"

/* The arguments of stack_walk(), and the function that is being entered there, or 0. */
struct stack_start {
    uintptr_t inner;
    unsigned skipped;
    uint32_t function;
};

void stack_record(struct thread *thread, unsigned instance, struct stack_start start);
void stack_check_use(struct thread *thread, struct stack_start start);
