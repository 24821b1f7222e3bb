# shellcheck shell=bash disable=SC2154
# The cost of a call under other settings than the usual ones.

LANE_CALLS=5000000

without_rseq() {
    GLIBC_TUNABLES=glibc.pthread.rseq=0 flight "$1" plain $LANE_CALLS "${@:2}"
}

in_instance() {
    "$ftrail" set instances other
    "$ftrail" set instances/other/buffer_size_kb 8192
    "$ftrail" set instances/other/current_tracer function_graph
    "$1" plain $LANE_CALLS "${two_cores[@]}" "$ftrail" run "${one_core[@]}"
    "$ftrail" profile --csv -t default/other >profile.csv 2>messages
    (($(wc -l <profile.csv) > 1)) || note_trouble "the instance recorded no call"
    "$ftrail" rm default
}

lanes_round() {
    take plain "$1" plain $LANE_CALLS "${one_core[@]}"
    take no_rseq without_rseq "$1"
    take instance in_instance "$1"
    take usual flight "$1" plain $LANE_CALLS
    take mono flight "$1" plain $LANE_CALLS -C mono
    take no_rseq_mono without_rseq "$1" -C mono
    take mono_floor "${one_core[@]}" ./loop-plain mono
    take thresh flight "$1" plain $LANE_CALLS --thresh 1000
    take entries flight "$1" plain $LANE_CALLS -p function
    take prepared flight "$1" traced $LANE_CALLS
}

# lane NAME EXPRESSION [KIND LIMIT]...
lane() {
    result "$1" "× usual" "($2 - plain) / (usual - plain)" "${@:3}"
}

lanes_table() {
    table "Other settings: $2"
    rounds lanes_round "$1"
    result "Added by a usual call" ns "usual - plain"
    lane "Without rseq" no_rseq goal "<= 1.5" guard "<= 3"
    lane "In an instance" instance goal "<= 1.5" guard "<= 2.5"
    result "Two reads of \`CLOCK_MONOTONIC\`" ns mono_floor
    lane "\`-C mono\`, beyond those" "mono - mono_floor" goal "<= 1.5" guard "<= 2.5"
    lane "The same without rseq" "no_rseq_mono - mono_floor" goal "<= 1.5" guard "<= 3"
    lane "\`--thresh 1000\`" thresh guard "<= 2"
    lane "\`-p function\`" entries guard "<= 2"
    lane "A prepared build" prepared guard "<= 2"
}

section_lanes() {
    prepare_workloads
    workloads loop-traced duk-traced
    lanes_table leaf "the leaf loop"
    lanes_table duktape Duktape
}
