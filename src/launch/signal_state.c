#include "launch/signal_state.h"

#include "base/signal_action.h"

#include <signal.h>

static uint64_t bit_of(int number)
{
    return UINT64_C(1) << (number - 1);
}

struct signal_state signal_state_save(void)
{
    struct signal_state state = {0};
    for (int number = 1; number < NSIG; number++)
        state.ignored |= signal_is_ignored(number) ? bit_of(number) : 0;
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_SETMASK, 0, (long)&state.blocked, sizeof state.blocked);
    return state;
}

void signal_state_restore(struct signal_state state)
{
    for (int number = 1; number < NSIG; number++) {
        bool was_ignored = state.ignored & bit_of(number);
        struct kernel_action action = {.handler = was_ignored ? HANDLER_IGNORE : HANDLER_DEFAULT};
        /* Setting an action again could drop a pending signal. */
        if (was_ignored != signal_is_ignored(number))
            signal_exchange_action(number, &action, NULL);
    }
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_SETMASK, (long)&state.blocked, 0, sizeof state.blocked);
}
