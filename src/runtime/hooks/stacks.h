/* Which of a thread's stacks an address is on, and so which calls can still be open. */
#pragma once

#include "runtime/core/thread.h"

/* In the order in which they can interrupt each other. */
enum stack_kind {
    OWN_STACK,
    OTHER_STACK,
    SIGNAL_STACK,
};

/* For the join. */
void stacks_init(void);
/* Finds the calling thread's own stack. It makes no system call. */
struct stack_bounds stack_find_bounds(bool is_main);

/* `thread` is the caller's. */
static inline enum stack_kind stack_kind(const struct thread *thread, uintptr_t address)
{
    if (address - tls.signal_stack < tls.signal_stack_bytes)
        return SIGNAL_STACK;
    return thread->stack.top - address < thread->stack.bytes ? OWN_STACK : OTHER_STACK;
}

/* Unlike stack_kind(), it never guesses. */
static inline bool stack_is_own(const struct thread *thread, uintptr_t address)
{
    return thread->stack.is_known && stack_kind(thread, address) == OWN_STACK;
}

/* Whether the address is on a coroutine's stack that is a local array within the thread's own stack. */
static inline bool is_on_local_stack(const struct thread *thread, uintptr_t address)
{
    return address >= thread->local_stacks_start && address < thread->local_stacks_end;
}

/*
 * How much of its stack lies below an address of the calling thread; 0 if that is not known. `thread` may be
 * NULL.
 */
ALWAYS_INLINE size_t stack_room_below(const struct thread *thread, uintptr_t address)
{
    /* The signal stack and a ucontext's stack come first, since either may lie within the thread's own. */
    if (UNLIKELY(address - tls.signal_stack < tls.signal_stack_bytes))
        return address - tls.signal_stack;
    if (UNLIKELY(!thread))
        return 0;
    if (UNLIKELY(address - thread->context_stack < thread->context_stack_bytes))
        return address - thread->context_stack;
    size_t used = thread->stack.top - address;
    return thread->stack.is_known && !is_on_local_stack(thread, address)
               ? excess_over(thread->stack.bytes, used)
               : 0;
}

/* Whether code that runs at `stack_pointer` can be within the call whose stack pointer was `frame`. */
static inline bool encloses(const struct thread *thread, uintptr_t frame, uintptr_t stack_pointer)
{
    if (is_on_local_stack(thread, stack_pointer) && !is_on_local_stack(thread, frame))
        return true;
    enum stack_kind outer = stack_kind(thread, frame);
    enum stack_kind inner = stack_kind(thread, stack_pointer);
    return outer == inner ? frame >= stack_pointer : outer < inner;
}
