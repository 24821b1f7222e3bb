#!/usr/bin/env bats
# --budget, and the steps down for a recorder that is behind. What a budget achieves in time is for the benchmarks.
# shellcheck disable=SC2016

load helpers

coverage() {
    local name
    for name in "$@"; do column "$name" 10; done | xargs
}

# stepped LEVEL [FLAG]...: the functions that have been moved to it.
stepped() {
    read_through awk -v level="$1" '$2 ~ "^(" level ")$" { print $3 }' -- report --steps "${@:2}" 2>/dev/null | sort -u | xargs
}

@test "the hottest leaves go off, also later ones, and the trail says so in one line" {
    local sites rounds
    for sites in "" -fpatchable-function-entry=5; do
        SITES=$sites compile gcc any/hot.c program
        rounds=$(ftrail record --budget 0.5 ./program 2 2>messages)
        matches "$(<messages)" "the budget stepped down 3 functions to off"
        equal "$(coverage hot also_hot late seldom main)" "partial partial partial whole whole"
        equal "$(count seldom)" "$rounds"
        (($(count hot) < rounds * 200000 / 4))
        equal "$(stepped off)" "also_hot hot late"
        matches "$(ftrail report 2>/dev/null | head -20 | grep -E 'budget|pid')" "^# partial: the budget [a-z0-9 ]*; 'ftrail report --steps' lists them$"
    done
}

@test "a call that is open when its function goes off, or that tail-calls such a function, still has a true end" {
    SITES='' compile gcc any/dispatcher.c program -fno-partial-inlining
    local rounds
    rounds=$(ftrail record --budget 0.5 ./program)
    equal "$(stepped off)" "dispatch hot"
    equal "$(count rare)" "$rounds"
    lacks 'inferred|abandoned' ftrail profile
    matches "$(ftrail report -O funcgraph-tail 2>/dev/null | grep "}" | tail -2)" " us +\|    \} /\* dispatch \*/"
}

@test "requests stay timed, and counts stay exact down to 'counted', also in threads and after a kill" {
    compile gcc any/server.c program
    # This leaves room to count each request's 200 small calls, but not to time them. The budget's first credit lasts
    # for up to 3,000 requests.
    run -137 ftrail record --budget 5.6 ./program 3 3000 kill
    matches "$(stepped counted)" hash
    equal "$(stepped off)" ""
    lacks 'handle|poll_once|serve' ftrail report --steps
    equal "$(count hash) $(count lookup) $(count handle)" "900000 900000 9000"
    equal "$(coverage hash handle poll_once)" "counted whole whole"
    matches "$(qualities hash)" "^exact (at least|estimated) estimated estimated$"
    equal "$(qualities handle)" "exact exact estimated exact"
    # A count has no time or thread.
    equal "$(column hash 10 --from 1us)" partial
    matches "$(ftrail profile --per-thread 2>/dev/null | grep -m1 hash)" "^ *>="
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
        equal "$(stepped '.*')" also_hot
    done
}

@test "later children do not pay for what earlier ones have learned" {
    compile gcc any/hot_children.c program
    ftrail record --flight -b 64 --budget 5 ./program
    local steps
    steps=$(ftrail report --steps 2>/dev/null | grep -c ': counted hot (pid')
    ((steps > 0 && steps < 15))
}

has_stepped() {
    [[ " $(stepped "$1" -t default) " == *" $2 "* ]]
}

@test "overhead_budget works on a running program, and refuses nonsense" {
    compile gcc any/hot.c program
    in_background ftrail run -p function_graph -b 16 ./program 1000
    wait_until ftrail get overhead_budget
    ftrail set overhead_budget 2.5%
    equal "$(ftrail get overhead_budget)" 2.5
    wait_until has_stepped off hot
    local value
    for value in -1 0.001 x 5x 1e3 2000; do
        run -1 ftrail set overhead_budget "$value"
        matches "$output" "takes a percentage"
    done
}

@test "top and a live trail's profile have the counted calls, and a clear forgets them" {
    compile gcc any/server.c program
    in_background ftrail run -p function_graph --budget 5.6 ./program 1 100000000
    wait_until has_stepped counted hash
    matches "$(ftrail top -n 1 -d 0.3 | grep hash)" "^[ -]* [1-9][0-9]{3,}[ -]* hash$"
    ftrail set tracing_on 0
    (($(count hash -t default) > 0))
    ftrail set trace ''
    equal "$(count hash -t default)" 0
}

@test "a function goes back up when there is room" {
    compile gcc any/hot.c program
    in_background ftrail run -p function_graph -b 16 --budget 20 ./program 1000
    wait_until has_stepped off also_hot
    wait_until has_stepped timed also_hot
}

@test "a recorder that falls behind costs the hottest leaves their records, and loses none" {
    compile gcc any/server.c program
    # The program stops the recorder, so the ring takes all that it writes: 7 MB, if every call were recorded.
    local environment
    for environment in A=b "$NO_RSEQ"; do
        ftrail record --lossy -b 2048 -l ':mod:program' bash -c 'kill -STOP $PPID; env "$0" ./program 1 3000; kill -CONT $PPID' \
            "$environment" 2>messages
        matches "$(<messages)" "backlog stepped down .* to counted.* 0 records lost"
        equal "$(count hash) $(count lookup) $(count handle)" "300000 300000 3000"
        equal "$(coverage hash handle)" "counted whole"
        matches "$(ftrail profile 2>/dev/null | grep hash)" "recorder behind"
    done
}

@test "record suggests a budget only when tracing is dear" {
    compile gcc any/hot.c program
    run -0 ftrail record --flight ./program
    matches "$output" "--budget 5"
    run -0 ftrail record --flight -l seldom ./program
    [[ $output != *--budget* ]]
}
