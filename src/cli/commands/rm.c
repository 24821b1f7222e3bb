/* "ftrail rm" removes live trails. */
#include "cli/commands/commands.h"
#include "control/access.h"

static int run(int argc, char **argv)
{
    static const struct option longs[] = {HELP_FLAG, {0}};
    if (next_flag(&rm_command, argc, argv, ":h", longs) != -1 || optind == argc)
        usage_error(&rm_command, "name the live trail to remove");
    int status = 0;
    for (int i = optind; i < argc; i++) {
        struct error error;
        if (access_remove(argv[i], &error) < 0)
            status = fail_with(STATUS_FAILED, &error);
    }
    return status;
}

const struct command rm_command = {
    .name = "rm",
    .summary = "remove a live trail",
    .run = run,
    .help =
        "usage: ftrail rm NAME...\n"
        "\n"
        "Removes live trails. Their programs run on, and trace nothing more. Attached ones are detached.\n"
        "\n"
        "example: ftrail rm record-4242\n",
};
