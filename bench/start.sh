# shellcheck shell=bash disable=SC2154
# The time that tracing adds to a program's start and end.

start_round() {
    take ftrail seconds "$ftrail" record "$@"
    expect_recorded calls 1
    take uftrace seconds "${uftrace_record[@]}" "$@"
    rm -rf uftrace.data
}

traced_clang() {
    seconds "$ftrail" record -l ':mod:*' clang --version
    # Nearly all of these are in its libraries.
    expect_recorded calls 10000
}

clang_round() {
    take plain seconds clang --version
    take second traced_clang
}

first_clang_round() {
    rm -rf "$FTRAIL_CACHE"
    take plain seconds clang --version
    take first traced_clang
}

section_start() {
    workloads duk-traced many-functions
    table "Start-up"
    ROUNDS=$((ROUNDS * 3)) rounds start_round ./duk-traced 0
    result "Recording a prepared Duktape that only starts and ends" ms "ftrail * 1000"
    result "The same, against uftrace" × "ftrail / uftrace" goal "<= 1" guard "<= 3"
    rounds start_round ./many-functions
    result "Recording a prepared program of 100,000 functions" s ftrail goal "< 0.3"
    result "The same, against uftrace" × "ftrail / uftrace" guard "<= 1.5"
    ROUNDS=1 rounds first_clang_round
    result "Added to \`clang --version\` with its libraries traced" s "first - plain"
    local first
    first=$(median "first - plain")
    rounds clang_round
    result "The same, at a second start" s "second - plain" goal "<= 0.3"
    result "The second start, against the first" × "(second - plain) / $first" guard "<= 0.5"
}
