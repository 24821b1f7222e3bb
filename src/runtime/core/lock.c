#include "runtime/core/lock.h"

#include "arch/cpu.h"
#include "base/pages.h"
#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/core/tls.h"

#include <errno.h>
#include <signal.h>

#define LOCK_NAP_NS (50 * NS_PER_US)
#define WORK_STACK_BYTES (2 * MB)

void runtime_nap(uint64_t ns)
{
    struct timespec pause = timespec_of(ns);
    if (tls.is_forking ? confinement_is_possible() : LOAD(runtime.confined))
        arch_spin(ns);
    else
        SYSTEM_CALL(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, (long)&pause);
}

void runtime_lock(void)
{
    void *self = __builtin_thread_pointer();
    if (LOAD(process.lock_holder) == self) {
        process.lock_nesting++;
        return;
    }
    /* This pairs with the release of `lock_holder` in runtime_unlock(). */
    while (!COMPARE_EXCHANGE(process.lock_holder, NULL, self))
        runtime_nap(LOCK_NAP_NS);
}

void runtime_unlock(void)
{
    if (process.lock_nesting)
        process.lock_nesting--;
    else
        STORE_RELEASE(process.lock_holder, NULL);
}

void runtime_lock_reset(void)
{
    process.lock_nesting = 0;
    process.lock_holder = NULL;
}

int runtime_call_on_stack(void (*work)(void *), void *context)
{
    char *stack = pages_create(WORK_STACK_BYTES);
    if (!stack)
        return -ENOMEM;
    /* A signal handler must not run on this stack, or call a function whose patch is half written. */
    uint64_t all_signals = UINT64_MAX;
    uint64_t old_signals = 0;
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_BLOCK, (long)&all_signals, (long)&old_signals, sizeof all_signals);
    call_on_stack(context, work, stack + WORK_STACK_BYTES);
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_SETMASK, (long)&old_signals, 0, sizeof old_signals);
    pages_destroy(stack, WORK_STACK_BYTES);
    return 0;
}
