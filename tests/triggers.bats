#!/usr/bin/env bats
# Triggers, snapshots and slow calls. live/transcript.txt has the files' syntax and errnos.
# shellcheck disable=SC2016,SC2154

load helpers
load live/helpers

WAKEUP=events/queue/queue_wakeup

build_requests() {
    with_events gcc requests "$SITES" "$ROOT/tests/stalls/requests.c"
}

# The milliseconds of each slow request in a file.
slow_ones() {
    read_through grep -oP 'slow for \K\d+' -- report "$1" 2>/dev/null | xargs -rd'\n'
}

# For one CPU's graph, which may have lost its start and nothing else.
is_well_formed() {
    ftrail report -O funcgraph-proc,funcgraph-tail "$1" >graph.txt && grep -v '^CPU:' graph.txt | check_graph >/dev/null
}

pids() {
    read_through grep -oP '(child|prev)_pid=\K\d+' -- get "$1" | paste -sd' '
}

@test "an event switches tracing, by a condition and a count, also while it is not recorded" {
    pin
    start_puppet ftrail run -e queue_wakeup -R 'traceoff:2 if child_pid == 2'
    ftrail set events/queue/queue_switch/trigger 'traceon if prev_pid > 5'
    tell wakeups 5 && tell switch 5 && tell wakeups 1 && tell switch 6 && tell wakeups 9 && tell switch 6 && tell wakeups 4
    equal "$(pids trace) $(ftrail get $WAKEUP/trigger)" "0 1 2 0 1 2 0 1 2 3 traceoff:count=0 if child_pid == 2"
}

@test "a trigger switches an event in every process, and a write overrides it" {
    pin
    start_puppet
    ftrail set events/queue/queue_switch/trigger 'enable_event:queue:queue_wakeup if prev_pid == 1'
    ftrail set set_ftrace_filter ksys_sync:disable_event:queue:queue_wakeup:1
    tell wakeups 1 && tell switch 1
    echo wakeups 2 | ftrail run ./puppet >/dev/null
    tell sync && tell wakeups 3
    ftrail set $WAKEUP/enable 1
    tell sync && tell wakeups 1
    ftrail set set_event
    tell wakeups 4
    equal "$(pids trace) $(ftrail get $WAKEUP/enable)" "0 1 0 0*"
    ftrail reset
    ftrail set set_ftrace_filter ksys_sync:traceoff:1
    tell sync
    equal "$(ftrail get tracing_on) $(ftrail get $WAKEUP/enable)" "0 0"
}

@test "a count is exact across threads and processes" {
    build_requests
    ftrail record -l request:stacktrace:1000 -l nothing_else sh -c './requests 4 2000 & ./requests 4 2000; wait' 2>/dev/null
    equal "$(ftrail report | grep -c '<stack trace>')" 1000
}

@test "the thread that fires a snapshot takes it, at once and without loss" {
    local rseq
    for rseq in 1 0; do
        start_puppet env GLIBC_TUNABLES=glibc.pthread.rseq=$rseq ftrail run -b 256 -e queue_wakeup
        ftrail set $WAKEUP/trigger 'snapshot:1 if child_pid == 300'
        tell wakeups 500000
        equal "$(pids snapshot)" "$(seq 0 300 | xargs)"
        ftrail set buffer_size_kb 512
        equal "$(pids snapshot) $(pids trace | awk '{ print $NF }')" "$(seq 0 300 | xargs) 499999"
        ftrail set snapshot 0
        ftrail set trace
        tell wakeups 2 && tell snapshot && tell wakeups 3
        equal "$(pids snapshot), $(pids trace)" "0 1, 0 1 2"
        ftrail extract -s 2>/dev/null
        equal "$(texts | xargs)" "queue_wakeup: child_pid=0 queue_wakeup: child_pid=1"
        ftrail rm default
    done
}

