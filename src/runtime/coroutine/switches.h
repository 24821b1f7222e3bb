/* Follows a thread from stack to stack, so that its stored calls are always those of the one that it runs on.
 */
#pragma once

#include "runtime/core/thread.h"

/* For a hook that runs at `stack_pointer`, which the last one may not have. */
void switches_look(struct thread *thread, uintptr_t stack_pointer, bool is_handler);

ALWAYS_INLINE void switches_follow(struct thread *thread, uintptr_t stack_pointer, bool is_handler)
{
    if (UNLIKELY(thread->running.id || thread->stack.top - stack_pointer >= thread->stack.bytes))
        switches_look(thread, stack_pointer, is_handler);
}

/* A switch that is about to be made. */
struct stack_switch {
    uintptr_t from;
    uintptr_t to;
    /* The bounds of the stack that `to` is on, or zeros. */
    uintptr_t start;
    size_t bytes;
    /* For ucontext: where the stack that is left is saved, and where the other was. Else 0. */
    uintptr_t from_context;
    uintptr_t to_context;
    bool is_sure; /* it cannot lead to the stack that it is made on */
};

/* For the wrappers of swapcontext() and its kin. */
void switches_hear(struct stack_switch change);
/* The same, for a caller that is in a hook already, and has followed the thread to `from`. */
void switches_take(struct thread *thread, const struct stack_switch *change);

/* Call when `running` has changed: it tells the assembly hooks which calls they may take to be on that stack.
 */
void switches_limit_fast_path(struct thread *thread);

/* Whether the caller is a signal handler that has interrupted a switch, and must leave the thread's state
 * alone.
 */
bool switches_are_interrupted(struct thread *thread);

/* For a thread that has a new identity, and for one that ends. */
void switches_rename(struct thread *thread);
void switches_end_thread(struct thread *thread);
