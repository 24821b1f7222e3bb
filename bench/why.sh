# shellcheck shell=bash disable=SC2154
# "ftrail why" on 100 million calls, against the first profile of them.

# why_round FUNCTION: both start with no summary.
why_round() {
    local -x FTRAIL_CACHE=$PWD/summaries
    rm -rf "$FTRAIL_CACHE"
    take profile seconds "${two_cores[@]}" "$ftrail" profile
    rm -rf "$FTRAIL_CACHE"
    take "why peak_kb" with_peak "${two_cores[@]}" "$ftrail" why "$1"
    rm -rf "$FTRAIL_CACHE"
}

# why_rows TITLE FUNCTION
why_rows() {
    expect_recorded calls 90000000
    sync trace.trail
    [[ $("$ftrail" why --json "$2" 2>/dev/null | jq '.causes | length') -gt 0 ]] || note_trouble "why found no cause in $2"
    ROUNDS=$((ROUNDS / 2 + 1)) rounds why_round "$2"
    result "$1" s why
    result "The same, against the first \`profile\`" × "why / profile" goal "<= 2" guard "<= 5"
    result "Its peak memory" MB "peak_kb / 1024" guard "<= 500"
}

section_why() {
    prepare_workloads
    workloads tails
    table "Why, on 100 million calls"
    "$ftrail" record -p function_graph -e sched:sched_switch,wait --args handle --probe 'f handle request->tokens' \
        ./tails 100000 2>messages
    why_rows "Requests with arguments, a rare size and a lock" handle
    "$ftrail" record ./duk-plain $((100000000 / calls_a_round + 1)) >/dev/null 2>messages
    why_rows "Duktape's calls of all its functions, which recurse" duk__handle_call_raw
}
