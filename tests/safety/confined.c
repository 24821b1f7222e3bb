/* Closes every descriptor, changes its root, drops its privileges and forbids system calls, calling
 * throughout. */
#include "program.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALLS 30000

#define ALLOW(name)                                                                                          \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

LEAF(leaf)

TRACED void *work(void *unused)
{
    for (int i = 0; i < CALLS; i++)
        leaf();
    return unused;
}

/* Allows only what libc needs for a thread and a fork. */
UNTRACED static void forbid_system_calls(int through_prctl)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(write),
        ALLOW(exit),
        ALLOW(exit_group),
        ALLOW(clone),
        ALLOW(clone3),
        ALLOW(wait4),
        ALLOW(vfork),
        ALLOW(futex),
        ALLOW(rseq),
        ALLOW(set_robust_list),
        ALLOW(rt_sigprocmask),
        ALLOW(madvise),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    long result = through_prctl ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)
                                : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
    SKIP_UNLESS(result == 0);
}

UNTRACED static void work_on_a_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    (void)argv;
    EXPECT_CALLS(leaf, 8 * CALLS);
    EXPECT_CALLS(work, 8);
    SKIP_UNLESS(geteuid() == 0 || unshare(CLONE_NEWUSER) == 0);
    close(0);
    close_range(2, ~0U, 0);
    work(NULL);
    CHECK(chroot(".") == 0 && chdir("/") == 0);
    CHECK(geteuid() != 0 || setuid(65534) == 0);
    prctl(PR_SET_NAME, "renamed");
    work_on_a_thread();
    forbid_system_calls(argc == 1);
    work_on_a_thread();
    pid_t pid = fork();
    work(NULL);
    if (pid == 0)
        _exit(0);
    int status;
    CHECK(waitpid(pid, &status, 0) == pid && status == 0);
    if ((pid = _Fork()) == 0)
        _exit(work(NULL) != NULL);
    CHECK(waitpid(pid, &status, 0) == pid && status == 0);
    if ((pid = vfork()) == 0)      // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        _exit(work(NULL) != NULL); // NOLINT(clang-analyzer-unix.Vfork)
    CHECK(waitpid(pid, &status, 0) == pid && status == 0);
    work(NULL);
    return write(1, "done\n", 5) != 5;
}
