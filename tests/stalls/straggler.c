/* Handlers stop its quick calls anywhere, make a slow call, and stay until the recorder has saved that. */
#include "program.h"

#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#define INTERRUPTIONS 30

static volatile sig_atomic_t handled;

LEAF(quick_step)

TRACED void request(void)
{
    usleep(2000); // NOLINT(bugprone-signal-handler): it is a system call
    WORK();
}

UNTRACED static void interrupt(int number)
{
    (void)number;
    request();
    usleep(10000); // NOLINT(bugprone-signal-handler): it is a system call
    handled++;
}

int main(void)
{
    signal(SIGALRM, interrupt);
    long calls = 0;
    for (int i = 0; i < INTERRUPTIONS; i++) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
        for (int left = 2000; handled == i && left; left--, calls++)
            quick_step();
        while (handled == i)
            usleep(100);
    }
    printf("%ld\n", calls);
    return 0;
}
