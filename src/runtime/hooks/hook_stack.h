/*
 * A hook's slow path needs up to 12 KB of stack, which a coroutine, a signal stack or a thread near its limit
 * may not have. So it runs on one of the runtime's own stacks, unless the one that it is on is known to have
 * room.
 *
 * It does not always switch, because a signal handler must never run on such a stack: a garbage collector
 * that stops threads with a signal scans from the handler's stack pointer to the top of the thread's stack.
 * Blocking signals takes two system calls, which cost more than most slow paths, and which a seccomp filter
 * may forbid.
 */
#pragma once

#include "arch/cpu.h"
#include "runtime/hooks/stacks.h"
#include "runtime/hooks/state.h"

#define HOOK_STACK_BYTES (64 * KB)
/* This covers what a hook may need, and a guard that the program may have made at the bottom of its stack. */
#define HOOK_AMPLE_BYTES (24 * KB)

/* Maps the runtime's stacks, for the join. Returns 0 or -ENOMEM. */
int hook_stacks_reserve(void);
void hook_stacks_after_fork_in_child(void);

ALWAYS_INLINE bool hook_stack_holds(uintptr_t address)
{
    return address - (uintptr_t)hooks_state.stacks < HOOK_STACK_COUNT * HOOK_STACK_BYTES;
}

ALWAYS_INLINE bool hook_has_room(void)
{
    uintptr_t here = arch_stack_pointer();
    return LIKELY(stack_room_below(thread_if_any(), here) >= HOOK_AMPLE_BYTES) || hook_stack_holds(here);
}

/*
 * For an address on one of the runtime's stacks, returns the program's stack pointer. Others are unchanged.
 */
uintptr_t hook_stack_origin(uintptr_t address);

/*
 * Blocks all signals but those of faults. Returns whether it did so, which it does not under a seccomp
 * filter.
 */
bool hook_block_signals(uint64_t *before);
void hook_restore_signals(uint64_t before);

void hook_stack_call(void (*work)(void *), void *context);

/* If no stack will do, `work` is not called, and a record is counted as lost. */
ALWAYS_INLINE void hook_call_with_room(void (*work)(void *), void *context)
{
    if (hook_has_room())
        work(context);
    else
        hook_stack_call(work, context);
}
