/* Which of a thread's stacks an address is on, and so which calls can still be open. */
#pragma once

#include "runtime/thread.h"

/* In the order in which they can interrupt each other. */
enum stack_kind {
    OWN_STACK,
    OTHER_STACK,
    SIGNAL_STACK,
};

static inline enum stack_kind stack_kind(const struct thread *thread, uintptr_t address)
{
    if (address - thread->signal_stack < thread->signal_stack_bytes)
        return SIGNAL_STACK;
    return thread->stack_top - address < runtime.stack_reach ? OWN_STACK : OTHER_STACK;
}

static inline bool is_inset(const struct thread *thread, uintptr_t address)
{
    return address >= thread->inset_start && address < thread->inset_end;
}

/* Whether code that runs at `stack_pointer` can be within the call whose stack pointer was `frame`. */
static inline bool encloses(const struct thread *thread, uintptr_t frame, uintptr_t stack_pointer)
{
    if (is_inset(thread, stack_pointer) && !is_inset(thread, frame))
        return true;
    enum stack_kind outer = stack_kind(thread, frame);
    enum stack_kind inner = stack_kind(thread, stack_pointer);
    return outer == inner ? frame >= stack_pointer : outer < inner;
}
