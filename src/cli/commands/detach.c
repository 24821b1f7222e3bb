/* "ftrail detach" takes a process out of a live trail. */
#include "attach/attach.h"
#include "cli/commands/commands.h"

static int run(int argc, char **argv)
{
    const char *name = take_trail_flag(&detach_command, argc, argv);
    if (argc - optind != 1)
        usage_error(&detach_command, "name one process, by its id");
    pid_t pid = take_pid(&detach_command, argv[optind]);
    struct error error;
    struct live_trail live;
    if (live_open(&live, name, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    int result = detach_processes(&live, pid, &error);
    live_close(&live);
    if (result == 0)
        error_format(&error,
                     "process %d is not in live trail '%s'; 'ftrail ls' lists the trails, and -t names one",
                     pid, name);
    return result > 0 ? 0 : fail_with(STATUS_FAILED, &error);
}

const struct command detach_command = {
    .name = "detach",
    .summary = "take a process out of a live trail, and restore its code",
    .run = run,
    .help = "usage: ftrail detach [-t NAME] PID\n"
            "\n"
            "Takes a process out of a live trail, and puts its original code back. Calls in flight return as "
            "usual.\n"
            "The trail keeps what was recorded.\n"
            "\n" TRAIL_HELP "\n"
            "example: ftrail detach 4242\n",
};
