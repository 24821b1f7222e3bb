# shellcheck shell=bash disable=SC2154
# The tools for rare stalls.

hwlat_turn() {
    "$ftrail" hwlat -d 1 --width 1s --window 1s -c "${cpus[1]}" --json | jq .ns_per_turn
}

# It reads the clock once in a turn.
oslat_turn() {
    oslat -q -D 1 -c "${cpus[1]}" -C "${cpus[0]}" |
        awk '/^ +[0-9]+ \(us\):/ { turns += $3 } /Duration:/ { print $2 * 1e9 / turns }'
}

sampling_round() {
    take floor floor
    take hwlat hwlat_turn
    take oslat oslat_turn
}

# The example's CPU time for a request, which leaves out the slow one's sleep.
request_time() {
    "${two_cores[@]}" "$ftrail" record --flight "$@" "${one_core[@]}" ./slow-request 2>messages | cut -d' ' -f1
    expect_recorded calls 1000
}

snapshots_with_cause() {
    local file
    for file in trace-[0-9]*.trail; do
        "$ftrail" report "$file" | tail -8
    done | grep -c '[*@].* wait_for_disk' || true
}

slow_request_round() {
    rm -f trace-*.trail
    take flight request_time
    take slower request_time --slower handle_request:5ms
    take found snapshots_with_cause
    take worst request_time --worst handle_request
}

section_stalls() {
    workloads loop-plain slow-request
    table "Stalls"
    ROUNDS=$(((ROUNDS + 2) / 3)) rounds sampling_round
    result "An iteration of hwlat's loop, which reads the clock twice" ns hwlat
    result "The same, against the floor" × "hwlat / floor" goal "<= 1.2" guard "<= 2"
    result "An iteration of rt-tests' \`oslat\`" ns oslat
    ROUNDS=$((ROUNDS * 3)) rounds slow_request_round
    result "A request of five calls, with \`--slower\`" "× \`--flight\`" "slower / flight" goal "<= 1.1" guard "<= 2"
    result "The same, with \`--worst\`" "× \`--flight\`" "worst / flight" guard "<= 2"
    result "Snapshots with the cause of 1 slow request in 100,000" "" found always ">= 1"
}
