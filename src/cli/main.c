/* Finds the command that the first argument names, and runs it. The hidden flags here start the helper
 * processes of ftrail itself. */
#include "base/memory.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/complete.h"
#include "cli/untraced.h"
#include "collect/supervisor.h"
#include "control/files/files.h"
#include "probe/signatures.h"
#include "record/output_file.h"
#include "record/relay/signal_monitor.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct command *const commands[] = {
    &record_command,    &info_command,   &report_command, &profile_command, &why_command,    &export_command,
    &symbolize_command, &top_command,    &list_command,   &stat_command,    &hwlat_command,  &run_command,
    &attach_command,    &detach_command, &get_command,    &set_command,     &mount_command,  &shell_command,
    &extract_command,   &ls_command,     &reset_command,  &rm_command,      &doctor_command, NULL,
};

static void print_help(FILE *out)
{
    fputs("usage: ftrail COMMAND [ARGUMENT]...\n\nLinux ftrace for ordinary programs.\n\n", out);
    for (size_t i = 0; commands[i]; i++)
        fprintf(out, "  %-9s  %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'ftrail COMMAND --help' says more. 'ftrail help files' lists the control files, and\n"
          "'ftrail help tracers' the tracers.\n"
          "\n"
          "example: ftrail record ./app && ftrail report\n",
          out);
}

/* Otherwise a trail could be opened as standard error, and get messages written into it. */
static void occupy_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR | O_CLOEXEC);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return STATUS_USAGE;
    }
    const char *name = argv[1];
    if (strcmp(name, "--version") == 0) {
        puts("ftrail " FTRAIL_VERSION);
        return 0;
    }
    if (strcmp(name, SIGNAL_MONITOR_FLAG) == 0) {
        signal_monitor_serve();
        return 0;
    }
    struct error error;
    if (argc == 5 && strcmp(name, COLLECTOR_FLAG) == 0)
        return collector_serve(argv[2], argv[3], (unsigned)strtoul(argv[4], NULL, 10), tracer_collector_of,
                               signatures_serve, &error) < 0
                   ? fail_with(STATUS_FAILED, &error)
                   : 0;
    if (argc > 2 && strcmp(name, COMPLETE_FLAG) == 0) {
        complete_word(commands, argv + 3, (size_t)argc - 3, strtoul(argv[2], NULL, 10));
        return 0;
    }
    bool wants_help = strcmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0;
    if (wants_help && argc == 2) {
        print_help(stdout);
        return 0;
    }

    if (wants_help && strcmp(argv[2], "files") == 0) {
        control_describe_files(stdout);
        return 0;
    }

    if (wants_help && strcmp(argv[2], "tracers") == 0) {
        control_describe_tracers(stdout);
        return 0;
    }

    struct suggestions suggestions = {.wanted = wants_help ? argv[2] : name};
    for (size_t i = 0; commands[i]; i++) {
        if (strcmp(suggestions.wanted, commands[i]->name) == 0) {
            if (!wants_help)
                return run_with_stack(commands[i]->run, argc - 1, argv + 1);
            print_command_help(commands[i]);
            return 0;
        }
        suggestions_offer(&suggestions, commands[i]->name);
    }
    AUTO_FREE char *phrase = suggestions_phrase(&suggestions);
    say("unknown command '%s'%s; see 'ftrail --help'", suggestions.wanted, phrase);
    return STATUS_USAGE;
}

int main(int argc, char **argv)
{
    occupy_standard_descriptors();
    output_file_note_start();
    int status = dispatch(argc, argv);
    /* A command has not succeeded until what it printed has been written. */
    return status ? status : finish_output();
}