@test "tracing_snapshot() without a buffer is counted, and under --flight it saves a file" {
    start_puppet ftrail run -e queue_wakeup
    tell wakeups 1 && tell snapshot && tell wakeups 2
    equal "$(pids trace)" "0 0 1"
    run -0 ftrail report -t default
    matches "$output" "1 of the calls of tracing_snapshot\\(\\) found no snapshot buffer"
    run -1 ftrail extract -s
    printf 'wakeups 1\nsnapshot\nwakeups 2\n' | ftrail record --flight -e queue_wakeup -o out ./puppet
    equal "$(texts out-1 | wc -l) $(texts out | wc -l)" "1 3"
}

@test "instances have triggers and snapshots of their own, and a snapshot outlasts its tracer" {
    pin
    start_puppet ftrail run -p function_graph -l 'vfs_*'
    ftrail set instances other
    ftrail set instances/other/set_event queue_wakeup
    ftrail set instances/other/$WAKEUP/trigger 'snapshot if child_pid == 1'
    tell read && tell wakeups 3
    equal "$(pids instances/other/snapshot), $(pids instances/other/trace)" "0 1, 2"
    ftrail set snapshot 1
    ftrail set current_tracer nop
    equal "$(ftrail get snapshot | bare)" $'vfs_read() {\n  vfs_open();\n}'
    equal "$(ftrail get "per_cpu/cpu$(first_cpu)/snapshot" | bare | wc -l)" 3
}

@test "trace_pipe follows a snapshot" {
    start_puppet ftrail run -e queue_wakeup
    in_background ftrail get trace_pipe >piped
    local count
    for count in 1 2 3; do
        tell wakeups "$count"
        wait_until grep -q "child_pid=$((count - 1))" piped
        ftrail set snapshot 1
    done
    equal "$(grep -oP 'pid=\K\d+' piped | xargs)" "0 0 1 0 1 2"
}

@test "slower and worst fill snapshot, under any tracer" {
    pin
    local tracer
    for tracer in function_graph function nop; do
        start_puppet ftrail run -p "$tracer" -e queue_switch
        ftrail set set_ftrace_filter nap:slower:150ms
        equal "$(ftrail get set_ftrace_filter | tail -1)" nap:slower:150ms:unlimited
        tell switch 1 && tell nap 160 && tell switch 2 && tell nap 0
        equal "$(pids snapshot), $(pids trace)" "0 1, 2"
        [[ $tracer != function ]] || matches "$(ftrail get snapshot)" "vfs_write <-(obey|main)"
        ftrail set set_ftrace_filter '!nap:slower' nap:worst
        tell nap 1 && tell switch 3 && tell nap 200 && tell switch 4 && tell nap 2
        equal "$(pids snapshot | awk '{ print $NF }')" 3
        (($(ftrail get tracing_max_latency) >= 200000))
        ftrail set tracing_max_latency 0
        tell nap 2
        equal "$(pids snapshot | awk '{ print $NF }')" 4
        (($(ftrail get tracing_max_latency) >= 2000 && $(ftrail get tracing_max_latency) < 200000))
        ftrail rm default
    done
}

@test "the example's one slow request among 100,000 is caught, with its cause in the graph" {
    # The ring of a CPU that the program has left is never overwritten.
    pin
    local compiler
    for compiler in gcc clang; do
        "$compiler" -O2 ${SITES:+"$SITES"} -Wall -Werror "$ROOT/examples/slow_request/main.c" -o example
        run -0 ftrail record --flight -b 1024 --slower handle_request:19ms ./example
        local file
        for file in trace-*.trail; do
            graph "$file" | tail -14 | tr -d ' \n' | sed 's/(){}/();/g'
            echo
        done >ends
        grep -q 'handle_request(){.*append_to_journal(){rotate_journal(){wait_for_disk();}}send_reply();}$' ends
        matches "$output" "saved trace-[0-9]+.trail: handle_request took [0-9.]+ ms in example-[0-9]+"
        matches "$(ftrail report trace-1.trail | head -3)" "# snapshot: handle_request took"
        equal "$(count wait_for_disk)" 0
        rm trace-*.trail
    done
}

