#!/usr/bin/env bats
# --budget. What it achieves in time is for the benchmarks.

load helpers

coverage() {
    local name
    for name in "$@"; do column "$name" 10; done | xargs
}

@test "the most-called functions go, also later ones, and the trail says so" {
    local sites rounds
    for sites in "" -fpatchable-function-entry=5; do
        SITES=$sites compile gcc any/hot.c program
        rounds=$(ftrail record --lossless --budget 5 ./program 2 2>messages)
        matches "$(<messages)" "the budget dropped 3 functions"
        equal "$(coverage hot also_hot late seldom main)" "partial partial partial whole whole"
        equal "$(count seldom)" "$rounds"
        (($(count hot) < rounds * 200000 / 4))
        equal "$(ftrail report 2>/dev/null | sed -n '1,12s/^# *[0-9.]*: \(\w*\) (pid [0-9]*)$/\1/p' | sort | xargs)" "also_hot hot late"
    done
}

@test "a function that is named exactly stays" {
    compile gcc any/hot.c program
    local flags
    for flags in "-l hot -l *_hot" "-l hot:stacktrace:1" "-p function_graph --probe=r:out__hot"; do
        set -f
        # shellcheck disable=SC2206
        local words=($flags)
        set +f
        ftrail record --flight -b 64 --budget 5 "${words[@]/__/ }" ./program
        matches "$(ftrail report 2>/dev/null | grep '^#.*(pid')" "^# +[0-9.]+: also_hot \(pid [0-9]+\)$"
    done
}

@test "later children do not pay for what earlier ones have dropped" {
    compile gcc any/hot_children.c program
    ftrail record --flight -b 64 --budget 5 ./program
    local drops
    drops=$(ftrail report 2>/dev/null | grep -c '^#.*: hot (pid')
    ((drops > 0 && drops < 15))
}

is_dropped() {
    ftrail get trace | grep -q ': hot (pid'
}

@test "overhead_budget works on a running program, and refuses nonsense" {
    compile gcc any/hot.c program
    in_background ftrail run -p function_graph -b 16 ./program 1000
    wait_until ftrail get overhead_budget
    ftrail set overhead_budget 2.5%
    equal "$(ftrail get overhead_budget)" 2.5
    wait_until is_dropped
    local value
    for value in -1 0.001 x 5x 1e3 2000; do
        run -1 ftrail set overhead_budget "$value"
        matches "$output" "takes a percentage"
    done
}

@test "record suggests a budget only when tracing is dear" {
    compile gcc any/hot.c program
    run -0 ftrail record --flight ./program
    matches "$output" "--budget 5"
    run -0 ftrail record --flight -l seldom ./program
    [[ $output != *--budget* ]]
}
