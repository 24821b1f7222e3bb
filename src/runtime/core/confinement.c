#include "runtime/core/confinement.h"

#include "arch/patch.h"
#include "launch/system_calls.h"
#include "runtime/core/state.h"
#include "runtime/hooks/writer.h"
#include "runtime/interpose/exec.h"
#include "runtime/interpose/resource_limits.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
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

bool confinement_surely_allows(int number)
{
    return confinement_allows(number) && !LOAD(signs->has_own_call) && !LOAD(signs->expects_filter);
}

/* A large library has tens of megabytes of code, so it is read once, and only around its few system calls
 * twice. */
static void examine_code(const uint8_t *code, size_t size)
{
    unsigned calls = 0;
    bool installs_filter = false;
    for (size_t end = 0; (end = system_call_next(code, size, end));) {
        size_t start = excess_over(end, FILTER_CALL_SPAN_BYTES);
        calls |= system_calls_before(code, size, end);
        installs_filter = installs_filter || arch_installs_filter(code + start, end - start);
    }
    if (calls & OWN_EXEC)
        exec_withdraw_entry();
    if (installs_filter) {
        runtime_stop_padding();
        STORE(signs->has_own_call, true);
    }
}

void confinement_examine(const struct elf_file *file)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        struct cursor code =
            segment->p_type == PT_LOAD ? elf_bytes_at(file, segment->p_vaddr, PF_X) : (struct cursor){0};
        examine_code(code.at, cursor_left(&code));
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

/*
 * Runs the filter for one system call. If the answer depends on more than the call's number and the CPU, the
 * call counts as not allowed.
 */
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
        /*
         * A program that this one starts must get the unpadded limits, and the exec wrappers could no longer
         * make the system calls for that.
         */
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

void confinement_notice_call(const long *words)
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
