/*
 * A hook's slow path needs up to 16 KB of stack, which a coroutine, a signal stack or a thread near its limit
 * may not have. So it runs on one of the runtime's own stacks, unless the thread's is known to have room.
 *
 * It does not always switch, because a signal handler must never run on such a stack: a garbage collector
 * that stops threads with a signal scans from the handler's stack pointer to the top of the thread's stack.
 * Blocking signals takes two system calls, which cost more than most slow paths, and which a seccomp filter
 * may forbid.
 */
#pragma once

#include "runtime/stacks.h"
#include "runtime/x86_64/arch.h"

#define HOOK_STACK_BYTES (64 * KB)
#define HOOK_STACK_COUNT 256

/* All of them, in one piece. Set by hook_stacks_reserve(). */
extern char *hook_stacks;

bool hook_stacks_reserve(void);
void hook_stacks_after_fork_in_child(void);

ALWAYS_INLINE bool hook_stack_holds(uintptr_t address)
{
    return address - (uintptr_t)hook_stacks < HOOK_STACK_COUNT * HOOK_STACK_BYTES;
}

ALWAYS_INLINE bool hook_has_room(void)
{
    const struct thread *thread = thread_if_any();
    uintptr_t here = arch_stack_pointer();
    /* A coroutine's stack or a signal stack may be a local array. */
    return LIKELY(thread && thread->stack.top - here < thread->stack.roomy_bytes && !is_inset(thread, here) &&
                  here - tls.signal_stack >= tls.signal_stack_bytes) ||
           hook_stack_holds(here);
}

/* For an address on one of them, the stack pointer that its hook has left; any other is returned as it is. */
uintptr_t hook_stack_origin(uintptr_t address);

void hook_stack_call(void (*work)(void *), void *context);

/* If every stack is taken, `work` is not called, and a record is counted as lost. */
ALWAYS_INLINE void hook_call_with_room(void (*work)(void *), void *context)
{
    if (hook_has_room())
        work(context);
    else
        hook_stack_call(work, context);
}
