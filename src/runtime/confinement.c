/* The wrappers through which the runtime hears that system calls, or the clock, are about to become fatal. */
#include "runtime/loader.h"
#include "runtime/writer.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void lose_clock(void)
{
    if (!runtime.joined || LOAD(runtime.clock_lost))
        return;
    STORE(runtime.clock_lost, writer_now(&this_thread));
    process_restamp();
}

/* A filter that only makes calls fail is no danger: the runtime copes with failures. */
static bool can_kill(const struct sock_fprog *program)
{
    for (size_t i = 0; program && program->filter && i < program->len; i++) {
        const struct sock_filter *step = &program->filter[i];
        uint32_t action = step->k & SECCOMP_RET_ACTION_FULL;
        if (BPF_CLASS(step->code) == BPF_RET &&
            (BPF_RVAL(step->code) != BPF_K || action == SECCOMP_RET_KILL_PROCESS ||
             action < SECCOMP_RET_ERRNO))
            return true;
    }
    return false;
}

/* Strict mode also makes reading the cycle counter fatal. */
static void notice_seccomp(bool strict, long program)
{
    if (strict)
        lose_clock();
    if (strict || can_kill((const struct sock_fprog *)program))
        STORE(runtime.confined, true);
}

static void notice_prctl(long option, const long *arguments)
{
    if (option == PR_SET_SECCOMP)
        notice_seccomp(arguments[0] == SECCOMP_MODE_STRICT, arguments[1]);
    else if (option == PR_SET_TSC && arguments[0] == PR_TSC_SIGSEGV)
        lose_clock();
}

/* `arguments` are those of syscall(): the number comes first. */
void *wrapper_syscall(const uintptr_t *return_slot, const long *arguments)
{
    (void)return_slot;
    /* libseccomp probes the kernel with calls that must fail: strict mode with flags, and no filter. */
    if (arguments[0] == SYS_seccomp && arguments[1] == SECCOMP_SET_MODE_STRICT && !arguments[2])
        notice_seccomp(true, 0);
    else if (arguments[0] == SYS_seccomp && arguments[1] == SECCOMP_SET_MODE_FILTER)
        notice_seccomp(false, arguments[3]);
    else if (arguments[0] == SYS_prctl)
        notice_prctl(arguments[1], arguments + 2);
    return loader_next(WRAPPED_syscall);
}

EXPORTED int prctl(int option, ...)
{
    long arguments[4];
    va_list list;
    va_start(list, option);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = va_arg(list, long);
    va_end(list);
    notice_prctl(option, arguments);
    int result = NEXT(prctl)(option, arguments[0], arguments[1], arguments[2], arguments[3]);
    if (result == 0 && option == PR_SET_NAME && !this_thread.vforks)
        thread_rename((pthread_t)__builtin_thread_pointer(), (const char *)arguments[0]);
    return result;
}
