# shellcheck shell=bash disable=SC2154
# Threads that do nothing but call, and so leave the recorder no CPU of its own.

THREADED_CALLS=40000000

threads_round() {
    local command=(./callers "$1" $((THREADED_CALLS / $1)))
    take flight seconds "$ftrail" record --flight "${command[@]}"
    take streamed seconds "$ftrail" record "${command[@]}"
    expect_recorded calls $THREADED_CALLS
    take lost recorded "records? lost"
    take bytes calc "$(stat -c %s trace.trail) / $(recorded calls)"
}

section_threads() {
    local threads
    workloads callers
    table "Busy threads"
    for threads in 2 8 64; do
        rounds threads_round $threads
        result "$threads threads: the time, against \`--flight\`" × "streamed / flight" goal "<= 1.5" guard "<= 3"
        result "$threads threads: records lost" "" lost always "<= 0"
        result "$threads threads: a call on disk" bytes bytes
    done
}
