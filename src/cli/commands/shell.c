/* "ftrail shell" runs a shell in which /sys/kernel/tracing is a live trail. */
#include "base/io.h"
#include "cli/commands/commands.h"
#include "control/access.h"
#include "fuse/mount_namespace.h"
#include "fuse/server.h"
#include "launch/signal_state.h"
#include "record/relay/inheritance.h"
#include "record/relay/relay.h"

#include <errno.h>
#include <string.h>

static _Noreturn void become_command(char *const *arguments, const struct live_trail *live,
                                     struct signal_state signals)
{
    struct error error;
    if (mount_namespace_seal(&error) < 0)
        _exit(fail_with(STATUS_FAILED, &error));
    setenv(TRAIL_NAME_VARIABLE, live->name, true);
    setenv(TRAIL_DIRECTORY_VARIABLE, live->directory, true);
    inheritance_give();
    signal_state_restore(signals);
    execvp(arguments[0], arguments);
    int failure = errno;
    say("cannot run %s: %s", arguments[0], strerror(failure));
    _exit(status_for_launch(-failure));
}

/* Takes over `server`. */
static int serve_command(struct server *server, char *const *arguments, const struct live_trail *live,
                         struct signal_state signals)
{
    relay_block_signals();
    inheritance_take();
    struct error error;
    struct relay *relay;
    if (relay_create(arguments, &relay, &error) < 0) {
        server_destroy(server);
        return fail_with(STATUS_FAILED, &error);
    }
    pid_t child = fork();
    if (child == 0)
        become_command(arguments, live, signals);
    if (child > 0) {
        inheritance_close_descriptors();
        relay_follow(relay, child);
        server_run(server, relay_end_fd(relay));
    } else {
        say("cannot start the command: %s", strerror(errno));
    }
    server_destroy(server);
    int status = relay_finish(relay).status;
    return child < 0 ? STATUS_FAILED : relay_end_like(status);
}

static int run(int argc, char **argv)
{
    struct signal_state signals = signal_state_save();
    static const struct option longs[] = {HELP_FLAG, {0}};
    const char *name = NULL;
    while (next_flag(&shell_command, argc, argv, "+:ht:", longs) != -1)
        name = optarg;
    char *shell = getenv("SHELL");
    char *const plain[] = {shell && *shell ? shell : "/bin/sh", NULL};
    struct error error;
    struct live_trail live;
    struct server *server;
    bool created;
    if (access_open_or_create(&live, live_chosen_name(name), NULL, &created, &error) < 0 ||
        mount_namespace_enter(&error) < 0 ||
        server_create(&live, TRACING_DIRECTORY, true, &server, &error) < 0)
        return fail_with(STATUS_FAILED, &error);

    if (optind == argc && isatty(STDERR_FILENO))
        say("in this shell, " TRACING_DIRECTORY " is the live trail '%s'; 'exit' leaves it", live.name);
    return serve_command(server, optind < argc ? argv + optind : plain, &live, signals);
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
