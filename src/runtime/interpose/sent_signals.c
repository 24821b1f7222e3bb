/*
 * Notes who sends a signal to its own process (shm/sent_signals.h). The wrappers start in
 * the port's assembly (arch/hooks.h), which then jumps to libc, so a core and a backtrace have no frame of
 * ours. They may run in a signal handler, on a small stack and with a spoiled heap, so they take no lock.
 * Their one system call reads the signal's action.
 *
 * pthread_kill() is left alone: glibc has two that differ, and a wrapper would give every program the newer.
 */
#include "runtime/interpose/sent_signals.h"

#include "arch/hooks.h"
#include "base/signal_action.h"
#include "runtime/core/confinement.h"
#include "runtime/core/loader.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/core/thread.h"
#include "runtime/hooks/stubs.h"
#include "runtime/interpose/state.h"
#include "runtime/waits/thread_calls.h"

#include <dlfcn.h>
#include <string.h>

#define SIGNAL_BIT(number) (1U << (number))
/* The signals that never end a process, and those that timers and garbage collectors send all the time. */
#define ROUTINE_SIGNALS                                                                                      \
    (SIGNAL_BIT(0) | SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | \
     SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) |                 \
     SIGNAL_BIT(SIGPROF) | SIGNAL_BIT(SIGVTALRM))

static void **own_place(void)
{
    return &interpose_state
                .aborting[(uintptr_t)__builtin_thread_pointer() % COUNT_OF(interpose_state.aborting)];
}

void sent_signals_note_program(const char *path, uint64_t inode)
{
    if (strlen(path) < sizeof interpose_state.program.path)
        memcpy(interpose_state.program.path, path, strlen(path) + 1);
    interpose_state.program.inode = inode;
}

static void name_caller(struct sent_signal *entry)
{
    struct dl_find_object found;
    entry->path[0] = '\0';
    if (_dl_find_object((void *)(entry->caller - 1), &found) < 0 || !found.dlfo_link_map)
        return;
    bool is_library = *found.dlfo_link_map->l_name;
    const char *path = is_library ? found.dlfo_link_map->l_name : interpose_state.program.path;
    entry->inode = is_library ? 0 : interpose_state.program.inode;
    size_t size = strlen(path) + 1;
    entry->bias = found.dlfo_link_map->l_addr;
    if (size <= sizeof entry->path)
        memcpy(entry->path, path, size);
}

/* A child that shares its parent's memory would pass for the parent. */
static bool can_note(void)
{
    return runtime.joined && !tls.borrowers && LOAD(process.pid) && !LOAD(runtime.foreign);
}

static bool may_be_caught(int signal, bool is_abort)
{
    struct kernel_action action = {0};
    if (!signal || signal == SIGKILL)
        return false;
    if (confinement_is_likely() || signal_exchange_action(signal, NULL, &action) < 0)
        return true;
    /* abort() ends a process that ignores the signal. */
    return action.handler != HANDLER_DEFAULT && !(is_abort && action.handler == HANDLER_IGNORE);
}

static void append(uintptr_t return_address, int signal, bool is_abort)
{
    struct sent_signals *log = &runtime.trail.header->sent_signals;
    uint64_t number = FETCH_ADD(log->count, 1) + 1;
    struct sent_signal *entry = &log->items[number % SENT_SIGNAL_ROOM];
    STORE(entry->number, 0);
    /* Pairs with the fence in crash_monitor_poll(). */
    __atomic_thread_fence(__ATOMIC_RELEASE);
    entry->pid = LOAD(process.pid);
    entry->tid = thread_libc_tid();
    entry->signal = (uint32_t)signal;
    entry->is_abort = is_abort;
    entry->may_be_caught = may_be_caught(signal, is_abort);
    entry->caller = stub_look_behind(return_address);
    entry->is_from_handler = entry->caller == runtime.restorer;
    name_caller(entry);
    STORE_RELEASE(entry->number, number);
}

static void note(uintptr_t return_address, int signal, bool is_abort)
{
    if (!can_note() || (unsigned)signal > SIGSYS || (ROUTINE_SIGNALS & SIGNAL_BIT(signal)))
        return;
    if (signal == SIGABRT)
        STORE(*own_place(), __builtin_thread_pointer());
    append(return_address, signal, is_abort);
}

void sent_signals_note_jump(void)
{
    if (LOAD(*own_place()) != __builtin_thread_pointer() || !can_note())
        return;
    STORE(*own_place(), NULL);
    append(0, 0, false);
}

#define ABORT_WRAPPER(name)                                                                                  \
    void *wrapper_##name(const struct hooked_call *call)                                                     \
    {                                                                                                        \
        note(arch_return_address(call), SIGABRT, true);                                                      \
        return loader_next(WRAPPED_##name);                                                                  \
    }

ABORT_WRAPPER(abort)
ABORT_WRAPPER(__assert_fail)
ABORT_WRAPPER(__stack_chk_fail)

void *wrapper_raise(const struct hooked_call *call, const long *arguments)
{
    note(arch_return_address(call), (int)arguments[0], false);
    return loader_next(WRAPPED_raise);
}

void *wrapper_kill(const struct hooked_call *call, const long *arguments)
{
    pid_t pid = (pid_t)arguments[0];
    if (!pid || (uint32_t)pid == LOAD(process.pid))
        note(arch_return_address(call), (int)arguments[1], false);
    waits_note_signal(pid, arguments[1]);
    return loader_next(WRAPPED_kill);
}
