#include "runtime/hooks/hook_stack.h"

#include "arch/cpu.h"
#include "base/pages.h"
#include "runtime/core/confinement.h"

#include <errno.h>
#include <signal.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
/* The kernel kills a thread that raises one of these while it is blocked. */
#define FAULT_SIGNALS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))
/* More than call_on_stack() puts on the stack that it leaves. */
#define SWITCH_BYTES 32
/* What a hook can need, without probes and stack traces and with them. */
#define PLAIN_HOOK_BYTES (6 * KB)
#define ANY_HOOK_BYTES (12 * KB)

static struct hook_stack_claim *const claims = hooks_state.stack_claims;

int hook_stacks_reserve(void)
{
    if (!hooks_state.stacks)
        hooks_state.stacks = pages_create(HOOK_STACK_COUNT * HOOK_STACK_BYTES);
    return hooks_state.stacks ? 0 : -ENOMEM;
}

void hook_stacks_after_fork_in_child(void)
{
    for (size_t i = 0; i < HOOK_STACK_COUNT; i++)
        if (claims[i].is_taken)
            claims[i].is_taken = false;
}

uintptr_t hook_stack_origin(uintptr_t address)
{
    return hook_stack_holds(address)
               ? claims[(address - (uintptr_t)hooks_state.stacks) / HOOK_STACK_BYTES].origin
               : address;
}

static void count_loss(void)
{
    FETCH_ADD(runtime.instances[TOP_INSTANCE].head->dropped, 1);
}

/*
 * For a program whose seccomp filter might kill it for blocking signals. The work is skipped only if the
 * stack is known to be too short for it.
 */
ALWAYS_INLINE void call_in_place(void (*work)(void *), void *context)
{
    size_t room = stack_room_below(thread_if_any(), arch_stack_pointer());
    if (room && room < (LOAD(runtime.names_callers) ? ANY_HOOK_BYTES : PLAIN_HOOK_BYTES))
        count_loss();
    else
        work(context);
}

bool hook_block_signals(uint64_t *before)
{
    *before = ~FAULT_SIGNALS;
    return !confinement_is_possible() &&
           SYSTEM_CALL(SYS_rt_sigprocmask, SIG_BLOCK, (long)before, (long)before, sizeof *before) == 0;
}

void hook_restore_signals(uint64_t before)
{
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_SETMASK, (long)&before, 0, sizeof before);
}

void hook_stack_call(void (*work)(void *), void *context)
{
    if (!LOAD_ACQUIRE(runtime.joined))
        return;
    /*
     * If the program's stack is to overflow, it does so now, before signals are blocked or a stack is
     * claimed.
     */
    (void)*(const volatile char *)(arch_stack_pointer() - SWITCH_BYTES);
    uint64_t signals;
    if (!hook_block_signals(&signals)) {
        call_in_place(work, context);
        return;
    }
    size_t index = 0;
    while (index < HOOK_STACK_COUNT && (LOAD(claims[index].is_taken) ||
                                        __atomic_exchange_n(&claims[index].is_taken, true, __ATOMIC_ACQUIRE)))
        index++;
    if (index < HOOK_STACK_COUNT) {
        claims[index].origin = arch_stack_pointer();
        call_on_stack(context, work, hooks_state.stacks + (index + 1) * HOOK_STACK_BYTES);
        STORE_RELEASE(claims[index].is_taken, false);
    } else {
        count_loss();
    }
    hook_restore_signals(signals);
}
