#include "cli/reading.h"

#include "base/text.h"
#include "cli/interruption.h"
#include "cli/memory_limit.h"
#include "cli/progress.h"
#include "event/glob_syntax.h"
#include "probe/result_types.h"
#include "read/caveats.h"
#include "read/input.h"
#include "read/live_copy.h"
#include "read/wall_clock.h"

#include <inttypes.h>
#include <string.h>

/* A reader is of use without names, so it does not wait long for them. */
#define SERVER_TIMEOUT_S 5

static void add_functions(struct reading *reading, const char *globs)
{
    if (!reading->functions)
        reading->functions = allocate_zeroed(GLOB_LIST_BYTES, 1);
    struct error error;
    if (globs_add(reading->functions, globs, &error) < 0)
        usage_error(reading->command, "%s", error.text);
    if (!reading->functions[0])
        usage_error(reading->command, "the value of --function is empty");
}

static void add_thread(struct reading *reading, const char *thread)
{
    AUTO_FREE char *earlier = reading->threads;
    reading->threads = string_format("%s%s\n", earlier ? earlier : "", thread);
}

static void add_events(struct reading *reading, const char *patterns)
{
    if (!patterns[strspn(patterns, BLANKS ",")])
        usage_error(reading->command, "the value for -e is empty");
    ARRAY_PUSH(reading->events, (struct event_request){.patterns = patterns});
    reading->request.events = reading->events.items;
    reading->request.event_count = reading->events.count;
}

static void add_filter(struct reading *reading, const char *filter)
{
    if (!reading->events.count)
        usage_error(reading->command, "-f filters the -e before it, and there is none");
    if (!filter[strspn(filter, BLANKS)])
        usage_error(reading->command, "the value for -f is empty");
    struct event_request *last = &reading->events.items[reading->events.count - 1];
    for (const struct event_request *given = reading->events.items; given <= last; given++)
        if (given->filter && strcmp(given->patterns, last->patterns) == 0)
            usage_error(reading->command, "an event has one filter; join these with && or ||");
    last->filter = filter;
}

void reading_take_flag(struct reading *reading, int flag)
{
    if (flag == 't')
        reading->live_name = optarg;
    else if (flag == FLAG_FUNCTION)
        add_functions(reading, optarg);
    else if (flag == FLAG_THREAD)
        add_thread(reading, optarg);
    else if (flag == 'e')
        add_events(reading, optarg);
    else if (flag == 'f')
        add_filter(reading, optarg);
    else if (flag == FLAG_FROM)
        reading->request.from = optarg;
    else if (flag == FLAG_TO)
        reading->request.to = optarg;
    else if (flag == FLAG_MIN_DURATION)
        reading->request.min_duration = optarg;
    else if (flag == FLAG_NO_PAGER)
        reading->no_pager = true;
    else if (flag == FLAG_LINES)
        reading->shows_lines = true;
    else if (flag == FLAG_DEBUG_DIR)
        take_debug_dir(reading->command, optarg);
}

void reading_use_debug_files(const struct reading *reading, struct trace *trace)
{
    trace->symbols.shows_lines = reading->shows_lines;
    use_debug_files(&trace->symbols, SERVER_TIMEOUT_S);
}

/* A live trail is read through a copy, so that it holds still. */
static int open_live(struct trace *trace, const char *name, struct error *error)
{
    struct live_trail live;
    struct control control;
    int result = open_live_instance(&live, &control, name, error);
    if (result < 0)
        return result;
    result_types_publish(control.instance);
    trace_open_live_copy(trace, control.instance);
    control_deinit(&control);
    live_close(&live);
    return 0;
}

struct path_list reading_paths(int argc, char **argv)
{
    static char *const usual[] = {DEFAULT_FILE};
    return optind < argc ? (struct path_list){argv + optind, (size_t)(argc - optind)}
                         : (struct path_list){usual, 1};
}

int reading_open(struct reading *reading, int argc, char **argv)
{
    if (reading->live_name && optind < argc)
        usage_error(reading->command, "give a live trail or files, not -t and also '%s'", argv[argc - 1]);
    interruption_prepare();
    progress_begin_reading();
    input_report_progress(progress_of_reading);
    struct error error;
    reading->request.functions = reading->functions;
    reading->request.threads = reading->threads;
    int result = reading->live_name ? open_live(&reading->trace, reading->live_name, &error)
                                    : inputs_open(&reading->trace, reading_paths(argc, argv), &error);
    if (result == 0) {
        reading_use_debug_files(reading, &reading->trace);
        result = memory_limit_apply(&reading->trace, &error);
        reading->trace.shows_wall_clock = reading->wants_wall_clock;
        if (result == 0 && reading->wants_wall_clock)
            result = wall_clock_require(&reading->trace, &error);
        if (result == 0)
            result = narrowing_create(&reading->trace, &reading->request, &reading->narrowing, &error);
        if (result < 0)
            trace_close(&reading->trace);
    }
    if (result == 0)
        return 0;
    progress_end_reading();
    free(reading->functions);
    free(reading->threads);
    free(reading->events.items);
    return fail_with(STATUS_FAILED, &error);
}

void reading_say_losses(const struct trace *trace)
{
    if (trace->lost)
        say("%" PRIu64 " records were lost, so these figures cover only part of the run", trace->lost);
}

void reading_close(struct reading *reading)
{
    progress_end_reading();
    narrowing_say_caveats(reading->narrowing, say_sentence);
    debug_files_say_lacks(&reading->trace.symbols, say_once);
    if (!reading->shows_caveats_itself)
        caveats_of_trace(&reading->trace, say_once);
    narrowing_destroy(reading->narrowing);
    trace_close(&reading->trace);
    free(reading->functions);
    free(reading->threads);
    free(reading->events.items);
}
