/* Signals' actions straight from the kernel: glibc's sigaction() refuses signals 32 and 33. */
#pragma once

#include "base/system_call.h"

/* The handlers that <signal.h> calls SIG_DFL and SIG_IGN. The runtime's private libc cannot include that. */
#define HANDLER_DEFAULT 0
#define HANDLER_IGNORE 1

/* As rt_sigaction() takes it. */
struct kernel_action {
    uintptr_t handler;
    uint64_t flags;
    uintptr_t restorer;
    uint64_t mask;
};

/* Either may be NULL. It leaves errno alone. */
static inline int signal_exchange_action(int number, const struct kernel_action *action,
                                         struct kernel_action *old)
{
    return (int)SYSTEM_CALL(SYS_rt_sigaction, number, (long)action, (long)old, sizeof action->mask);
}

static inline bool signal_is_ignored(int number)
{
    struct kernel_action action = {0};
    return signal_exchange_action(number, NULL, &action) == 0 && action.handler == HANDLER_IGNORE;
}
