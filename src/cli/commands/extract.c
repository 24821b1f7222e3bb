/* "ftrail extract" saves what a live trail holds. */
#include "cli/commands/commands.h"
#include "cli/saving.h"
#include "probe/result_types.h"
#include "shm/live.h"

#include <string.h>
#include <unistd.h>

static int save(const struct live_instance *instance, const char *path)
{
    struct output_file file = {.fd = STDOUT_FILENO};
    bool to_stdout = strcmp(path, "-") == 0;
    if (!to_stdout && open_output_file(&file, path))
        return STATUS_FAILED;
    path = to_stdout ? path : file.name;
    result_types_publish(instance);
    struct recorder_totals totals = recorder_copy(instance, file.fd, instance->live->name);
    if (totals.failure)
        output_file_discard(&file);
    int failure = totals.failure ? totals.failure : output_file_close(&file);
    if (failure) {
        say("cannot write %s: %s; choose another file with -o", path, strerror(-failure));
        return STATUS_FAILED;
    }
    if (!to_stdout)
        say_saved(&totals, path, "the rings no longer held them");
    return 0;
}

static int run(int argc, char **argv)
{
    static const struct option longs[] = {
        HELP_FLAG, {"output", required_argument, NULL, 'o'}, {"snapshot", no_argument, NULL, 's'}, {0}};
    bool wants_snapshot = false;
    const char *name = NULL;
    const char *path = DEFAULT_FILE;
    for (int flag; (flag = next_flag(&extract_command, argc, argv, ":ht:o:s", longs)) != -1;) {
        if (flag == 's')
            wants_snapshot = true;
        else if (flag == 't')
            name = optarg;
        else
            path = optarg;
    }
    if (optind < argc)
        usage_error(&extract_command, "name the live trail with -t, and the file with -o");

    struct error error;
    struct live_trail live;
    struct control control;
    if (open_live_instance(&live, &control, live_chosen_name(name), &error) < 0)
        return fail_with(STATUS_FAILED, &error);
    int status = STATUS_FAILED;
    if (live_instance_view(control.instance, wants_snapshot))
        status = save(control.instance, path);
    else
        say("live trail '%s' has no snapshot; 'ftrail set snapshot 1' takes one", live.name);
    control_deinit(&control);
    live_close(&live);
    return status;
}

const struct command extract_command = {
    .name = "extract",
    .summary = "save what a live trail holds",
    .run = run,
    .help = "usage: ftrail extract [-t NAME] [-o FILE] [-s]\n"
            "\n"
            "Saves what the rings of a live trail hold, also when its programs or its recorder are dead.\n"
            "\n"
            "  -t NAME  the live trail ($FTRAIL_NAME, else default), or NAME/INSTANCE\n"
            "  -o FILE  where to save it (trace.trail), or - for standard output\n"
            "  -s       save its snapshot instead\n"
            "\n"
            "example: ftrail extract -t record-4242 -o rest.trail\n",
};
