/* "ftrail set" writes a control file. */
#include "cli/commands/commands.h"
#include "control/access.h"

static int run(int argc, char **argv)
{
    static const struct option longs[] = {HELP_FLAG, {"append", no_argument, NULL, 'a'}, {0}};
    struct writing writing = {.mode = WRITE_REPLACE, .warn = say_sentence};
    const char *name = NULL;
    for (int flag; (flag = next_flag(&set_command, argc, argv, "+:hat:", longs)) != -1;) {
        if (flag == 't')
            name = optarg;
        else
            writing.mode = WRITE_APPEND;
    }
    if (optind == argc)
        usage_error(&set_command, "name the file to write");
    writing.path = argv[optind++];
    AUTO_FREE char *text = NULL;
    FILE *line = open_memstream(&text, &writing.text.length);
    for (int i = optind; line && i < argc; i++)
        fprintf(line, "%s%s", i > optind ? " " : "", argv[i]);
    if (!line || fputc('\n', line) < 0 || fclose(line) != 0) {
        say("out of memory");
        return STATUS_FAILED;
    }
    writing.text.start = text;

    struct error error;
    struct live_trail live;
    bool created;
    int result = access_open_or_create(&live, live_chosen_name(name), NULL, &created, &error);
    if (result == 0) {
        result = access_write(&live, &writing, &error);
        live_close(&live);
    }
    return result < 0 ? fail_with(STATUS_FAILED, &error) : 0;
}

const struct command set_command = {
    .name = "set",
    .summary = "write a control file of a live trail",
    .run = run,
    .help = "usage: ftrail set [-t NAME] [-a] FILE [WORD]...\n"
            "\n"
            "Does what 'echo WORD... > FILE' would, with no mount, and makes the trail if there is none. "
            "When it\n"
            "succeeds, the setting is in force in every joined process. If one lags, the setting is stored, "
            "that\n"
            "process is named, and the status is 1. A refused write changes nothing.\n"
            "'ftrail set instances NAME' makes an instance, and '!NAME' removes it.\n"
            "\n" TRAIL_HELP "  -a                    add, as >> does\n"
            "\n"
            "example: ftrail set set_graph_function handle_request\n",
};
