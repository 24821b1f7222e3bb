/* Handlers that nest, make a tail call, and jump out. */
#include "program.h"

#include <setjmp.h>
#include <signal.h>

static sigjmp_buf back;

LEAF(step)
LEAF(afterwards)

TRACED void inner(int number)
{
    (void)number;
    step();
}

TRACED void outer(int number, siginfo_t *info, void *context)
{
    CHECK(number == SIGUSR1 && info->si_signo == SIGUSR1 && context);
    raise(SIGUSR2);
    step();
    WORK();
}

TRACED void jumper(int number)
{
    siglongjmp(back, number);
}

UNTRACED int main(void)
{
    struct sigaction action = {.sa_sigaction = outer, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && signal(SIGUSR2, inner) == SIG_DFL);
    CHECK(signal(SIGALRM, jumper) == SIG_DFL);
    /* The second time, the hooks have their stubs. */
    for (int turn = 0; turn < 2; turn++) {
        raise(SIGUSR1);
        afterwards();
    }
    if (!sigsetjmp(back, 1))
        raise(SIGALRM);
    afterwards();
    CHECK(sigaction(SIGUSR1, NULL, &action) == 0 && action.sa_sigaction == outer);
    return 0;
}
