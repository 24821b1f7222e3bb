/* What the commands share. */
#pragma once

#include "base/error.h"
#include "store/recorder.h"

#include <getopt.h>

#define DEFAULT_FILE "trace.trail"

enum {
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

struct command {
    const char *name;
    const char *summary;
    const char *help;
    int (*run)(int argc, char **argv);
};

extern const struct command record_command;
extern const struct command report_command;
extern const struct command profile_command;
extern const struct command list_command;
extern const struct command extract_command;
extern const struct command ls_command;
extern const struct command rm_command;

/* One line on standard error, with control characters escaped. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);
void say_sentence(const char *sentence);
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

/* `given`, else $FTRAIL_NAME, else "default". */
const char *chosen_trail_name(const char *given);

struct size_text {
    char text[24];
};

struct size_text size_text(uint64_t bytes);

/* The line that ends a recording: calls, losses, size, and what to run next. */
void say_saved(const struct recorder_totals *totals, const char *path, const char *cure_for_loss);
