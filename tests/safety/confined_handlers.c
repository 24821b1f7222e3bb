/* Under a seccomp filter that kills, one handler on a small alternate stack interrupts another. */
#include "program.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

#define TICKS 1000

static char stack[28 * 1024];
static volatile long ticks;

LEAF(leaf)

UNTRACED void tick(int number)
{
    if ((size_t)((char *)&number - stack) >= sizeof stack)
        abort();
    ticks++;
}

UNTRACED void work(int number)
{
    /* With the kernel's frame, this leaves less room than hooks like to have. */
    volatile char kept[4096];
    for (size_t i = 0; i < sizeof kept; i++)
        kept[i] = (char)number;
    for (int i = 0; i < 1000; i++)
        leaf();
    for (size_t i = 0; i < sizeof kept; i++)
        if (kept[i] != number)
            abort();
}

UNTRACED int main(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_ONSTACK}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = work, .sa_flags = SA_ONSTACK}, NULL);
    SKIP_UNLESS(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    SKIP_UNLESS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (ticks < TICKS)
        raise(SIGUSR1);
    return 0;
}
