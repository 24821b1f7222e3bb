# shellcheck shell=bash disable=SC2154,SC2016
# The section on live control. run.sh sources this, and sets its variables.

other_core() {
    taskset -c "${cpus[0]}" "$@"
}

# watched COMMAND...: prints the command's seconds, then the watcher's longest gap and its sleeps meanwhile.
watched() {
    rm -f watcher.out
    taskset -c "${cpus[0]}" "$ftrail" run ./watcher "${cpus[1]}" >watcher.out &
    until [[ -s watcher.out ]]; do sleep 0.01; done
    local time
    time=$(seconds other_core "$@")
    kill $!
    wait $!
    echo "$time $(tail -1 watcher.out)"
    [[ $2 != set || $("$ftrail" profile -t "$FTRAIL_NAME" 2>/dev/null) == *function_5000* ]] ||
        note_trouble "switching the tracer on recorded no call"
    "$ftrail" set current_tracer nop
}

switchings() {
    echo "$(watched "$ftrail" set current_tracer function_graph) $(watched "$ftrail" get current_tracer)"
}

# The tracer is on when the program starts, and goes off before it times itself.
after_nop() {
    "$ftrail" set current_tracer function_graph
    echo "$(BEFORE_MAIN=true duktape plain 10000000 "${one_core[@]}" env LD_PRELOAD=./threaded.so)" \
        "$(BEFORE_MAIN="'$ftrail' set current_tracer nop" duktape traced 10000000 "${one_core[@]}" "$ftrail" run \
            sh -c 'LD_PRELOAD=$LD_PRELOAD:./threaded.so exec "$@"' -)"
}

# From the start of a program that makes one record, until that has come out of a pipe.
pipe_delay() {
    local start=$EPOCHREALTIME
    ./events-ftrail printk 1 >/dev/null
    read -r -t 5 -u "$1" _
    calc "($EPOCHREALTIME - $start) * 1000"
    echo
}

section_live() {
    export FTRAIL_NAME=bench-$$
    ROUNDS=$((ROUNDS * 3)) rounds switchings
    judge "switching 10,000 functions on" "$(median '$1 * 1000')" ms "<" 50 "the whole 'ftrail set'"
    judge "  times that a busy thread slept" "$(median '$3')" "" "<=" 0 \
        "its longest gap $(median '$2') us; with no switch $(median '$5') us"
    "$ftrail" set trace
    local pipe
    exec {pipe}< <(exec "$ftrail" get trace_pipe)
    ROUNDS=$((ROUNDS * 10)) rounds pipe_delay "$pipe"
    kill $!
    wait $! || true
    judge "trace_pipe shows a record, at worst" "$(sort -g rows | tail -1)" ms "<" 100 "median $(median '$1') ms"
    ROUNDS=$((ROUNDS * 10)) rounds after_nop
    judge "threaded duktape after nop: slower by" "$(calc "100 * ($(best 2) / $(best 1) - 1)")" % "<=" 3 \
        "plain build $(calc "$(best 1) / 1e6" 1) ms; median round $(calc "$(median '100 * ($2 / $1 - 1)')" 1) %"
    "$ftrail" rm "$FTRAIL_NAME"
    unset FTRAIL_NAME
}
