/* "ftrail reset" puts a live trail's settings back to their defaults. */
#include "cli/commands/commands.h"
#include "control/access.h"

static int run(int argc, char **argv)
{
    const char *name = take_trail_flag(&reset_command, argc, argv);
    if (optind < argc)
        usage_error(&reset_command, "name the live trail with -t");
    struct error error;
    struct live_trail live;
    int result = live_open(&live, name, &error);
    if (result == 0) {
        result = access_reset(&live, say_sentence, &error);
        live_close(&live);
    }
    return result < 0 ? fail_with(STATUS_FAILED, &error) : 0;
}

const struct command reset_command = {
    .name = "reset",
    .summary = "put a live trail's settings back to their defaults",
    .run = run,
    .help = "usage: ftrail reset [-t NAME]\n"
            "\n"
            "Puts every setting back to its default, removes the instances and clears the trace. Programs "
            "stay joined.\n"
            "\n" TRAIL_HELP "\n"
            "example: ftrail reset\n",
};
