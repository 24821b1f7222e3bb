#include "cli/reading.h"

#include "cli/memory_limit.h"
#include "event/glob_syntax.h"
#include "probe/result_types.h"
#include "read/caveats.h"
#include "read/input.h"
#include "read/live_copy.h"

#include <inttypes.h>
#include <string.h>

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

void reading_take_flag(struct reading *reading, int flag)
{
    if (flag == 't')
        reading->live_name = optarg;
    else if (flag == FLAG_FUNCTION)
        add_functions(reading, optarg);
    else if (flag == FLAG_THREAD)
        add_thread(reading, optarg);
    else if (flag == FLAG_FROM)
        reading->request.from = optarg;
    else if (flag == FLAG_TO)
        reading->request.to = optarg;
    else if (flag == FLAG_MIN_DURATION)
        reading->request.min_duration = optarg;
    else if (flag == FLAG_NO_PAGER)
        reading->no_pager = true;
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

int reading_open(struct reading *reading, int argc, char **argv)
{
    if (argc - optind > (reading->live_name ? 0 : 1))
        usage_error(reading->command, "give one trail, not also '%s'", argv[argc - 1]);
    struct error error;
    reading->request.functions = reading->functions;
    reading->request.threads = reading->threads;
    int result = reading->live_name
                     ? open_live(&reading->trace, reading->live_name, &error)
                     : input_open(&reading->trace, optind < argc ? argv[optind] : DEFAULT_FILE, &error);
    if (result == 0) {
        result = memory_limit_apply(&reading->trace, &error);
        if (result == 0)
            result = narrowing_create(&reading->trace, &reading->request, &reading->narrowing, &error);
        if (result < 0)
            trace_close(&reading->trace);
    }
    if (result == 0)
        return 0;
    free(reading->functions);
    free(reading->threads);
    return fail_with(STATUS_FAILED, &error);
}

void reading_say_losses(const struct trace *trace)
{
    if (trace->lost)
        say("%" PRIu64 " records were lost, so these figures cover only part of the run", trace->lost);
}

void reading_close(struct reading *reading)
{
    caveats_of_trace(&reading->trace, say_sentence);
    narrowing_destroy(reading->narrowing);
    trace_close(&reading->trace);
    free(reading->functions);
    free(reading->threads);
}
