/* "ftrail get" reads a control file. */
#include "cli/commands/commands.h"
#include "control/access.h"

static int run(int argc, char **argv)
{
    const char *name = take_trail_flag(&get_command, argc, argv);
    if (argc - optind > 1)
        usage_error(&get_command, "give one file, not also '%s'", argv[optind + 1]);
    struct error error;
    struct live_trail live;
    if (live_open(&live, name, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    int result = access_read(&live, optind < argc ? argv[optind] : "", true, stdout, &error);
    live_close(&live);
    return result < 0 ? fail_with(STATUS_FAILED, &error) : 0;
}

const struct command get_command = {
    .name = "get",
    .summary = "read a control file of a live trail",
    .run = run,
    .help = "usage: ftrail get [-t NAME] [FILE]\n"
            "\n"
            "Does what 'cat FILE' would, with no mount. It lists a directory; 'ftrail get README' explains "
            "the files.\n"
            "\n" TRAIL_HELP "\n"
            "example: ftrail get trace_pipe\n",
};