@test "each slow call gets a file with what led up to it on every thread, up to a limit" {
    build_requests
    local rseq number
    for rseq in 1 0; do
        run -0 env GLIBC_TUNABLES=glibc.pthread.rseq=$rseq ftrail record --slower request:200ms --max-snapshots 11 ./requests 6 200 210 220
        matches "$output" "1 more snapshot was only counted"
        equal "$(echo trace-*.trail | wc -w)" 11
        for number in {1..11}; do
            calls "trace-$number.trail" >calls.txt
            equal "$(awk '$3 == "slow_step" { print $1 }' calls.txt | sort -u | wc -l) $(lost "trace-$number.trail")" "6 0"
            # It ends with its own call.
            matches "$(ftrail report -O funcgraph-tail "trace-$number.trail" | tail -1)" '@.*\} /\* request'

        done
        equal "$(count request) $(count finish) $(lost)" "3612 3612 0"
        rm trace-*.trail
    done
}

@test "a record that is being written while a snapshot is taken is kept" {
    compile gcc stalls/straggler.c program
    local rseq made option
    for rseq in 1 0; do
        # With return values, every record takes the slow path.
        for option in nofuncgraph-retval funcgraph-retval; do
            made=$(GLIBC_TUNABLES=glibc.pthread.rseq=$rseq ftrail record -O $option -b 8192 --slower request:1ms \
                --max-snapshots 30 ./program)
            equal "$(count quick_step) $(count request) $(lost)" "$made 30 0"
        done
    done
}

@test "slow calls are saved even if the rings wrap many times before the recorder runs" {
    build_requests
    pin
    run -0 env STOP_RECORDER=1 ftrail record -b 64 --slower request:200ms ./requests 1 100000 201 202 203 204
    equal "$(slow_ones trace-1.trail), $(slow_ones trace-2.trail), $(slow_ones trace-3.trail)" "201, 202, 203"
    matches "$output" "1 snapshot was overwritten before there was time"
    equal "$(($(records) + $(lost) + $(ftrail report | grep -c 'slow for')))" $((2 * (500004 * 3 + 2) + 4))
    run -0 env STOP_RECORDER=1 ftrail record -b 64 --worst request ./requests 1 20000 1 2 3 4 5 6 7 300 8 9
    matches "$output" "saved trace-worst.trail: request took 3[0-9][0-9]\\."
    equal "$(slow_ones trace-worst.trail) $(echo trace-worst*)" "300 trace-worst.trail"
    is_well_formed trace-worst.trail
}

@test "a burst of slow calls, or of new maxima, loses nothing of what led up to it" {
    build_requests
    pin
    STOP_RECORDER=1 ftrail record -b 2048 --slower request:200ms --worst request ./requests 8 3000 210 2>messages
    local file
    for file in trace-{1..8}.trail trace-worst.trail; do
        equal "$(count slow_step "$file") $(lost "$file")" "8 0"
    done
    run -0 ftrail record --slower request:1s --slower request:5ms --worst request ./requests 1 0 1 2 3 4 5 6 7 8 9 10
    equal "$(count request) $(lost) $(lost trace-worst.trail)" "10 0 0"
    matches "$output" "saved trace-6.trail"
    ftrail record --slower request:1s ./requests 1 1 2>/dev/null
    equal "$(echo trace-*.trail)" 'trace-*.trail'
    ftrail record --thresh 9000000 --slower request:5ms ./requests 1 0 6 2>/dev/null
    equal "$(count request trace-1.trail)" 1
}

@test "a call is timed whatever the filters and thresholds leave out" {
    build_requests
    local flags
    for flags in "-l slow_step" "-n request" "-g quick_step" "--max-graph-depth 1" "--thresh 1000000" "--thresh 10" \
        "-p function" "-p nop" "-C mono" "-O prefault"; do
        echo "$flags"
        # shellcheck disable=SC2086
        ftrail record -b 64 $flags --slower request:100ms --worst request -o out.trail ./requests 1 1000 1 110 2 2>/dev/null
        equal "$(slow_ones out-1.trail | awk '{ print $NF }') $(slow_ones out-worst.trail | awk '{ print $NF }')" "110 110"
        rm out*
    done
}

