# shellcheck shell=bash disable=SC2154
# The cost of a call while the recorder saves all of them, beside uftrace.

STREAMED_CALLS=40000000

streaming_round() {
    take plain "$1" plain $STREAMED_CALLS "${one_core[@]}"
    take flight flight "$1" plain $((STREAMED_CALLS / 4))
    take streamed "$1" plain $STREAMED_CALLS "${two_cores[@]}" "$ftrail" record
    expect_recorded calls $((STREAMED_CALLS / 10))
    take lost recorded "records? lost"
    take bytes calc "$(stat -c %s trace.trail) / $(recorded calls)"
    take uftrace "$1" traced 2000000 "${two_cores[@]}" "${uftrace_record[@]}"
    # Its data must not be written out during the next round.
    rm -rf uftrace.data
}

streaming_table() {
    table "Streaming to a file: $2"
    rounds streaming_round "$1"
    result "Added by a call" ns "streamed - plain"
    result "Against \`--flight\`" × "(streamed - plain) / (flight - plain)" goal "<= 1.2"
    result "Added by uftrace" ns "uftrace - plain"
    result "Cheaper than uftrace" × "(uftrace - plain) / (streamed - plain)" goal ">= 4" guard ">= 1.5"
    result "Records lost" "" lost always "<= 0"
    result "A call on disk" bytes bytes guard "<= 3"
}

ring_round() {
    "${one_core[@]}" "$ftrail" record --flight -b 16384 ./duk-plain 100 >/dev/null 2>messages
    take calls recorded calls
}

section_streaming() {
    prepare_workloads
    workloads loop-traced duk-traced
    streaming_table leaf "the leaf loop"
    streaming_table duktape Duktape
    ROUNDS=1 rounds ring_round
    result "A call in the ring, with all framing" bytes "16384 * 1024 / calls" guard "<= 16"
}
