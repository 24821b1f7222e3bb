#!/usr/bin/env bats
# report --fold on real traces. unit/fold_test.c has its rules, and adds up its times.

load helpers

setup_file() {
    compile gcc views/loops.c "$BATS_FILE_TMPDIR/loops" -g
}

record_loops() {
    ftrail record "$@" "$BATS_FILE_TMPDIR/loops" ${MODE:+"$MODE"} 2>messages
}

# How often the report says that each function was called.
counts() {
    texts "$@" | awk '{ sub(/^ */, "") } /^(\} \/\* )?[a-z_]+(\(\)| <-|; >=|; outlier| \*\/)/ && (exits || !/^\}/) && !/\* loop/ {
            count = match($0, /[0-9]+ calls/) ? substr($0, RSTART, RLENGTH) + 0 : 1
            match($0, /[a-z_]+/); sum[substr($0, RSTART, RLENGTH)] += count }
        END { for (name in sum) print name, sum[name] }' exits="${EXITS-}" | sort
}

adds_up() {
    matches "$(counts "$@")" '[1-9]'
    equal "$(counts --fold --min-share 0 "$@")" "$(counts "$@")"
}

@test "threads fold each by itself, and each one's stall has its own line" {
    record_loops
    adds_up
    ftrail report --fold >folded
    (($(wc -l <folded) < 1500))
    equal "$(grep -Ec '[@$] .* us +\| +wait_for_disk\(\);$' folded)" 3
    equal "$(grep -Ec 'request\(\) \{ /\* 19[89]. calls, longest' folded)" 3
    matches "$(<folded)" 'request\(\) \{ /\* outlier at [0-9.]+: [0-9.]+ m?s, against a mean of'
    equal "$(grep -c ' => ' folded)" 3

    local at
    at=$(ftrail report --fold | awk '/request.*outlier at/ { at = $0 } /wait_for_disk/ { print at; exit }' | grep -Eo '[0-9]+\.[0-9]{6}')
    matches "$(ftrail report -O funcgraph-abstime --function request --min-duration 200ms)" "$at \|[^;]* request\(\) \{"
}

@test "counts add up under narrowing, the function tracer, and a clock that only counts" {
    record_loops
    adds_up --function request
    adds_up --function parse --from 100us
    adds_up --min-duration 1ms
    record_loops -p function
    adds_up
    matches "$(ftrail report --fold)" ':   request <-serve \((199.|198.|2000) calls\)'
    record_loops -p function -n wait_for_disk
    equal "$(ftrail report --fold | grep -Ec ' check <-request \(outlier at [0-9.]+: followed by a gap of ([2-9]..\.... ms|[0-9.]+ s)')" 3
    record_loops -C counter
    adds_up
    matches "$(ftrail report --fold)" '\|    request\(\) \{ /\* 2000 calls \*/'
}

@test "totals say when they are estimates or lack calls" {
    record_loops --untimed token
    adds_up
    matches "$(ftrail report --fold --min-share 0)" '\) ~ [0-9. ]+us +\| +token\(\); /\* [0-9]+ calls[^;]*; estimated: untimed calls \*/'
    record_loops
    matches "$(ftrail report --fold --min-duration 1ns --function parse)" '\) >=[0-9. ]+us +\|  parse\(\); /\* >=[0-9]+ calls[^;]*; at least: threshold \*/'
    MODE=unlike record_loops --thresh 2
    EXITS=1 adds_up
    matches "$(ftrail report --fold)" '>=[0-9]+ calls[^;]*; at least: threshold'
}

@test "folding hides no event, failed call, signal handler or sleep" {
    MODE=signals record_loops -p function_graph -e signal -O funcgraph-retval
    adds_up
    equal "$(texts --fold --min-share 50 | grep -c signal_deliver)" 600
    equal "$(texts --fold --min-share 50 | grep -c 'check(); /\* = -22 \*/')" 3
    MODE=signals record_loops
    adds_up
    matches "$(texts --fold --min-share 50)" '==========> /\* [12][0-9][0-9] times \*/'
    lacks 'on_signal|====' ftrail report --fold -O nofuncgraph-irqs
    record_loops -p function_graph -e sched_switch
    ! grep -q 'perf_event_open' messages || skip "needs perf_event_open"
    equal "$(texts --fold --min-share 50 | grep -A3 wait_for_disk | grep -c slept)" 3
}

@test "a coroutine's loop folds across its switches" {
    compile gcc coroutines/turns.c turns -Wl,--no-as-needed -lboost_context
    SWITCH=ucontext ftrail record ./turns
    adds_up
    equal "$(texts --fold | grep -c 'switch to coroutine')" 1
    matches "$(texts --fold)" 'handle\(\) \{ /\* ([6-9]|10) calls.*/\* suspended [0-9.]+ m?s; [0-9]+ times'
}

@test "calls that are too many to hold are all printed, or summed up" {
    MODE=unlike record_loops
    equal "$(ftrail report --fold --min-share 0 | grep -Ec '(left|right)\(')" $((2 ** 18 + 2 ** 13 - 2))
    (($(ftrail report --fold | wc -l) < 10000))
    matches "$(ftrail report --fold)" '(left|right)\(\); /\* with [0-9]+ inside \*/'
}

@test "folded text is not taken for a log of single calls" {
    record_loops
    ftrail report --fold >folded
    run -1 ftrail profile folded
    matches "$output" "text of 'report --fold'"
}

@test "--min-share needs --fold and a percentage" {
    record_loops
    run -2 ftrail report --min-share 1
    matches "$output" "goes with --fold"
    run -2 ftrail report --fold --min-share 101
    matches "$output" "a percentage from 0 to 100"
    run -2 ftrail report --fold --steps
}
