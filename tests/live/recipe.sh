#!/usr/bin/env bash
# An ftrace user's notes, for examples/server. Usage: recipe.sh TRACING_DIRECTORY
set -eu
cd "$1"
echo 0 >tracing_on
echo function_graph >current_tracer
echo handle_request >set_graph_function
echo 1 >events/server/enable
echo 1 >tracing_on
head -2000 trace_pipe
echo nop >current_tracer
