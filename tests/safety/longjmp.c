/* longjmp out of shallow and very deep calls, and out of a signal handler on its own stack. */
#include "program.h"

#include <setjmp.h>
#include <signal.h>

static sigjmp_buf landing;

LEAF(afterwards)
LEAF(at_the_end)

TRACED void handler(int number)
{
    siglongjmp(landing, number);
}

TRACED void descend(int depth, int by_signal)
{
    if (depth > 0)
        descend(depth - 1, by_signal);
    else if (depth == 0 && by_signal)
        raise(SIGUSR1);
    else if (depth == 0)
        siglongjmp(landing, 1);
    WORK();
}

/* Its callee lies below the stack pointer of the calls that the jump ended. */
UNTRACED static void through_untraced(void)
{
    afterwards();
    WORK();
}

TRACED void jump_and_call(int depth, int by_signal)
{
    if (!sigsetjmp(landing, 1))
        descend(depth, by_signal);
    through_untraced();
    WORK();
}

/* The compiler's own jump calls nothing in libc. */
static void *builtin_landing[5];

TRACED void jump_unannounced(void)
{
    __builtin_longjmp(builtin_landing, 1);
}

TRACED void jump_quietly_and_call(void)
{
    if (!__builtin_setjmp(builtin_landing))
        jump_unannounced();
    afterwards();
    WORK();
}

TRACED void jump_and_return(int depth)
{
    if (!sigsetjmp(landing, 1))
        descend(depth, 0);
}

int main(void)
{
    /* In main's frame, so above the calls that the handler interrupts. */
    char stack[65536];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    for (int round = 0; round < 300; round++) {
        int depth = round % 100 < 98 ? round % 5 : 900;
        jump_and_call(depth, round % 2);
        jump_and_return(depth);
        jump_quietly_and_call();
    }
    at_the_end();
    EXPECT_CALLS(afterwards, 600);
    EXPECT_CALLS(handler, 150);
    EXPECT_DEPTH(afterwards, 2);
    EXPECT_ONCE_AT(at_the_end, 1);
    return 0;
}
