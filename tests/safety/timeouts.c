/* A timer's handler jumps out of whatever it interrupts, which is mostly a hook. */
#include "program.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

static sigjmp_buf landing;

LEAF(leaf)
LEAF(at_the_end)

TRACED void timeout(int number)
{
    siglongjmp(landing, number);
}

TRACED void spin_until_timeout(void)
{
    if (sigsetjmp(landing, 1))
        return;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 50}}, NULL);
    for (;;)
        leaf();
}

int main(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = timeout}, NULL);
    for (int round = 0; round < 500; round++)
        spin_until_timeout();
    at_the_end();
    return 0;
}