@test "snapshots under load leave whole graphs, and account for every record" {
    build_requests
    taskset -c "$(first_cpu)" ftrail record -b 256 --slower request:1ns --max-snapshots 40 ./requests 4 50000 2>messages
    equal "$(($(records) + $(lost)))" $((2 * (200000 * 3 + 5)))
    local file
    for file in trace-1.trail trace-9.trail trace.trail; do is_well_formed "$file"; done
    matches "$(<messages)" "199960 more snapshots were only counted"
    build_server
    start_busy_server -b 256 -p function_graph -e server -R snapshot -l 'find_bucket:slower:1ns' -l '*'
    for file in 1 2 3 4 5 6 7 8; do
        ftrail set buffer_size_kb $((256 * file))
        ftrail extract -s 2>/dev/null
        ftrail report >/dev/null
    done
    server_is_well
}

@test "a bad trigger is refused with the cause, and changes nothing" {
    start_puppet
    ftrail set set_ftrace_filter vfs_read vfs_open:traceon
    ftrail set $WAKEUP/trigger traceon
    local file text cause
    while IFS='|' read -r file text cause; do
        echo "$text"
        run -1 ftrail set "$file" "$(printf %b "$text")"
        matches "$output" "$cause"
    done <<CASES
set_ftrace_filter|vfs_write ksys_sync:traceof|unknown function command 'traceof'; choose one of traceon, .*worst
set_ftrace_filter|ksys_sync:snapshot vfs_raed:traceoff|no function matches 'vfs_raed' \\(did you mean vfs_read
set_ftrace_filter|:traceoff|names no function
set_ftrace_filter|nap:slower|slower needs a time
set_ftrace_filter|nap:slower:5|with its unit
set_ftrace_filter|nap:traceoff:-1|the count of traceoff
set_ftrace_filter|nap:enable_event:queue|needs one event
set_ftrace_filter|nap:enable_event:queue:queue_wakup|no event matches.*queue:queue_wakeup
set_ftrace_filter|!nap:traceoff|is not set
set_ftrace_filter|$(printf 'nap:slower:%dms ' {1..9})|room for 8 commands
set_ftrace_notrace|nap:traceoff|only set_ftrace_filter takes
$WAKEUP/trigger|snapshot\\nworst|unknown trigger 'worst'
$WAKEUP/trigger|snapshot if nosuch > 1|Field not found
$WAKEUP/trigger|snapshot when child_pid > 1|only 'if FILTER'
$WAKEUP/trigger|snapshot if|only 'if FILTER'
$WAKEUP/trigger|traceoff|has the trigger traceon already
CASES
    equal "$(ftrail get set_ftrace_filter | xargs) $(ftrail get $WAKEUP/trigger)" "vfs_read vfs_open:traceon:unlimited traceon:unlimited"
    matches "$(ftrail get snapshot)" "is freed"
    while IFS='|' read -r text cause; do
        eval "run -2 ftrail record $text ./puppet"
        matches "$output" "$cause"
    done <<'CASES'
--slower nap|--slower takes FUNCTION:TIME
--slower nap:fast|with its unit
--worst nap:5ms|--worst takes a function
--slower nap:1s --lossless|takes no snapshots
--slower nap:1s -C counter|cannot time calls
--max-snapshots 0|from 1 to
-R traceoff|-R gives a trigger to the -e before it
-e queue_wakeup -R 'traceoff if nosuch == 1'|Field not found
-O func_stack_trace|only the tracer 'function'
CASES
    run -0 ftrail record --slower nappy:1s ./puppet </dev/null
    matches "$output" "no snapshot was taken.*no function matches 'nappy' \\(did you mean nap"
}
