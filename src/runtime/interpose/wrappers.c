/*
 * The libc functions that the runtime has to know about. Each still does what libc's does. Those that must
 * keep their caller's return address or stack start in the port's assembly (arch/hooks.h), which calls the
 * wrapper_ functions here.
 */
#include "arch/hooks.h"
#include "base/system_call.h"
#include "runtime/core/loader.h"
#include "runtime/coroutine/switches.h"
#include "runtime/fetch/constants.h"
#include "runtime/hooks/graph.h"
#include "runtime/hooks/stubs.h"
#include "runtime/hooks/writer.h"
#include "runtime/interpose/sent_signals.h"
#include "runtime/patch/modules.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>

#define CONTEXT_STACK_MAX_BYTES (256 * MB)

/*
 * The loader takes RUNPATH and RTLD_NEXT from its caller's address. If a traced function tail-calls it, that
 * is a stub: end the call now, and put the true address back.
 */
static void *enter_loader(enum wrapped function, struct hooked_call *call, const long *arguments)
{
    const struct stub *stub = stub_at(arch_return_address(call));
    if (stub) {
        arch_set_return_address(call, stub->return_address);
        graph_leave(arch_entry_stack_pointer(call));
    }
    if (function == WRAPPED_dlmopen && arguments[0] != LM_ID_BASE && runtime.joined)
        runtime_count(LOSS_NAMESPACES, 1);
    else if (function == WRAPPED_dlopen || function == WRAPPED_dlmopen)
        modules_expect_load(arguments[function == WRAPPED_dlopen ? 1 : 2] & RTLD_DEEPBIND);
    else
        modules_catch_up();
    if (function == WRAPPED_dlsym || function == WRAPPED_dlvsym)
        constants_notice_lookup((const char *)arguments[1]);
    return loader_next(function);
}

#define LOADER_WRAPPER(name)                                                                                 \
    void *wrapper_##name(struct hooked_call *call, const long *arguments)                                    \
    {                                                                                                        \
        return enter_loader(WRAPPED_##name, call, arguments);                                                \
    }

LOADER_WRAPPER(dlopen)
LOADER_WRAPPER(dlmopen)
LOADER_WRAPPER(dlsym)
LOADER_WRAPPER(dlvsym)

#define LONGJMP_WRAPPER(name)                                                                                \
    void *wrapper_##name(const struct hooked_call *call, const long *const *arguments)                       \
    {                                                                                                        \
        sent_signals_note_jump();                                                                            \
        tls.allocator_frame = 0;                                                                             \
        graph_jump(arch_entry_stack_pointer(call), arch_jump_stack_pointer(arguments[0]));                   \
        return loader_next(WRAPPED_##name);                                                                  \
    }

LONGJMP_WRAPPER(longjmp)
LONGJMP_WRAPPER(_longjmp)
LONGJMP_WRAPPER(siglongjmp)
LONGJMP_WRAPPER(__longjmp_chk)

void *wrapper_makecontext(const struct hooked_call *call, ucontext_t *const *arguments)
{
    (void)call;
    graph_note_context_stack((uintptr_t)arguments[0]->uc_stack.ss_sp, arguments[0]->uc_stack.ss_size);
    return loader_next(WRAPPED_makecontext);
}

/* Only makecontext() needs `uc_stack` to be set, so it counts only if it is plausible and holds the stack
 * pointer. */
static void switch_context(const struct hooked_call *call, const ucontext_t *saved, const ucontext_t *context)
{
    uintptr_t to = arch_context_stack_pointer(context);
    uintptr_t start = (uintptr_t)context->uc_stack.ss_sp;
    size_t size = context->uc_stack.ss_size;
    size = to - start < size && size <= CONTEXT_STACK_MAX_BYTES ? size : 0;
    switches_intercept((struct stack_switch){arch_entry_stack_pointer(call), to, size ? start : 0, size,
                                             (uintptr_t)saved, .to_context = (uintptr_t)context});
    struct thread *thread = thread_if_any();
    if (!thread)
        return;
    thread->context_stack_bytes = 0;
    SIGNAL_FENCE();
    thread->context_stack = start;
    SIGNAL_FENCE();
    thread->context_stack_bytes = size;
}

void *wrapper_setcontext(const struct hooked_call *call, ucontext_t *const *arguments)
{
    sent_signals_note_jump();
    switch_context(call, NULL, arguments[0]);
    return loader_next(WRAPPED_setcontext);
}

void *wrapper_swapcontext(const struct hooked_call *call, ucontext_t *const *arguments)
{
    switch_context(call, arguments[0], arguments[1]);
    return loader_next(WRAPPED_swapcontext);
}

EXPORTED int pthread_setname_np(pthread_t thread, const char *name)
{
    /* The thread may end as soon as it sees its new name, so its TLS is written first. */
    if (__builtin_strlen(name) < THREAD_NAME_BYTES)
        thread_rename(thread, name);
    return NEXT(pthread_setname_np)(thread, name);
}

EXPORTED int sigaltstack(const stack_t *stack, stack_t *old)
{
    int result = NEXT(sigaltstack)
                     ? NEXT(sigaltstack)(stack, old)
                     : (int)system_call_with_errno((long[7]){SYS_sigaltstack, (long)stack, (long)old});
    if (result == 0 && stack && !tls.vforks) {
        tls.signal_stack = (uintptr_t)stack->ss_sp;
        tls.signal_stack_bytes = stack->ss_flags & SS_DISABLE ? 0 : stack->ss_size;
    }
    return result;
}

void *wrapper__exit(void)
{
    process_end();
    return loader_next(WRAPPED__exit);
}

void *wrapper__Exit(void)
{
    return wrapper__exit();
}

/* The child runs on the parent's stack and overwrites it, so the return address is kept in TLS. */
void *wrapper_before_vfork(uintptr_t return_address)
{
    void *next = loader_next(WRAPPED_vfork);
    thread_lend_tls();
    uint32_t level = tls.vforks++;
    SIGNAL_FENCE();
    tls.vfork_returns[level % VFORK_NESTING] = return_address;
    return next;
}

uintptr_t wrapper_after_vfork(int result)
{
    uintptr_t return_address = tls.vfork_returns[(tls.vforks - 1) % VFORK_NESTING];
    SIGNAL_FENCE();
    if (result != 0) {
        tls.vforks--;
        thread_reclaim_tls();
    }
    return return_address;
}

EXPORTED int clone(int (*run)(void *), void *stack, int flags, void *argument, ...)
{
    va_list list;
    va_start(list, argument);
    pid_t *parent_tid = va_arg(list, pid_t *);
    void *child_tls = va_arg(list, void *);
    pid_t *child_tid = va_arg(list, pid_t *);
    va_end(list);

    bool shares_tls = (flags & CLONE_VM) && !(flags & CLONE_SETTLS);
    if (shares_tls)
        thread_lend_tls();
    int result = NEXT(clone)(run, stack, flags, argument, parent_tid, child_tls, child_tid);
    /* Without CLONE_VFORK there is no telling when the child is gone, so the caller's TLS stays lent. */
    if (shares_tls && (result < 0 || (flags & CLONE_VFORK)))
        thread_reclaim_tls();
    return result;
}
