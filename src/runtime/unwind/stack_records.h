/* The uses of a walk of the stack: a stack trace, a histogram's key, and the copy of the deepest stack so
 * far. */
#pragma once

#include "runtime/core/thread.h"

/* The arguments of stack_walk(), and the function that is being entered there, or 0. */
struct stack_start {
    uintptr_t inner;
    unsigned skipped;
    uint32_t function;
};

void stack_record(struct thread *thread, unsigned instance, struct stack_start start, bool is_users);
/* Stores the innermost return addresses, up to `most` of them, and returns their count. */
size_t stack_collect(struct thread *thread, struct stack_start start, uint64_t *addresses, size_t most);
void stack_check_use(struct thread *thread, struct stack_start start);
