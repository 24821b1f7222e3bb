#!/usr/bin/env bats
# ftrail info.

load helpers

# fact FILTER [ARGUMENT]...: a part of the JSON.
fact() {
    read_through jq -r "$1" -- info --json "${@:2}"
}

kinds() {
    fact '[.lacks[].kind] - ["untraced"] | join(" ")' "$@"
}

@test "info gives the command, the host, the span, the settings and the counts" {
    needs jq
    build shop
    local before after
    before=$(date +%s%N)
    run -3 ftrail record -C mono -b 256 -O funcgraph-proc,nomarkers ./shop 3
    after=$(date +%s%N)
    equal "$(fact '[.command, .exit_status, .host, .kernel, .architecture, .bytes] | join(" ")')" \
        "./shop 3 3 $(uname -nr) $(uname -m | tr _ -) $(wc -c <trace.trail)"
    equal "$(fact '.settings | [.tracer, .clock, .buffer_kb] + .options | join(" ")')" \
        "function_graph mono 256 nomarkers funcgraph-proc"
    equal "$(fact '[.records, .lost_records, .quality, .modules[0].functions, .threads[].name] | join(" ")')" \
        "$(records) 0 exact 7 shop"
    equal "$(fact ".start.unix_ns > $before and .end.unix_ns < $after and .duration_ns >= $(column main 3)")" true
    equal "$(kinds)" ""
    run -0 --separate-stderr ftrail info
    matches "$output" "span +[0-9.]+ ms, from $(ftrail report -O funcgraph-abstime | awk '/main/ { print $1; exit }') to"
    matches "$output" "wall +from $(fact .start.wall_clock | tr + .) to "
    matches "$output" "ending +exited with status 3"
    # shellcheck disable=SC2154
    equal "$stderr" ""
}

@test "many threads are counted by name, and each counts once" {
    needs jq
    build busy
    ftrail record -p function_graph -e sched,kmem ./busy 200 10
    run -0 ftrail info
    matches "$output" $'threads +201, in 1 process; --all lists them\n +200 named worker\\*\n +1 named busy\n'
    ((${#lines[@]} < 30))
    equal "$(ftrail info --all | grep -c ' worker[0-9]') $(fact '[.threads[].tid] | unique | length')" "200 201"
}

@test "a thread that records while libc takes it down is still one thread" {
    needs jq
    build last_words
    ftrail record ./last_words
    equal "$(count farewell) $(fact '.threads | length')" "4 2"
}

@test "info says what a trace lacks" {
    needs jq
    build busy
    ftrail record --flight -b 8 ./busy 0 100000
    equal "$(kinds) $(fact .lost_records) $(fact .quality)" "lost $(lost) at least"
    ftrail record --thresh 1us --max-graph-depth 2 ./busy 0 1000
    equal "$(kinds)" "threshold depth"
    ftrail record -C counter ./busy 0 10
    equal "$(kinds) $(fact .duration_ns) $(fact .start.unix_ns)" "durations null null"
    strip busy -o stripped
    ftrail record ./stripped 0 10
    matches "$(ftrail info)" "- [0-9]+ functions have no name, in stripped"
    matches "$(ftrail info)" "libc.* not traced"
    matches "$(kinds "$ROOT/tests/fixtures/format-1-budget.trail")" steps
    matches "$(ftrail info "$ROOT/tests/fixtures/format-1-inferred.trail")" "inferred ends"
}

@test "info finds a cut, and with --check any damage" {
    needs jq
    build busy
    ftrail record ./busy 0 200000
    local size
    size=$(wc -c <trace.trail)
    head -c $((size / 2)) trace.trail >cut.trail
    equal "$(kinds cut.trail) $(fact .cut - <cut.trail) $(fact .exit_status cut.trail)" "cut true null"
    printf damaged! | dd of=trace.trail bs=1 seek=$((size / 2)) conv=notrunc status=none
    equal "$(fact ".damaged_at | . > 0 and . < $size / 2 + 8" --check)" true
    matches "$(ftrail info --check)" "is damaged, first at byte"
}

@test "info reads a kernel's log, a live trail and an empty trace, and keeps names as text" {
    needs jq
    echo ' sh-1 [000] ..... 5.000001: a <-b' >log
    equal "$(fact '[.host, .start.unix_ns, .start.time_ns, .settings.tracer, .threads[].tid] | tojson' log)" \
        '[null,null,5000001000,"function",1]'
    build shop
    cp shop $'sh\e"op'
    ftrail run -p function_graph $'./sh\e"op'
    equal "$(fact '.threads[].name' -t default)" $'sh\e"op'
    lacks $'\e' ftrail info -t default
    ftrail record -p nop ./shop
    equal "$(fact '[.start, .records, .threads] | tojson')" '[null,0,[]]'
    matches "$(ftrail info)" "span +none"
}
