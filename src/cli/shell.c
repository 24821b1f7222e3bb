#include "base/io.h"
#include "cli/cli.h"
#include "control/access.h"
#include "mount/disguise.h"
#include "mount/server.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

static _Noreturn void become_command(char *const *arguments, const struct live_trail *live,
                                     const sigset_t *mask)
{
    struct error error;
    if (disguise_seal(&error) < 0)
        _exit(fail_with(STATUS_FAILED, &error));
    setenv(TRAIL_NAME_VARIABLE, live->name, true);
    setenv(TRAIL_DIRECTORY_VARIABLE, live->directory, true);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(arguments[0], arguments);
    int failure = errno;
    say("cannot run %s: %s", arguments[0], strerror(failure));
    _exit(status_for_launch(-failure));
}

/* The terminal's own signals reach the command without help. */
static int serve_until_it_ends(struct server *server, pid_t child, const sigset_t *held)
{
    AUTO_CLOSE int signals = signalfd(-1, held, SFD_CLOEXEC);
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (server && !server_run(server, signals)) {
            server_destroy(server);
            server = NULL;
        }
        struct signalfd_siginfo info;
        if (read(signals, &info, sizeof info) == sizeof info && info.ssi_signo != SIGCHLD &&
            (info.ssi_code != SI_KERNEL || info.ssi_signo == SIGHUP))
            kill(child, (int)info.ssi_signo);
    }
    if (server)
        server_destroy(server);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static int run(int argc, char **argv)
{
    const char *name = take_trail_flag(&shell_command, argc, argv);
    char *shell = getenv("SHELL");
    char *const plain[] = {shell && *shell ? shell : "/bin/sh", NULL};
    struct error error;
    struct live_trail live;
    struct server *server;
    bool created;
    if (access_open_or_create(&live, name, NULL, &created, &error) < 0 || disguise_enter(&error) < 0 ||
        server_create(&live, TRACING_DIRECTORY, true, &server, &error) < 0)
        return fail_with(STATUS_FAILED, &error);

    static const int signals[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigset_t held;
    sigset_t before;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&held, signals[i]);
    sigprocmask(SIG_BLOCK, &held, &before);
    signal(SIGCHLD, SIG_DFL);
    if (optind == argc && isatty(STDERR_FILENO))
        say("in this shell, " TRACING_DIRECTORY " is the live trail '%s'; 'exit' leaves it", live.name);
    pid_t child = fork();
    if (child == 0)
        become_command(optind < argc ? argv + optind : plain, &live, &before);
    if (child > 0)
        return serve_until_it_ends(server, child, &held);
    say("cannot start the command: %s", strerror(errno));
    server_destroy(server);
    return STATUS_FAILED;
}

const struct command shell_command = {
    .name = "shell",
    .summary = "start a shell in which /sys/kernel/tracing is a live trail",
    .run = run,
    .help = "usage: ftrail shell [-t NAME] [-- CMD [ARGUMENT]...]\n"
            "\n"
            "Starts $SHELL, or CMD, with the trail as /sys/kernel/tracing and /sys/kernel/debug/tracing, so "
            "that\n"
            "ftrace scripts and trace-cmd work on it. The kernel's own tracing and sysctls are out of reach "
            "there.\n"
            "It makes the trail if there is none, and exits with CMD's status.\n"
            "\n" TRAIL_HELP "\n"
            "example: ftrail shell -- trace-cmd record -p function_graph -g handle_request sleep 1\n",
};
