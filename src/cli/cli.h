/* What all commands share: messages, exit statuses, and the parsing of flags. */
#pragma once

#include "control/control.h"

#include <getopt.h>

#define DEFAULT_FILE "trace.trail"

enum {
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

/* In a command's help, this stands for the names of the tracers. */
#define TRACER_NAMES_MARK "{tracers}"

struct command {
    const char *name;
    const char *summary;
    const char *help;
    int (*run)(int argc, char **argv);
};

void print_command_help(const struct command *command);

/* Each prints one line on standard error, with control characters escaped. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);
void say_sentence(const char *sentence);
void say_once(const char *sentence);             /* unless it has said that before */
void say_nothing_that_starts(const char *start); /* from now on. The text must last */
void say_error(const struct error *error);
/* Says the error, and returns `status`. */
int fail_with(int status, const struct error *error);
/* Says what is wrong with the command line, and exits. */
_Noreturn void usage_error(const struct command *command, const char *format, ...) PRINTF_LIKE(2, 3);

/* getopt_long(), but it answers --help and bad flags itself. `flags` must start with ":" or "+:". */
int next_flag(const struct command *command, int argc, char **argv, const char *flags,
              const struct option *longs);

#define HELP_FLAG                                                                                            \
    {                                                                                                        \
        "help", no_argument, NULL, 'h'                                                                       \
    }

#define TRAIL_HELP "  -t NAME               the live trail ($FTRAIL_NAME, else default)\n"

#define FORCE_HELP "  --force               attach in spite of a risk that a refusal has named\n"

/* Parses a process id, or exits with a usage error. */
pid_t take_pid(const struct command *command, const char *text);

/* Parses the flags of a command whose only flag is -t. Returns the trail's name. */
const char *take_trail_flag(const struct command *command, int argc, char **argv);

/* Opens "NAME", or "NAME/INSTANCE", to read it. */
int open_live_instance(struct live_trail *live, struct control *control, const char *name,
                       struct error *error);

/* The exit status for a command that could not be started. */
int status_for_launch(int failure);
/* Flushes standard output. Returns the exit status, having said why if it failed. */
int finish_output(void);
/* The exit status for what output_destroy() has returned. It says why if that is a failure. */
int status_of_output(int failure);
