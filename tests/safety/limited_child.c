/* Limits its memory, and starts a shell past the runtime: under a seccomp filter, or with no LD_PRELOAD. */
#include "program.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define COMMAND "ulimit -Sv; ulimit -Hv"

int main(int count, char **arguments)
{
    (void)arguments;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){512 << 20, 512 << 20}) == 0);
    if (count == 1) {
        unsetenv("LD_PRELOAD");
        return system(COMMAND) != 0;
    }
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    SKIP_UNLESS(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    SKIP_UNLESS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
    return execl("/bin/sh", "sh", "-c", COMMAND, NULL);
}
