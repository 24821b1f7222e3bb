# shellcheck shell=bash disable=SC2154
# Changing the settings of a program that runs.

# watched COMMAND...: prints the command's seconds, then the watcher's longest gap and its sleeps meanwhile.
watched() {
    rm -f watcher.out
    "${other_core[@]}" "$ftrail" run ./watcher "${cpus[1]}" >watcher.out &
    until [[ -s watcher.out ]]; do kill -0 $! && sleep 0.01 || return; done
    local time
    time=$(seconds "${other_core[@]}" "$@")
    # The watcher needs a moment to make a call, if it shares its CPU.
    sleep 0.02
    kill $!
    wait $!
    echo "$time $(tail -1 watcher.out)"
    [[ $2 != set || $("$ftrail" profile -t default 2>/dev/null) == *function_5000* ]] ||
        note_trouble "switching the tracer on recorded no call"
    "$ftrail" set current_tracer nop
}

switching_round() {
    take "time gap sleeps" watched "$ftrail" set current_tracer function_graph
    take "idle_time idle_gap idle_sleeps" watched "$ftrail" get current_tracer
}

# From the start of a program that makes one record, until that has come out of a pipe.
pipe_round() {
    local start=$EPOCHREALTIME
    FTRAIL_NAME=default ./events-ftrail printk 1 >/dev/null
    read -r -t 5 -u "$1" _
    take delay calc "$EPOCHREALTIME - $start"
}

section_live() {
    workloads watcher events-ftrail
    table "Live control"
    ROUNDS=$((ROUNDS * 2)) rounds switching_round
    result "The whole \`ftrail set\` that switches 10,000 functions on" ms "time * 1000" goal "< 50"
    result "Times that a busy thread slept meanwhile" "" sleeps guard "<= 0"
    result "Its longest gap" us gap
    result "The same, with no switch" us idle_gap
    "$ftrail" set trace
    local pipe
    exec {pipe}< <(exec "$ftrail" get trace_pipe)
    ROUNDS=$((ROUNDS * 5)) rounds pipe_round "$pipe"
    kill $!
    wait $! || true
    result "From a program's start until \`trace_pipe\` has its record" ms "delay * 1000" guard "< 100"
    "$ftrail" rm default
}
