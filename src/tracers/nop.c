/* The tracer that records nothing, so that the trace holds only events. Copy this file to start a new one. */
#include "tracers/tracer.h"

static int check_flags(const struct settings *settings, const char **warning, struct error *error)
{
    (void)error;
    if (settings_shape_graph(settings) || settings_ask_for_untimed(settings) ||
        (settings->function_triggers & TIMING_TRIGGERS) || settings->globs[GLOBS_FILTER][0] ||
        settings->globs[GLOBS_NOTRACE][0] || settings_ask_for_values(settings))
        *warning = "the tracer is nop, which traces no function; add -p function_graph to have them too";
    return 0;
}

const struct tracer nop_tracer = {
    .name = "nop",
    .summary = "nothing but the events that are switched on",
    .traits = {.number = 0},
    .check_flags = check_flags,
    .selftest = {"events, through a filter", {"-emarker:turn", "-fnumber > 0"}, "once", "turn: number ", 2},
};
