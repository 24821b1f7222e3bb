/*
 * The event signal:signal_deliver. While it is on, the kernel has a thunk in place of each handler, which
 * records the event and jumps on. A thunk stands for one handler for good, so it stays right even if the
 * program has learnt its address.
 */
#include "runtime/interpose/signals.h"

#include "base/signal_action.h"
#include "runtime/core/runtime.h"
#include "runtime/core/tls.h"
#include "runtime/interpose/interpose.h"

#include <signal.h>

static uintptr_t *const handlers = interpose_state.handlers;

uintptr_t signal_deliver(int number, size_t thunk)
{
    struct signal_record record = {.handler = LOAD(handlers[thunk]), .number = number};
    STORE(tls.last_signal, (uint8_t)number);
    STORE(tls.signals_taken, tls.signals_taken + 1);
    interpose_fire(BUILTIN_SIGNAL_DELIVER, &record, sizeof record);
    return LOAD(handlers[thunk]);
}

static uintptr_t without_thunk(uintptr_t handler)
{
    uintptr_t index = (handler - (uintptr_t)signal_thunks) / THUNK_BYTES;
    return index < THUNK_COUNT ? LOAD(handlers[index]) : handler;
}

/* Returns what the kernel must be given for `handler`: its thunk, if the event is on and one is left. */
static uintptr_t as_installed(uintptr_t handler)
{
    handler = without_thunk(handler);
    bool is_function = handler >= SMALLEST_PAGE_BYTES && handler != (uintptr_t)SIG_ERR;
    for (size_t i = 0; i < THUNK_COUNT && is_function && (LOAD(runtime.interposed) & INTERPOSE_SIGNALS); i++)
        if (COMPARE_EXCHANGE(handlers[i], 0, handler) || LOAD(handlers[i]) == handler)
            return (uintptr_t)signal_thunks + i * THUNK_BYTES;
    return handler;
}

/*
 * Gives the signal's handler a thunk, or takes that away. If the program sets another handler meanwhile, the
 * exchange returns it, and the loop puts it back, converted too.
 */
static void convert_handler(int number)
{
    struct kernel_action expected = {0};
    signal_exchange_action(number, NULL, &expected);
    struct kernel_action wanted = expected;
    for (wanted.handler = as_installed(wanted.handler);
         __builtin_memcmp(&wanted, &expected, sizeof wanted) != 0;) {
        struct kernel_action found = expected;
        if (signal_exchange_action(number, &wanted, &found) < 0 ||
            __builtin_memcmp(&found, &expected, sizeof found) == 0)
            return;
        expected = wanted;
        wanted = found;
        wanted.handler = as_installed(found.handler);
    }
}

void interpose_follow_handlers(void)
{
    bool is_wanted = (runtime.interposed & INTERPOSE_SIGNALS) && !loader.is_static;
    for (int number = 1; number < _NSIG && is_wanted != interpose_state.has_thunks_installed; number++)
        if (number != __SIGRTMIN && number != __SIGRTMIN + 1) /* libc's own */
            convert_handler(number);
    interpose_state.has_thunks_installed = is_wanted;
}

uintptr_t signal_find_restorer(void)
{
    /*
     * This has libc set an action, and reads back what the kernel got. Nothing uses SIGSTKFLT, and its action
     * ends up exactly as it was.
     */
    struct kernel_action before = {0};
    struct kernel_action after = {0};
    struct sigaction same;
    if (signal_exchange_action(SIGSTKFLT, NULL, &before) == 0 &&
        loader.set_action(SIGSTKFLT, NULL, &same) == 0 && loader.set_action(SIGSTKFLT, &same, NULL) == 0)
        signal_exchange_action(SIGSTKFLT, &before, &after);
    return after.restorer ? after.restorer : UINTPTR_MAX;
}

static uintptr_t set_action(const struct interposed_call *call)
{
    struct interposed_call changed = *call;
    struct sigaction action;
    if (call->words[1]) {
        action = *(const struct sigaction *)call->words[1];
        action.sa_handler = (sighandler_t)as_installed((uintptr_t)action.sa_handler);
        changed.words[1] = (uintptr_t)&action;
    }
    uintptr_t result = interposed_call_on(&changed);
    struct sigaction *old = (struct sigaction *)call->words[2];
    if ((int)result == 0 && old)
        old->sa_handler = (sighandler_t)without_thunk((uintptr_t)old->sa_handler);
    return result;
}

static uintptr_t set_handler(const struct interposed_call *call)
{
    struct interposed_call changed = *call;
    changed.words[1] = as_installed(call->words[1]);
    return without_thunk(interposed_call_on(&changed));
}

// clang-format off
#define SETS(X, name) X(name, INTERPOSE_SIGNALS, set_handler(call))
#define SETTERS(X) \
    X(sigaction, INTERPOSE_SIGNALS, set_action(call)) \
    SETS(X, signal) SETS(X, ssignal) SETS(X, bsd_signal) SETS(X, sysv_signal) SETS(X, __sysv_signal) SETS(X, sigset)
// clang-format on

enum {
    SETTERS(INTERPOSED_INDEX)
};

#define INTERPOSED_TABLE interposed_signals
#define INTERPOSED_TARGETS interpose_state.signals
DEFINE_INTERPOSED(SETTERS);
