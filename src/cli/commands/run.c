/* "ftrail run" becomes a program that is joined to a live trail. */
#include "cli/commands/commands.h"
#include "cli/selection.h"
#include "cli/untraced.h"
#include "launch/launch.h"

static int run(int argc, char **argv)
{
    static const struct option longs[] = {HELP_FLAG, SELECTION_FLAGS, {0}};
    AUTO_SELECTION struct selection selection = {.command = &run_command};
    const char *name = NULL;
    for (int flag; (flag = next_flag(&run_command, argc, argv, "+:ht:" SELECTION_LETTERS, longs)) != -1;) {
        if (flag == 't')
            name = optarg;
        else
            selection_take(&selection, flag);
    }
    if (optind == argc)
        usage_error(&run_command, "name the program to run");

    struct error error;
    struct launch launch;
    int result = launch_init(&launch, argv + optind, &error);
    if (result < 0)
        return fail_with(status_for_launch(result), &error);
    run_untraced_if_limited(&launch, false);
    selection.launch = &launch;
    struct live_trail live;
    int status = selection_open_trail(&selection, name, launch.program, &live);
    if (status)
        return status;
    enum untraced_reason refusal = launch_find_refusal(&launch, &live);
    if (refusal)
        say("%s%s runs untraced: %s", refusal == UNTRACED_CHILDREN ? "any program started by " : "",
            launch.arguments[0], untraced_explain(refusal));
    return fail_with(status_for_launch(launch_become(&launch, &live, &error)), &error);
}

const struct command run_command = {
    .name = "run",
    .summary = "become a program, joined to a live trail",
    .run = run,
    .help =
        "usage: ftrail run [-t NAME] [FLAG]... [--] CMD [ARGUMENT]...\n"
        "\n"
        "Becomes CMD, joined to a live trail, which is made if there is none. With no flag it changes no\n"
        "setting, so a new trail traces nothing until 'ftrail set', 'mount' or 'shell' says so.\n"
        "\n" TRAIL_HELP SELECTION_HELP "\n"
        "example: ftrail run -e server ./server\n",
};
