/* What the commands that read a trail share: their input, and the flags that narrow it. */
#pragma once

#include "cli/cli.h"
#include "cli/debug_search.h"
#include "read/files/inputs.h"
#include "read/narrow.h"

enum {
    FLAG_FUNCTION = 0x100,
    FLAG_THREAD,
    FLAG_FROM,
    FLAG_TO,
    FLAG_MIN_DURATION,
    FLAG_NO_PAGER,
    FLAG_DEBUG_DIR,
    FLAG_LINES,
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
    {"debug-dir", required_argument, NULL, FLAG_DEBUG_DIR}, \
    {"lines", no_argument, NULL, FLAG_LINES}, \
    {"no-pager", no_argument, NULL, FLAG_NO_PAGER}
// clang-format on

/* The start of a reader's short flags, for next_flag(). */
#define READING_SHORT_FLAGS ":ht:e:f:"

#define READING_INPUT_HELP                                                                                   \
    "  FILE                 a saved trail (trace.trail), a trace.dat or ftrace's text; - is standard "       \
    "input\n"                                                                                                \
    "                       several files, or a directory's *.trail, are read as one trace\n"                \
    "  -t NAME              read a live trail instead, or with NAME/INSTANCE one of its instances\n"

#define READING_HELP                                                                                         \
    READING_INPUT_HELP                                                                                       \
    "  --function GLOB      only these calls, and what they call\n"                                          \
    "  --thread TID|NAME    only these threads\n"                                                            \
    "  -e EVENT             only these events, and the calls around them: SYSTEM:NAME, a name or a glob\n"   \
    "  -f FILTER            of the last -e, only those that match: 'cents > 100'\n"                          \
    "  --from TIME          a timestamp as report prints it, a time since the first record (5ms), or the\n"  \
    "                       wall clock (14:02:05.123, or a date and time from a log)\n"                      \
    "  --to TIME            likewise; 14:02:05 takes in all of that second\n"                                \
    "  --min-duration TIME  only calls that last this long (50us)\n"                                         \
    "  --lines              show the file and line of each function and call site\n" DEBUG_DIR_HELP          \
    "  --no-pager           print straight to the terminal\n"

/* Set `command` and zero the rest. */
struct reading {
    const struct command *command;
    const char *live_name;
    char *functions;
    char *threads;
    ARRAY(struct event_request) events;
    struct narrowing_request request;
    bool no_pager;
    bool wants_wall_clock;
    bool shows_caveats_itself;
    bool shows_lines;
    struct trace trace;
    struct narrowing *narrowing;
};

/* Takes one of READING_FLAGS or READING_SHORT_FLAGS. */
void reading_take_flag(struct reading *reading, int flag);

/* The remaining arguments, or else the default file. */
struct path_list reading_paths(int argc, char **argv);
/* Opens the input that the remaining arguments name. Returns 0, or an exit status, having said why. */
int reading_open(struct reading *reading, int argc, char **argv);
/* Has the names and lines of a trace looked up in debug files. reading_open() does so for its own. */
void reading_use_debug_files(const struct reading *reading, struct trace *trace);
/* Says how many records were lost. It is for the views that do not show each loss where it happened. */
void reading_say_losses(const struct trace *trace);
/* Prints the trace's caveats, and closes it. */
void reading_close(struct reading *reading);
