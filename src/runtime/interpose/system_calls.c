/*
 * The wrappers of syscall(), prctl() and the other calls by which a program confines itself or changes its
 * rights. They tell core/confinement.h of each call before it is made, and stop the control thread where that
 * is needed.
 */
#include "arch/call.h"
#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/core/loader.h"
#include "runtime/core/thread.h"
#include "runtime/fetch/constants.h"
#include "runtime/interpose/exec.h"
#include "runtime/interpose/memory_lock.h"
#include "runtime/trail/control_thread.h"
#include "runtime/waits/thread_calls.h"

#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/*
 * These need the process to have one thread, or change what the calling thread alone may do. A control thread
 * that kept other rights than the program's would be a hole in its sandbox, and would make setuid() abort.
 */
static bool needs_control_thread_stopped(const long *words)
{
    static const int numbers[] = {
        SYS_unshare,   SYS_setns,    SYS_capset,   SYS_seccomp,  SYS_landlock_restrict_self,
        SYS_setuid,    SYS_setgid,   SYS_setreuid, SYS_setregid, SYS_setresuid,
        SYS_setresgid, SYS_setgroups};
    static const int options[] = {PR_SET_SECCOMP,  PR_SET_KEEPCAPS,     PR_SET_SECUREBITS,
                                  PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS, PR_CAP_AMBIENT};
    bool is_prctl = words[0] == SYS_prctl;
    for (size_t i = 0; i < (is_prctl ? COUNT_OF(options) : COUNT_OF(numbers)); i++)
        if (is_prctl ? (int)words[1] == options[i] : words[0] == numbers[i])
            return true;
    return false;
}

/* `words` are a system call's number and arguments. A static program has no other `function` to call. */
static long call(enum wrapped function, const long words[7])
{
    bool was_stopped = needs_control_thread_stopped(words) && control_thread_stop();
    confinement_notice_call(words);
    long (*next)(long, long, long, long, long, long, long) = loader_next(function);
    const long *given = words + (function != WRAPPED_syscall);
    long result = next ? next(given[0], given[1], given[2], given[3], given[4], given[5], words[6])
                       : system_call_with_errno(words);
    if (was_stopped)
        control_thread_start();
    return result;
}

static long call_syscall(long number, long first, long second, long third, long fourth, long fifth,
                         long sixth)
{
    return call(WRAPPED_syscall, (long[]){number, first, second, third, fourth, fifth, sixth});
}

/*
 * Returns the function that the assembly jumps to. Most calls go straight to libc, since one that clones or
 * switches stacks must find no frame of the runtime's.
 */
void *wrapper_syscall(const struct hooked_call *call, const long *words)
{
    (void)call;
    constants_notice_call(words);
    if ((words[0] == SYS_execve || words[0] == SYS_execveat) && loader_next(WRAPPED_syscall))
        return exec_system_call;
    if (words[0] == SYS_mlockall && loader_next(WRAPPED_syscall))
        return memory_lock_system_call;
    if (needs_control_thread_stopped(words) || !loader_next(WRAPPED_syscall))
        return call_syscall;
    if (words[0] == SYS_exit)
        control_thread_may_be_last();
    confinement_notice_call(words);
    void *recording = waits_notice_system_call(words);
    return recording ? recording : loader_next(WRAPPED_syscall);
}

EXPORTED int prctl(int option, ...)
{
    long words[7] = {SYS_prctl, option};
    va_list list;
    va_start(list, option);
    for (size_t i = 2; i < 6; i++)
        words[i] = va_arg(list, long);
    va_end(list);
    int result = (int)call(WRAPPED_prctl, words);
    if (result == 0 && option == PR_SET_NAME && !tls.vforks)
        thread_rename((pthread_t)__builtin_thread_pointer(), (const char *)words[2]);
    return result;
}

EXPORTED int unshare(int flags)
{
    return (int)call(WRAPPED_unshare, (long[7]){SYS_unshare, flags});
}

EXPORTED int setns(int fd, int type)
{
    return (int)call(WRAPPED_setns, (long[7]){SYS_setns, fd, type});
}

EXPORTED int capset(void *header, const void *data)
{
    return (int)call(WRAPPED_capset, (long[7]){SYS_capset, (long)header, (long)data});
}
