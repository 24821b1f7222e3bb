#include "attach/launch.h"
#include "cli/selection.h"
#include "control/access.h"
#include "control/program_events.h"

static int change_trail(struct live_trail *live, const struct selection *selection, const char *program,
                        struct error *error)
{
    struct control control;
    int result = control_init(&control, live, span_of(""), true, error);
    if (result < 0)
        return result;
    control.warn = say_sentence;
    control.program = program;
    control.has_warned_of_kernel = true; /* the draft has */
    result = selection_apply(selection, &control, error);
    if (result == 0)
        result = control_commit(&control, error);
    control_deinit(&control);
    return result;
}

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
    AUTO_CONTROL struct control draft;
    control_init_draft(&draft);
    draft.program = launch.program;
    draft.warn = say_sentence;
    if (selection_apply(&selection, &draft, &error) < 0 ||
        program_events_check_filters(launch.program, draft.settings, LISTENER_RINGS, &error) < 0)
        return fail_with(STATUS_USAGE, &error);
    struct live_trail live;
    bool created;
    if (access_open_or_create(&live, live_chosen_name(name), &draft, &created, &error) < 0 ||
        (!created && selection.flags.count && change_trail(&live, &selection, launch.program, &error) < 0))
        return fail_with(STATUS_FAILED, &error);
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
