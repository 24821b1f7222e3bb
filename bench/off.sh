# shellcheck shell=bash disable=SC2154,SC2016
# What a program pays while nothing is traced.

OFF_CALLS=5000000

joined_round() {
    take plain duktape plain $OFF_CALLS "${one_core[@]}"
    take joined duktape traced $OFF_CALLS "${two_cores[@]}" "$ftrail" record -p nop "${one_core[@]}"
}

# The tracer is on when the program starts, and goes off before it times itself.
after_nop_round() {
    "$ftrail" set current_tracer function_graph
    BEFORE_MAIN=true take plain duktape plain $OFF_CALLS "${one_core[@]}" env LD_PRELOAD=./threaded.so
    BEFORE_MAIN="'$ftrail' set current_tracer nop" take after duktape traced $OFF_CALLS "${one_core[@]}" "$ftrail" run \
        sh -c 'LD_PRELOAD=$LD_PRELOAD:./threaded.so exec "$@"' -
}

events_off_round() {
    local kind
    for kind in empty event marker; do
        take $kind "${one_core[@]}" ./events-ftrail $kind 50000000
    done
}

section_off() {
    prepare_workloads
    workloads duk-traced threaded.so events-ftrail
    table "While tracing is off"
    ROUNDS=$((ROUNDS * 5)) rounds joined_round
    result "A prepared Duktape under \`nop\`, against a plain one" "% slower" "100 * (joined / plain - 1)" \
        goal "<= 3" guard "<= 15"
    ROUNDS=$((ROUNDS * 5)) rounds after_nop_round
    "$ftrail" rm default
    result "The same with two threads, after \`function_graph\`" "% slower" "100 * (after / plain - 1)" \
        goal "<= 3" guard "<= 15"
    ROUNDS=$((ROUNDS * 2)) rounds events_off_round
    result "An iteration of an empty loop" ns empty
    result "With an event in it" × "event / empty" guard "<= 3"
    result "With a marker in it" × "marker / empty" guard "<= 3"
}
