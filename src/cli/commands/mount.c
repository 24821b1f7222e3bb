/* "ftrail mount" serves the control files over FUSE. */
#include "cli/commands/commands.h"
#include "control/access.h"
#include "fuse/server.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

static int run(int argc, char **argv)
{
    static const struct option longs[] = {HELP_FLAG, {"foreground", no_argument, NULL, 'f'}, {0}};
    const char *name = NULL;
    bool in_foreground = false;
    for (int flag; (flag = next_flag(&mount_command, argc, argv, ":hft:", longs)) != -1;) {
        in_foreground |= flag == 'f';
        name = flag == 't' ? optarg : name;
    }
    if (argc - optind != 1)
        usage_error(&mount_command, "name one directory to mount on");

    /* The server lives on, and must not keep the caller's pipes open. */
    close_range(STDERR_FILENO + 1, ~0U, 0);
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGHUP);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    struct error error;
    struct live_trail live;
    struct server *server;
    bool created;
    if (access_open_or_create(&live, live_chosen_name(name), NULL, &created, &error) < 0 ||
        server_create(&live, argv[optind], false, &server, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    bool has_failed = !in_foreground && daemon(false, false) < 0;
    if (has_failed)
        say("cannot go into the background: %s", strerror(errno));
    else
        server_run(server, signalfd(-1, &ending, SFD_CLOEXEC));
    server_destroy(server);
    return has_failed ? STATUS_FAILED : 0;
}

const struct command mount_command = {
    .name = "mount",
    .summary = "serve a live trail's control files as a directory",
    .run = run,
    .help =
        "usage: ftrail mount [-t NAME] [-f] DIR\n"
        "\n"
        "Serves the control files on DIR, over FUSE, and makes the trail if there is none. It returns once "
        "they\n"
        "are ready. The server ends at 'fusermount3 -u DIR' or 'umount DIR', or when the trail is removed.\n"
        "\n" TRAIL_HELP "  -f, --foreground      do not return; Ctrl-C unmounts\n"
        "\n"
        "example: ftrail mount tracing && cat tracing/available_events\n",
};
