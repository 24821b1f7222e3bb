# shellcheck shell=bash disable=SC2154
# Questions to a large trail of Duktape, against a plain pass over it.

QUICK_RUNS=5

# The median of several runs of a command that is too quick for one to tell.
quick_seconds() {
    local run
    for ((run = 0; run < QUICK_RUNS; run++)); do
        seconds "$@"
        echo
    done | sort -n | sed -n "$((QUICK_RUNS / 2 + 1))p"
}

# The flags for 1 ms at that percentage of the trace.
window_at() {
    local from=$((span_ms * $1 / 100))
    echo "--from ${from}ms --to $((from + 1))ms"
}

slowest_window() {
    local percent
    for percent in 10 50 99; do
        # shellcheck disable=SC2046
        quick_seconds "$ftrail" report $(window_at $percent)
    done | sort -n | tail -1
}

# with_peak COMMAND...: as `seconds`, and then its peak memory.
with_peak() {
    seconds /usr/bin/time -f %M -o peak "$@"
    echo " $(<peak)"
}

index_round() {
    "$ftrail" record ./duk-plain $(($1 / calls_a_round + 1)) >/dev/null 2>messages
    expect_recorded calls $(($1 * 9 / 10))
    take calls recorded calls
    take file_bytes stat -c %s trace.trail
    # The kernel would otherwise write it back during the figures.
    sync trace.trail
    span_ms=$("$ftrail" info --json | jq '.duration_ns / 1e6 | floor')
    local -x FTRAIL_CACHE=$PWD/summaries
    rm -rf "$FTRAIL_CACHE"
    # No full pass is quicker than this one, which prints nothing until the end.
    # shellcheck disable=SC2046
    take full seconds env FTRAIL_INDEX=off "$ftrail" report $(window_at 99)
    take window slowest_window
    take "first peak_kb" with_peak "${two_cores[@]}" "$ftrail" profile
    take uftrace seconds "${two_cores[@]}" uftrace report --no-pager
    take profile quick_seconds "$ftrail" profile
    take slowest quick_seconds "${two_cores[@]}" "$ftrail" profile --slowest duk_bi_array_prototype_sort
    take long_report quick_seconds "$ftrail" report --min-duration 100ms
    take long_profile quick_seconds "$ftrail" profile --min-duration 100ms
    take info quick_seconds "$ftrail" info
    take summary_bytes sh -c 'cat summaries/* | wc -c'
    rm -r trace.trail summaries
}

# index_rows TITLE CALLS [goal]
index_rows() {
    table "$1"
    ROUNDS=1 rounds index_round "$2"
    local windows=() first=() later=()
    [[ ${3-} ]] && windows=(goal ">= 100") first=(goal ">= 30") later=(goal ">= 50")
    result "The file" MB "file_bytes / 2 ^ 20"
    result "A full pass" s full
    result "A 1 ms window with no summary, the slowest of three" ms "1000 * window"
    result "The same, faster than a full pass" × "full / window" "${windows[@]}" guard ">= 10"
    result "The first \`profile\`, on two CPUs" s first
    result "The same for each call, faster than \`uftrace report\`" × "uftrace / $uftrace_calls / (first / calls)" \
        "${first[@]}" guard ">= 8"
    result "A later \`profile\`, faster than a full pass" × "full / profile" "${later[@]}" guard ">= 10"
    result "\`profile --slowest\`, likewise" × "full / slowest" "${later[@]}" guard ">= 3"
    result "\`report --min-duration 100ms\`, likewise" × "full / long_report" "${later[@]}" guard ">= 10"
    result "\`profile --min-duration 100ms\`, likewise" × "full / long_profile" "${later[@]}" guard ">= 10"
    result "\`info\`, likewise" × "full / info" "${later[@]}" guard ">= 10"
    result "The summary's size" "% of the file" "100 * summary_bytes / file_bytes" guard "<= 10"
    result "The first \`profile\`'s peak memory" MB "peak_kb / 1024" guard "<= 200"
}

section_index() {
    prepare_workloads
    workloads duk-traced
    local span_ms uftrace_calls
    "${uftrace_record[@]}" ./duk-traced $((10000000 / calls_a_round)) >/dev/null
    uftrace_calls=$(uftrace report --no-pager -f call | awk '$1 ~ /^[0-9]+$/ { calls += $1 } END { print calls }')
    index_rows "Reading 100 million calls by index" 100000000
    index_rows "Reading a billion calls by index" 1000000000 goal
    rm -r uftrace.data
}
