/* What the commands that read a trail share: their input, and the flags that narrow it. */
#pragma once

#include "cli/cli.h"
#include "read/narrow.h"

enum {
    FLAG_FUNCTION = 0x100,
    FLAG_THREAD,
    FLAG_FROM,
    FLAG_TO,
    FLAG_MIN_DURATION,
    FLAG_NO_PAGER,
    FLAG_FIRST_FREE,
};

// clang-format off
#define READING_FLAGS \
    HELP_FLAG, \
    {"function", required_argument, NULL, FLAG_FUNCTION}, \
    {"thread", required_argument, NULL, FLAG_THREAD}, \
    {"from", required_argument, NULL, FLAG_FROM}, \
    {"to", required_argument, NULL, FLAG_TO}, \
    {"min-duration", required_argument, NULL, FLAG_MIN_DURATION}, \
    {"no-pager", no_argument, NULL, FLAG_NO_PAGER}
// clang-format on

#define READING_HELP                                                                                         \
    "  FILE                 a saved trail (trace.trail), a trace.dat or ftrace's text; - is standard "       \
    "input\n"                                                                                                \
    "  -t NAME              read a live trail instead, or with NAME/INSTANCE one of its instances\n"         \
    "  --function GLOB      only these calls, and what they call\n"                                          \
    "  --thread TID|NAME    only these threads\n"                                                            \
    "  --from TIME          a timestamp as report prints it, or a time since the first record (5ms)\n"       \
    "  --to TIME            likewise\n"                                                                      \
    "  --min-duration TIME  only calls that last this long (50us)\n"                                         \
    "  --no-pager           print straight to the terminal\n"

/* Set `command` and zero the rest. */
struct reading {
    const struct command *command;
    const char *live_name;
    char *functions;
    char *threads;
    struct narrowing_request request;
    bool no_pager;
    struct trace trace;
    struct narrowing *narrowing;
};

/* Takes one of READING_FLAGS, or -t. */
void reading_take_flag(struct reading *reading, int flag);

/* Opens the input that the remaining arguments name. Returns 0, or an exit status, having said why. */
int reading_open(struct reading *reading, int argc, char **argv);
/* Says how many records were lost. It is for the views that do not show each loss where it happened. */
void reading_say_losses(const struct trace *trace);
/* Prints the trace's caveats, and closes it. */
void reading_close(struct reading *reading);
