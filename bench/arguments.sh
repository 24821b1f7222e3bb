# shellcheck shell=bash disable=SC2154
# What the recording of arguments and results adds to a call, and to reading it.

ARGUMENT_CALLS=20000000
READ_CALLS=5000000

# These are workloads, as in workloads.sh.
three() {
    "${@:3}" "./loop-$1" three "$2" 2>messages
}

text() {
    "${@:3}" "./loop-$1" text "$2" 2>messages
}

arguments_round() {
    take plain three debug $ARGUMENT_CALLS "${one_core[@]}"
    take bare flight three debug $ARGUMENT_CALLS
    take values flight three debug $ARGUMENT_CALLS --args three
    take thresh flight three debug $ARGUMENT_CALLS --thresh 1000
    take thresh_values flight three debug $ARGUMENT_CALLS --thresh 1000 --args three
    take streamed three debug $ARGUMENT_CALLS "${two_cores[@]}" "$ftrail" record --args three
    expect_recorded calls $ARGUMENT_CALLS
    take bytes calc "$(stat -c %s trace.trail) / $(recorded calls)"
    take text flight text debug $((ARGUMENT_CALLS / 10)) --args text
    "$ftrail" report 2>/dev/null | grep -c 'text(' >/dev/null || note_trouble "no string was recorded"

    three debug $READ_CALLS "$ftrail" record -o bare.trail >/dev/null
    three debug $READ_CALLS "$ftrail" record -o values.trail --args three >/dev/null
    (($("$ftrail" report values.trail 2>/dev/null | grep -c 'three(a=') == READ_CALLS)) ||
        note_trouble "some calls lack their arguments"
    take report_bare seconds "${one_core[@]}" "$ftrail" report bare.trail
    take report_values seconds "${one_core[@]}" "$ftrail" report values.trail
    take profile_bare seconds "${one_core[@]}" env FTRAIL_CACHE= "$ftrail" profile bare.trail
    take profile_values seconds "${one_core[@]}" env FTRAIL_CACHE= "$ftrail" profile values.trail
}

duktape_arguments_round() {
    take plain duktape debug $ARGUMENT_CALLS "${one_core[@]}"
    take bare flight duktape debug $ARGUMENT_CALLS
    take values flight duktape debug $ARGUMENT_CALLS -O funcgraph-args
}

section_arguments() {
    prepare_workloads
    workloads loop-debug duk-debug
    table "Arguments and results"
    rounds arguments_round
    result "Added by a call without them" ns "bare - plain"
    result "With three in registers, and the result" × "(values - plain) / (bare - plain)" goal "<= 1.3" guard "<= 2"
    result "The same under \`--thresh 1000\`" × "(thresh_values - plain) / (thresh - plain)" guard "<= 2"
    result "The same, streaming to a file" ns "streamed - plain"
    result "Such a call on disk" bytes bytes guard "<= 16"
    result "Added by a call with a string" ns "text - plain"
    result "\`report\`, against calls without them" × "report_values / report_bare" guard "<= 8"
    result "\`profile\`, against calls without them" × "profile_values / profile_bare" guard "<= 8"
    rounds duktape_arguments_round
    result "All of Duktape's, against none" × "(values - plain) / (bare - plain)" guard "<= 4"
}
