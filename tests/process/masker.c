/*
 * Usage: masker IGNORED BLOCKED COMMAND...   runs the command with those sets of signals, in hexadecimal
 *        masker                              prints its own
 *
 * It goes past glibc's functions, which leave out signals 32 and 33.
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct kernel_action {
    void (*handler)(int);
    uint64_t rest[3];
};

static int print_sets(void)
{
    unsigned long ignored = 0;
    unsigned long blocked = 0;
    for (int number = 1; number < NSIG; number++) {
        struct kernel_action action = {0};
        syscall(SYS_rt_sigaction, number, NULL, &action, sizeof blocked);
        ignored |= (unsigned long)(action.handler == SIG_IGN) << (number - 1);
    }
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, NULL, &blocked, sizeof blocked);
    return printf("ignored %lx, blocked %lx\n", ignored, blocked) < 0;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return print_sets();
    uint64_t ignored = strtoull(argv[1], NULL, 16);
    uint64_t blocked = strtoull(argv[2], NULL, 16);
    for (int number = 1; number < NSIG; number++) {
        struct kernel_action action = {.handler = ignored >> (number - 1) & 1 ? SIG_IGN : SIG_DFL};
        syscall(SYS_rt_sigaction, number, &action, NULL, sizeof blocked);
    }
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof blocked);
    execv(argv[3], argv + 3);
    return 127;
}
