/* "ftrail attach" joins a running process to a live trail. */
#include "attach/attach.h"
#include "cli/commands/commands.h"
#include "cli/selection.h"
#include "record/diagnostics/diagnostics.h"

enum {
    FLAG_FORCE = 0x100,
};

static int attach_to(const struct target *target, const char *name, const struct selection *selection)
{
    struct error error;
    struct live_trail live;
    AUTO_FREE char *program = string_format("/proc/%d/exe", target->pid);
    int status = selection_open_trail(selection, name, program, &live);
    if (status)
        return status;
    size_t known_notes = diagnostics_count_notes(&live);
    status = attach_process(target, &live, &error) < 0 ? fail_with(STATUS_FAILED, &error) : 0;
    diagnostics_say_notes(&live, known_notes, say_sentence);
    live_close(&live);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option longs[] = {
        HELP_FLAG, SELECTION_FLAGS, {"force", no_argument, NULL, FLAG_FORCE}, {0}};
    AUTO_SELECTION struct selection selection = {.command = &attach_command};
    const char *name = NULL;
    bool force = false;
    for (int flag; (flag = next_flag(&attach_command, argc, argv, ":ht:" SELECTION_LETTERS, longs)) != -1;) {
        if (flag == 't')
            name = optarg;
        else if (flag == FLAG_FORCE)
            force = true;
        else
            selection_take(&selection, flag);
    }
    if (argc - optind != 1)
        usage_error(&attach_command, "name one process, by its id");
    struct error error;
    struct target target;
    if (target_open(&target, take_pid(&attach_command, argv[optind]), force, &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    int status = attach_to(&target, name, &selection);
    target_close(&target);
    return status;
}

const struct command attach_command = {
    .name = "attach",
    .summary = "join a running process to a live trail",
    .run = run,
    .help = "usage: ftrail attach [-t NAME] [FLAG]... PID\n"
            "\n"
            "Loads the runtime into a running process, joins it to a live trail, which is made if there is "
            "none,\n"
            "and lets go of it. With no flag it changes no setting. 'ftrail detach' leaves the process as it "
            "was.\n"
            "\n" TRAIL_HELP FORCE_HELP SELECTION_HELP "\n"
            "example: ftrail attach -p function_graph --budget 5 4242\n",
};
