/*
 * Prints each signal that it gets, with its value if it has one, and ends at the highest. With the argument
 * "leave", it first makes a process group of its own.
 */
#include "program.h"

#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    (void)argv;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    CHECK(argc == 1 || setpgid(0, 0) == 0);
    dprintf(1, "ready %d\n", getpid());
    for (;;) {
        siginfo_t info;
        int number = sigwaitinfo(&all, &info);
        if (number == SIGRTMAX)
            return 0;
        if (number > 0 && info.si_code == SI_QUEUE)
            dprintf(1, "%d=%d\n", number, info.si_value.sival_int);
        else if (number > 0)
            dprintf(1, "%d\n", number);
    }
}
