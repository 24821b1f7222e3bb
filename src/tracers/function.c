/* The tracer that records the entry of each call, with its caller. */
#include "tracers/tracer.h"

#include <errno.h>

static int check_flags(const struct settings *settings, const char **warning, struct error *error)
{
    if (settings_shape_graph(settings))
        return FAIL(error, EINVAL,
                    "the tracer 'function' would ignore -g, --graph-notrace, --max-graph-depth and --thresh; "
                    "use -p function_graph, or select with -l and -n");
    if (settings_ask_for_untimed(settings))
        return FAIL(error, EINVAL,
                    "the tracer 'function' would ignore --untimed and --light; use -p function_graph");
    if ((settings->options & (OPTION_GRAPH_ARGS | OPTION_FUNC_ARGS)) == OPTION_GRAPH_ARGS)
        *warning = "the tracer 'function' ignores funcgraph-args; -O func-args records its arguments";
    else if (settings->options & OPTION_GRAPH_RETADDR)
        *warning = "the tracer 'function' ignores funcgraph-retaddr; it names each caller anyway";
    return 0;
}

const struct tracer function_tracer = {
    .name = "function",
    .summary = "each call, with its caller",
    .traits = {.number = 1, .calls = CALLS_AS_LIST},
    .options = OPTION_FUNC_STACK_TRACE | OPTION_FUNC_ARGS,
    .exclusive = {OPTION_FUNC_STACK_TRACE,
                  "only the tracer 'function' has func_stack_trace; use -p function, or -l NAME:stacktrace"},
    .check_flags = check_flags,
    .selftest = {"each call with its caller", {NULL}, "once", ": inner <-outer", 3},
};
