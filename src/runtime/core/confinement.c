/* The wrappers through which the runtime hears that the program is about to confine itself. */
#include "runtime/core/confinement.h"

#include "arch/call.h"
#include "arch/patch.h"
#include "base/system_call.h"
#include "launch/system_calls.h"
#include "runtime/core/loader.h"
#include "runtime/core/state.h"
#include "runtime/hooks/writer.h"
#include "runtime/interpose/exec.h"
#include "runtime/interpose/memory_lock.h"
#include "runtime/interpose/resource_limits.h"
#include "runtime/trail/control_thread.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static struct seccomp_signs *const signs = &core_state.seccomp;

bool confinement_is_likely(void)
{
    return LOAD(runtime.confined) || LOAD(signs->has_own_call);
}

bool confinement_is_possible(void)
{
    return confinement_is_likely() || LOAD(signs->expects_filter);
}

bool confinement_allows(int number)
{
    return !LOAD(signs->is_forbidden[number]);
}

void confinement_examine(const struct elf_file *file)
{
    for (const Elf64_Phdr *segment = file->segments; segment < file->segments + file->segment_count;
         segment++) {
        struct cursor code =
            segment->p_type == PT_LOAD ? elf_bytes_at(file, segment->p_vaddr, PF_X) : (struct cursor){0};
        if (system_calls_in(code.at, cursor_left(&code)) & OWN_EXEC)
            exec_withdraw_entry();
        if (arch_installs_filter(code.at, cursor_left(&code))) {
            runtime_stop_padding();
            STORE(signs->has_own_call, true);
        }
    }
}

static void lose_clock(void)
{
    if (!runtime.joined || LOAD(runtime.clock_lost))
        return;
    for (unsigned instance = 0; instance < INSTANCE_LIMIT; instance++)
        runtime.instances[instance].last_tick = writer_now(thread_if_any(), instance);
    STORE_RELEASE(runtime.clock_lost, true);
    process_new_generation();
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

static bool jump_is_taken(const struct sock_filter *step, uint32_t value)
{
    switch (BPF_OP(step->code)) {
    case BPF_JEQ:
        return value == step->k;
    case BPF_JGT:
        return value > step->k;
    case BPF_JGE:
        return value >= step->k;
    default:
        return value & step->k;
    }
}

/* Runs the filter. An answer that depends on more than the call's number and the CPU counts as no. */
static bool always_allows(const struct sock_fprog *program, uint32_t number)
{
    uint32_t value = 0;
    for (size_t i = 0; i < program->len; i++) {
        const struct sock_filter *step = &program->filter[i];
        bool loads = step->code == (BPF_LD | BPF_W | BPF_ABS);
        if (loads && step->k == offsetof(struct seccomp_data, nr))
            value = number;
        else if (loads && step->k == offsetof(struct seccomp_data, arch))
            value = SECCOMP_ARCH;
        else if (step->code == (BPF_JMP | BPF_JA))
            i += step->k;
        else if (BPF_CLASS(step->code) == BPF_JMP && BPF_SRC(step->code) == BPF_K)
            i += jump_is_taken(step, value) ? step->jt : step->jf;
        else
            return step->code == (BPF_RET | BPF_K) &&
                   (step->k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ALLOW;
    }
    return false;
}

/* Strict mode also makes reading the cycle counter fatal. */
static void notice_seccomp(bool strict, long program)
{
    if (strict)
        lose_clock();
    if (program)
        STORE(signs->expects_filter, false);
    if (strict || can_kill((const struct sock_fprog *)program)) {
        /* Its programs must get the limits that it has set, and an exec could no longer see to that. */
        runtime_stop_padding();
        for (uint32_t number = 0; number < SYSTEM_CALL_LIMIT; number++)
            if (strict || !always_allows((const struct sock_fprog *)program, number))
                STORE(signs->is_forbidden[number], true);
        STORE(runtime.confined, true);
    }
}

static void notice_prctl(long option, const long *arguments)
{
    if (option == PR_SET_SECCOMP)
        notice_seccomp(arguments[0] == SECCOMP_MODE_STRICT, arguments[1]);
    else if (option == PR_SET_NO_NEW_PRIVS)
        STORE(signs->expects_filter, true);
    else if (option == PR_SET_TSC && arguments[0] == PR_TSC_SIGSEGV)
        lose_clock();
}

static void notice(const long *words)
{
    /* libseccomp probes the kernel with calls that must fail: strict mode with flags, and no filter. */
    if (words[0] == SYS_seccomp && words[1] == SECCOMP_SET_MODE_STRICT && !words[2])
        notice_seccomp(true, 0);
    else if (words[0] == SYS_seccomp && words[1] == SECCOMP_SET_MODE_FILTER)
        notice_seccomp(false, words[3]);
    else if (words[0] == SYS_prctl)
        notice_prctl(words[1], words + 2);
    else if (words[0] == SYS_unshare || words[0] == SYS_setns)
        STORE(runtime.has_changed_namespaces, true);
}

/*
 * These need the process to have one thread, or change what the calling thread alone may do. A control thread
 * that kept other rights than the program's would be a hole in its sandbox, and would make setuid() abort.
 */
static bool needs_solitude(const long *words)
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
    bool stepped_aside = needs_solitude(words) && control_thread_stop();
    notice(words);
    long (*next)(long, long, long, long, long, long, long) = loader_next(function);
    const long *given = words + (function != WRAPPED_syscall);
    long result = next ? next(given[0], given[1], given[2], given[3], given[4], given[5], words[6])
                       : system_call_with_errno(words);
    if (stepped_aside)
        control_thread_start();
    return result;
}

static long carry_out(long number, long first, long second, long third, long fourth, long fifth, long sixth)
{
    return call(WRAPPED_syscall, (long[]){number, first, second, third, fourth, fifth, sixth});
}

/* Most calls go straight on: one that clones or switches stacks must find no frame of ours. */
void *wrapper_syscall(const struct hooked_call *call, const long *words)
{
    (void)call;
    if ((words[0] == SYS_execve || words[0] == SYS_execveat) && loader_next(WRAPPED_syscall))
        return exec_system_call;
    if (words[0] == SYS_mlockall && loader_next(WRAPPED_syscall))
        return memory_lock_system_call;
    if (needs_solitude(words) || !loader_next(WRAPPED_syscall))
        return carry_out;
    if (words[0] == SYS_exit)
        control_thread_may_be_last();
    notice(words);
    return loader_next(WRAPPED_syscall);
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
