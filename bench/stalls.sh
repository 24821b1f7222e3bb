# shellcheck shell=bash disable=SC2154,SC2016
# The section on rare stalls. run.sh sources this, and sets its variables.

# Nanoseconds: the floor, a turn of hwlat's loop, and a turn of oslat's, which reads the clock once.
sampling_turns() {
    echo "$(floor)" \
        "$("$ftrail" hwlat -d 1 --width 1s --window 1s -c "${cpus[1]}" --json | jq .ns_per_turn)" \
        "$(oslat -q -D 1 -c "${cpus[1]}" -C "${cpus[0]}" |
            awk '/^ +[0-9]+ \(us\):/ { turns += $3 } /Duration:/ { print $2 * 1e9 / turns }')"
}

# The example's CPU time for a request, which leaves out the slow one's sleep.
request_time() {
    "${two_cores[@]}" "$ftrail" record --flight "$@" "${one_core[@]}" ./slow-request 2>messages | cut -d' ' -f1
    expect_recorded calls 1000
}

slow_requests() {
    rm -f trace-*.trail
    echo "$(request_time) $(request_time --slower handle_request:5ms)" \
        "$(for file in trace-[0-9]*.trail; do "$ftrail" report "$file" | tail -8; done | grep -c '[*@].* wait_for_disk' || true)" \
        "$(request_time --worst handle_request)"
}

section_stalls() {
    rounds sampling_turns
    judge "hwlat: a turn of the sampling loop" "$(calc "$(best 2) / $(best 1)")" "x floor" "<=" 1.2 \
        "$(best 2) ns; floor $(calc "$(best 1)" 1) ns; oslat $(calc "$(best 3)" 1) ns"
    ROUNDS=$((ROUNDS * 10)) rounds slow_requests
    judge "--slower: a request of five calls" "$(calc "$(best 2) / $(best 1)")" "x flight" "<=" 1.1 \
        "$(best 2) ns; --flight $(best 1) ns; median round $(calc "$(median '$2 / $1')" 2) x"
    judge "  runs that missed the slow request's cause" "$(awk '!$3 { sum++ } END { print sum + 0 }' rows)" "" "<=" 0
    show "--worst: the same" "$(calc "$(best 4) / $(best 1)")" "x flight" "$(best 4) ns"
}
