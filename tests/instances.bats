#!/usr/bin/env bats
# Tracing functions in several instances at once.
# shellcheck disable=SC2154

load helpers
load live/helpers

READ=$'vfs_read() {\n  vfs_open();\n}'

# instance NAME FILE=TEXT...: makes the instance, and writes its files in that order.
instance() {
    local write
    ftrail set instances "$1"
    for write in "${@:2}"; do
        ftrail set "instances/$1/${write%%=*}" "${write#*=}" 2>/dev/null
    done
}

@test "each instance has its own tracer, filters, threads and commands" {
    pin
    start_puppet ftrail run -p function_graph -l 'vfs_read nap'
    instance lists set_ftrace_filter='vfs_open vfs_write' current_tracer=function "set_ftrace_notrace_pid=$puppet"
    instance graphs set_ftrace_notrace=vfs_read current_tracer=function_graph set_event=queue_switch
    instance narrow set_graph_function=vfs_read current_tracer=function_graph
    instance hiding set_graph_notrace=vfs_read max_graph_depth=1 current_tracer=function_graph
    instance slow tracing_thresh=20000 current_tracer=function_graph
    instance stops set_ftrace_filter='vfs_open ksys_sync:traceoff' current_tracer=function
    tell read && tell nap 30 && tell sync && tell thread && tell read && tell switch 4
    equal "$(taken)" $'vfs_read();\nnap();\nvfs_read();'
    matches "$(taken instances/lists/)" '^vfs_write <-[a-z_]+$'
    equal "$(taken instances/graphs/ | xargs)" \
        "vfs_open(); nap() { vfs_write(); } ksys_sync(); vfs_write(); vfs_open(); /* queue_switch: prev_pid=4 */"
    equal "$(taken instances/narrow/)" "$READ"$'\n'"$READ"
    equal "$(taken instances/hiding/ | xargs)" "nap(); ksys_sync(); vfs_write();"
    matches "$(ftrail get instances/slow/trace)" '\} /\* nap \*/'
    equal "$(taken instances/stops/) $(ftrail get instances/stops/tracing_on) $(ftrail get tracing_on)" "vfs_open <-vfs_read 0 1"
    equal "$(ftrail get enabled_functions | grep -w vfs_open)" "vfs_open (6)"
}

@test "an instance goes on when the others start, pause and end" {
    pin
    start_puppet ftrail run -p function -l vfs_open
    instance a set_ftrace_filter='vfs_read vfs_open nest' current_tracer=function_graph options/funcgraph-retval=1
    instance b set_ftrace_filter='nest vfs_write' current_tracer=function_graph
    tell nest
    tell on
    matches "$(ftrail get instances/a/trace)" 'vfs_open\(\); /\* = 0x'
    ftrail set instances/a/options/funcgraph-retval 0
    equal "$(taken instances/a/ | xargs)" "nest() { vfs_read() { vfs_open(); } }"
    equal "$(taken instances/b/)" $'nest() {\n  vfs_write();\n}'
    equal "$(taken)" "vfs_open <-vfs_read"
    ftrail set tracing_on 0
    tell read
    equal "$(taken)$(taken instances/a/)" "$READ"
    ftrail set instances '!b'
    ftrail set current_tracer nop
    tell read && tell fork && tell read
    equal "$(taken)$(taken instances/a/)" "$READ"$'\n'"$READ"
    # The one that is left has what only the primary instance can have.
    ftrail set instances/a/set_ftrace_untimed vfs_open
    tell read 100
    matches "$(ftrail get instances/a/trace)" ' {12}\|    vfs_open\(\);'
}

@test "what only one instance can have is refused in a second" {
    pin
    start_puppet ftrail run -p function_graph -l vfs_open
    instance a set_ftrace_filter=nap:slower:5ms
    tell nap 10 && tell read
    equal "$(taken)" "vfs_open();"
    lacks 'NOT ALLOCATED' ftrail get instances/a/snapshot
    run -1 ftrail set function_profile_enabled 1
    matches "$output" "one instance at a time can use .* and instances/a does"
}

# shape TRAIL: how many calls each function has at each depth.
shape() {
    calls -t "$1" >listed || echo "the graph of $1 is malformed"
    cut -d' ' -f2- listed | sort | uniq -c
}

@test "a secondary graph has the calls that it would have alone, through jumps, exceptions and tail calls" {
    local source half='*[a-m]' rest='*[!a-m]'
    for source in longjmp.c exceptions.cpp tail_calls.c; do
        compile gcc "safety/$source" subject
        for filter in '*' "$half" "$rest"; do
            ftrail run -p function_graph -l "$filter" -b 4096 --max-graph-depth 100 ./subject 2>/dev/null
            shape default >"alone $filter"
            ftrail rm default
        done
        instance a buffer_size_kb=4096 max_graph_depth=100 "set_ftrace_filter=$rest" current_tracer=function_graph
        instance b buffer_size_kb=4096 max_graph_depth=100 current_tracer=function_graph
        ftrail run -p function_graph -l "$half" -b 4096 --max-graph-depth 100 ./subject 2>/dev/null
        diff "alone $half" <(shape default)
        diff "alone $rest" <(shape default/a)
        diff "alone *" <(shape default/b)
        ftrail rm default
    done
}

@test "a secondary graph says how many calls it has left out" {
    compile gcc safety/shared_memory_children.c subject
    ftrail set current_tracer function_graph
    instance a current_tracer=function_graph
    ftrail set set_ftrace_pid 1
    ftrail run ./subject 2>/dev/null
    matches "$(ftrail report -t default/a 2>&1 >/dev/null)" "[0-9]+ of the calls went too deep for .* a secondary graph"
}
