/* Runs a command, and prints all that a parent can learn of it. */
#include "program.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void note_signal(int number)
{
    (void)number;
    if (write(1, "got SIGUSR1\n", 12) < 0)
        abort();
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    signal(SIGUSR1, note_signal);
    /* It adopts orphans, and like some first processes of containers, never reaps them. */
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGINT, SIG_DFL);
        signal(SIGQUIT, SIG_DFL);
        setpgid(0, 0);
        execvp(argv[1], argv + 1);
        abort();
    }
    int status;
    while (waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status))
        dprintf(1, "stopped by %d\n", WSTOPSIG(status));
    if (WIFSIGNALED(status))
        dprintf(1, "killed by %d%s\n", WTERMSIG(status), WCOREDUMP(status) ? ", with a core" : "");
    else
        dprintf(1, "exited with %d\n", WEXITSTATUS(status));
    return 0;
}
