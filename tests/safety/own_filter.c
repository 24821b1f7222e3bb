/* Installs a seccomp filter that kills, with a system call instruction of its own, and then forks. With an
 * argument, it ends by running that program, which must be static. */
#include "program.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

#define PAST_LIBC(number, first, second, third)                                                              \
    ({                                                                                                       \
        long result;                                                                                         \
        __asm__ volatile("xor %%r10d, %%r10d; xor %%r8d, %%r8d; syscall"                                     \
                         : "=a"(result)                                                                      \
                         : "a"(number), "D"(first), "S"(second), "d"(third)                                  \
                         : "rcx", "r8", "r10", "r11", "memory");                                             \
        result;                                                                                              \
    })

LEAF(in_child)

TRACED void split(pid_t (*make_child)(void))
{
    if (make_child() == 0) {
        in_child();
        _exit(0);
    }
    int status = -1;
    wait(&status);
    if (status != 0)
        _exit(1);
}

static pid_t raw_fork(void)
{
    return (pid_t)PAST_LIBC(SYS_clone, SIGCHLD, 0, 0);
}

int main(int count, char **arguments)
{
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  ALLOW(clone),
                                  ALLOW(set_robust_list),
                                  ALLOW(rt_sigprocmask),
                                  ALLOW(wait4),
                                  ALLOW(exit_group),
                                  ALLOW(execve),
                                  BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    EXPECT_CALLS(in_child, 3);
#ifdef HIDDEN_NUMBER
    volatile long number = SYS_seccomp;
    SKIP_UNLESS(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    SKIP_UNLESS(PAST_LIBC(number, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
#else
    SKIP_UNLESS(PAST_LIBC(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0) == 0);
    SKIP_UNLESS(PAST_LIBC(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
#endif
    split(fork);
    split(_Fork);
    split(raw_fork);
    if (count > 1)
        execv(arguments[1], arguments + 1);
    _exit(count > 1);
}
