/* "ftrail info" says what a trace is of, what it holds and what it lacks. */
#include "cli/commands/commands.h"
#include "cli/reading.h"
#include "cli/terminal.h"
#include "control/files/options.h"
#include "read/census.h"
#include "views/overview/overview.h"

enum {
    FLAG_JSON = FLAG_FIRST_FREE,
    FLAG_ALL,
    FLAG_CHECK,
};

static int run(int argc, char **argv)
{
    static const struct option longs[] = {
        HELP_FLAG,
        {"json", no_argument, NULL, FLAG_JSON},
        {"all", no_argument, NULL, FLAG_ALL},
        {"check", no_argument, NULL, FLAG_CHECK},
        {"debug-dir", required_argument, NULL, FLAG_DEBUG_DIR},
        {"no-pager", no_argument, NULL, FLAG_NO_PAGER},
        {0},
    };
    struct reading reading = {.command = &info_command, .shows_caveats_itself = true};
    struct overview overview;
    struct overview_view view = {.overview = &overview};
    bool is_json = false;
    for (int flag; (flag = next_flag(&info_command, argc, argv, ":ht:", longs)) != -1;) {
        is_json |= flag == FLAG_JSON;
        view.lists_all |= flag == FLAG_ALL;
        view.is_checked |= flag == FLAG_CHECK;
        reading_take_flag(&reading, flag);
    }
    int status = reading_open(&reading, argc, argv);
    if (status)
        return status;

    struct trace *trace = &reading.trace;
    /* Counting the records unpacks every chunk, which notes any damage. */
    if (view.is_checked)
        census_of(trace, ALL_CPUS);
    overview_init(&overview, trace);
    AUTO_FREE char *options = options_changed(info_options(&trace->info));
    struct screen screen;
    screen_open(&screen, view.lists_all && !is_json && !reading.no_pager);
    view.output = screen.output;
    view.options = options;
    view.clock = trace_clock_name(trace->info.clock);
    (is_json ? overview_print_json : overview_print_text)(&view);
    status = screen_close(&screen);
    overview_deinit(&overview);
    reading_close(&reading);
    return status;
}

const struct command info_command = {
    .name = "info",
    .summary = "say what a trace is of, what it holds and what it lacks",
    .run = run,
    .help = "usage: ftrail info [FLAG]... [FILE]...\n"
            "\n"
            "Shows a trace's command, host, span, settings, functions, events and threads, and all that it\n"
            "lacks. It does not read through the records, so it is quick on a trace of any size.\n"
            "\n" READING_INPUT_HELP
            "  --all                list every thread, module and event, however many there are\n"
            "  --check              read the whole file, to find damage inside its records too\n"
            "  --json               for programs, with every list in full\n" DEBUG_DIR_HELP
            "  --no-pager           print straight to the terminal\n"
            "\n"
            "example: ftrail info --json | jq .lacks\n",
};
