/*
 * Follows a thread from stack to stack, so that its shadow stack always holds the calls of the stack that it
 * runs on.
 */
#pragma once

#include "runtime/core/thread.h"

/*
 * Follows the thread to the stack that holds a hook's `stack_pointer`, if that is not the stack of its stored
 * calls. Call it through switches_follow(), which first rules out the usual case.
 */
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
    /* For ucontext: the contexts in which the two stacks are saved. Otherwise 0. */
    uintptr_t from_context;
    uintptr_t to_context;
    bool is_sure; /* it is sure to lead to another stack */
};

/* Follows the switch. This is for the wrappers of swapcontext() and its relatives. */
void switches_intercept(struct stack_switch change);
/*
 * Like switches_intercept(), for a caller that is in a hook already, and has followed the thread to `from`.
 */
void switches_take(struct thread *thread, const struct stack_switch *change);

/*
 * Tells the assembly hooks which calls they may take to be on the running stack. Call it when
 * `thread->running` has changed.
 */
void switches_limit_fast_path(struct thread *thread);

/* Whether the caller is a signal handler that has interrupted a switch, and must leave the thread's state
 * alone.
 */
bool switches_are_interrupted(struct thread *thread);

/*
 * The first gives the running coroutine a new id, after a fork or in a new trail. The second frees the parked
 * calls of the stack of a thread that ends.
 */
void switches_rename(struct thread *thread);
void switches_end_thread(struct thread *thread);
