/*
 * The tracer that records the entry and the exit of each call, from which readers get nesting and
 * durations.
 */
#include "tracers/tracer.h"

#include <errno.h>

static int check(const struct settings *settings, struct error *error)
{
    if (settings_graph_kernel(settings) &&
        (settings->thresh_ns || settings->max_graph_depth || settings->globs[GLOBS_GRAPH_FUNCTION][0]))
        return FAIL(error, EINVAL,
                    "--thresh, -g and --max-graph-depth cannot narrow the kernel's graph; record it whole, "
                    "and give report --function or --min-duration");
    return 0;
}

static int check_flags(const struct settings *settings, const char **warning, struct error *error)
{
    (void)error;
    if (settings_ask_for_untimed(settings) && settings_time_every_call(settings))
        *warning = "--untimed and --light have no effect, because --thresh, --kernel-graph and the function "
                   "profile need every call timed";
    else if ((settings->options & (OPTION_GRAPH_ARGS | OPTION_FUNC_ARGS)) == OPTION_FUNC_ARGS)
        *warning = "the tracer function_graph ignores func-args; -O funcgraph-args records its arguments";
    return 0;
}

const struct tracer function_graph_tracer = {
    .name = "function_graph",
    .summary = "each call, nested in its caller and with its duration",
    .traits = {.number = 2, .calls = CALLS_AS_GRAPH},
    .options = OPTION_NO_SLEEP_TIME | OPTION_NO_GRAPH_TIME | OPTION_GRAPH_OVERRUN | OPTION_GRAPH_CPU |
               OPTION_GRAPH_OVERHEAD | OPTION_GRAPH_PROC | OPTION_GRAPH_DURATION | OPTION_GRAPH_ABSTIME |
               OPTION_GRAPH_IRQS | OPTION_GRAPH_TAIL | OPTION_GRAPH_RETVAL | OPTION_GRAPH_RETVAL_HEX |
               OPTION_GRAPH_RETADDR | OPTION_GRAPH_ARGS | OPTION_GRAPH_SCHED_SWITCH,
    .exclusive = {OPTION_KERNEL_GRAPH, "--kernel-graph nests in a graph; add -p function_graph"},
    .check = check,
    .check_flags = check_flags,
    .selftest = {"each call with its duration", {"-Ofuncgraph-tail"}, "once", "|    } /* outer */", 3},
};
