#include "runtime/hook_stack.h"

#include "base/pages.h"

#include <signal.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
/* The kernel kills a thread that raises one of these while it is blocked. */
#define FAULT_SIGNALS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))
/* More than arch_call_on_stack() puts on the stack that it leaves. */
#define SWITCH_BYTES 32

char *hook_stacks;

/* The exchange that takes a stack pairs with the release that gives it back. */
static struct {
    _Alignas(64) bool is_taken;
    uintptr_t origin;
} claims[HOOK_STACK_COUNT];

bool hook_stacks_reserve(void)
{
    if (!hook_stacks)
        hook_stacks = pages_create(HOOK_STACK_COUNT * HOOK_STACK_BYTES);
    return hook_stacks;
}

void hook_stacks_after_fork_in_child(void)
{
    /* In a confined program, a handler may fork while it is on one. */
    for (size_t i = 0; i < HOOK_STACK_COUNT && !LOAD(runtime.confined); i++)
        if (claims[i].is_taken)
            claims[i].is_taken = false;
}

uintptr_t hook_stack_origin(uintptr_t address)
{
    return hook_stack_holds(address)
               ? claims[HOOK_STACK_COUNT - 1 - (address - (uintptr_t)hook_stacks) / HOOK_STACK_BYTES].origin
               : address;
}

/*
 * In a confined program the signals stay open, and a handler may run below the hook. Stacks are taken from
 * the top down, so that one which needs more than there is goes on into those that are least used.
 */
void hook_stack_call(void (*work)(void *), void *context)
{
    if (!LOAD_ACQUIRE(runtime.joined))
        return;
    /* If the program's stack is to overflow, it does so now, with nothing blocked or taken. */
    (void)*(const volatile char *)(arch_stack_pointer() - SWITCH_BYTES);
    uint64_t signals = ~FAULT_SIGNALS;
    bool has_blocked = !LOAD(runtime.confined) && SYSTEM_CALL(SYS_rt_sigprocmask, SIG_BLOCK, (long)&signals,
                                                              (long)&signals, sizeof signals) == 0;
    size_t index = 0;
    while (index < HOOK_STACK_COUNT && (LOAD(claims[index].is_taken) ||
                                        __atomic_exchange_n(&claims[index].is_taken, true, __ATOMIC_ACQUIRE)))
        index++;
    if (index < HOOK_STACK_COUNT) {
        claims[index].origin = arch_stack_pointer();
        arch_call_on_stack(context, work, hook_stacks + (HOOK_STACK_COUNT - index) * HOOK_STACK_BYTES);
        STORE_RELEASE(claims[index].is_taken, false);
    } else {
        FETCH_ADD(runtime.instances[TOP_INSTANCE].head->dropped, 1);
    }
    if (has_blocked)
        SYSTEM_CALL(SYS_rt_sigprocmask, SIG_SETMASK, (long)&signals, 0, sizeof signals);
}
