# shellcheck shell=bash disable=SC2154,SC2016
# The sections on programs that were not built for tracing. run.sh sources this, and sets its variables.

# whole_run_times CALLS COMMAND...: a row as call_times prints it, from runs of a plain build.
whole_run_times() {
    local plain
    : >messages
    plain=$(seconds "${one_core[@]}" "${@:2}")
    echo "$(calc "$plain * 1e9 / $1") $(floor)" \
        "$(calc "$(seconds "${two_cores[@]}" "$ftrail" record --flight "${one_core[@]}" "${@:2}") * 1e9 / $1")"
    expect_recorded calls 1000
}

section_moved() {
    local command
    while read -ra command; do
        "$ftrail" record --lossless "${command[@]}" >/dev/null 2>messages
        rounds whole_run_times "$(recorded calls)" "${command[@]}"
        added "relocated code, ${command[0]#./}" 1.25
    done <<'COMMANDS'
./duk-plain 300
./duk-clang 300
./gtest-gcc --gtest_brief=1 --gtest_repeat=20000
./gtest-clang --gtest_brief=1 --gtest_repeat=20000
COMMANDS
}

attach_and_detach() {
    "$ftrail" attach -p function_graph "$1"
    "$ftrail" detach "$1"
}

look_twice() {
    "$ftrail" ls
    "$ftrail" ls
}

# served CYCLE: prints the failed clients, the requests, and the slowest one's milliseconds, over 1,000 cycles.
served() {
    rm -f socket
    ./server socket &
    local server=$! clients=() client cycle failed=0
    until [[ -S socket ]]; do sleep 0.01; done
    for client in 1 2 3 4; do
        ./requests socket >"client-$client.out" &
        clients+=($!)
    done
    for ((cycle = 0; cycle < 1000; cycle++)); do
        "$1" "$server" >/dev/null 2>>messages
    done
    for client in "${clients[@]}"; do
        kill "$client" && wait "$client" || failed=$((failed + 1))
    done
    kill "$server"
    awk -v failed="$failed" '{ sum += $1; most = $2 > most ? $2 : most } END { print failed, sum, most }' client-?.out
}

section_attach() {
    export FTRAIL_NAME=bench-$$
    echo "$(served attach_and_detach) $(served look_twice)" >rows
    "$ftrail" profile -t "$FTRAIL_NAME" --csv >profile.csv 2>/dev/null
    grep -q '^handle_request,' profile.csv || note_trouble "attaching recorded no request"
    judge "1,000 attaches and detaches: failed clients" "$(best 1)" "" "<=" 0 "$(best 2) requests"
    judge "  the slowest request" "$(best 3)" ms "<=" 20 "with no attaching $(best 6) ms"
    "$ftrail" rm "$FTRAIL_NAME"
    unset FTRAIL_NAME
}

functions_called() {
    "$ftrail" profile --csv 2>/dev/null | sed 1d | grep -vc ',partial$'
}

# side_by_side BUILD SIZE: the CPU seconds of a plain run and of a budgeted one. A guest's speed drifts by far more
# than 8% within seconds. Taking turns on one CPU, both meet the same drift.
side_by_side() {
    local timed=(/usr/bin/time -f '%U %S' -o)
    "${timed[@]}" plain.time "${one_core[@]}" ./duk-plain "$2" >/dev/null &
    "${two_cores[@]}" "$ftrail" record --budget 5 "${timed[@]}" budgeted.time "${one_core[@]}" "./duk-$1" "$2" >/dev/null 2>messages
    expect_recorded calls 1000
    wait $!
    awk '{ printf "%s ", $1 + $2 }' plain.time budgeted.time
}

# budgeted BUILD SIZE: that, the functions that stayed, and the elapsed seconds of one run after the other.
budgeted() {
    echo "$(side_by_side "$@") $(functions_called) $(seconds "${one_core[@]}" ./duk-plain "$2")" \
        "$(seconds "${two_cores[@]}" "$ftrail" record --budget 5 "${one_core[@]}" "./duk-$1" "$2")"
}

section_budget() {
    local size called kind
    size=$(calc "5 * 1000 / $(seconds "${one_core[@]}" ./duk-plain 1000)" 0)
    for kind in plain traced; do
        "$ftrail" record --lossless "./duk-$kind" 300 >/dev/null 2>messages
        called=$(functions_called)
        rounds budgeted "$kind" "$size"
        judge "--budget 5, duk-$kind: more CPU time" "$(median '100 * ($2 / $1 - 1)')" % "<=" 8 "plain $(median '$1') s"
        show "  more elapsed time, each run alone" "$(calc "100 * ($(best 5) / $(best 4) - 1)")" % \
            "median round $(calc "$(median '100 * ($5 / $4 - 1)')" 1) %"
        judge "  called functions that stay traced" "$(calc "100 * $(best 3) / $called")" % ">=" 50 "$(best 3) of $called"
    done
}
