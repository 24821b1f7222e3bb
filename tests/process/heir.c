/*
 * "give CMD..." sets up what an exec keeps and a fork does not, and becomes CMD. "check" looks for all of it.
 */
#include "program.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>

#define LONG_SECONDS 1000

static void give(char **command)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    setenv("LISTEN_PID", pid, 1);
    CHECK(fcntl(open("lock", O_RDWR | O_CREAT, 0600), F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0);
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = LONG_SECONDS}, NULL) == 0);
    alarm(LONG_SECONDS);
    execvp(command[0], command);
}

int main(int argc, char **argv)
{
    if (argc > 2)
        give(argv + 2);
    struct itimerval timer;
    int death_signal = 0;
    CHECK(getitimer(ITIMER_PROF, &timer) == 0 && timer.it_value.tv_sec > 0);
    CHECK(alarm(0) > 0);
    CHECK(prctl(PR_GET_PDEATHSIG, &death_signal) == 0 && death_signal == SIGKILL);
    const char *pid = getenv("LISTEN_PID");
    CHECK(pid && strtol(pid, NULL, 10) == getpid());

    /* Once the peer has seen this end close, the recorder has closed all that it is going to. */
    close(1);
    while (access("seen", F_OK) < 0)
        usleep(1000);
    struct flock lock = {.l_type = F_WRLCK};
    CHECK(fcntl(open("lock", O_RDWR), F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK);
    return 0;
}
