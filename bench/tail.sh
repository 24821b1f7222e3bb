# shellcheck shell=bash disable=SC2154
# The slowest single calls.

single_calls() {
    "${two_cores[@]}" "$ftrail" record -O prefault "${one_core[@]}" ./loop-plain tail 2>messages
    expect_recorded calls 1000
}

tail_round() {
    take floor floor
    take "plain_p999 plain_p9999 plain_first plain_worst" "${one_core[@]}" ./loop-plain tail
    take "p999 p9999 first worst" single_calls
}

section_tail() {
    workloads loop-plain
    table "Single calls, with \`-O prefault\`"
    rounds tail_round
    result "Added at p99.9" ns "p999 - plain_p999"
    result "The same, against the floor" × "(p999 - plain_p999) / floor" goal "< 10"
    result "Added at p99.99" ns "p9999 - plain_p9999"
    result "Added to a function's first call, median of 500" ns "first - plain_first"
    result "The same, worst of 500" ns "worst - plain_worst"
}
