# shellcheck shell=bash disable=SC2154
# Whether a profile has the proportions of the untraced run, although one of its two phases is full of small calls.

# quiet_share [FLAG]: the quiet phase's share of the two in the last recording, in percent.
quiet_share() {
    "$ftrail" profile --csv "$@" 2>/dev/null | awk -F, '
        $1 == "quiet_phase" { quiet = $3 } $1 == "calling_phase" { calling = $3 }
        END { print 100 * quiet / (quiet + calling) }'
}

proportions_round() {
    take plain "${one_core[@]}" ./phases "$1"
    "${two_cores[@]}" "$ftrail" record "${@:2}" "${one_core[@]}" ./phases "$1" >/dev/null 2>messages
    expect_recorded calls 2000000
    take raw quiet_share --raw
    take corrected quiet_share
}

# proportions_rows NAME KIND [FLAG]...
proportions_rows() {
    rounds proportions_round "${@:2}"
    result "$1: the quiet phase, untraced" % plain
    result "$1: \`profile --raw\` is off by" points "sqrt((raw - plain) ^ 2)"
    result "$1: \`profile\` is off by" points "sqrt((corrected - plain) ^ 2)" goal "<= 5"
    result "$1: the correction gains" points "sqrt((raw - plain) ^ 2) - sqrt((corrected - plain) ^ 2)" guard ">= 0"
}

section_proportions() {
    workloads phases
    table "Proportions"
    proportions_rows Arithmetic arithmetic
    proportions_rows Scanning scanning
    proportions_rows Formatting formatting
    proportions_rows "Untimed arithmetic" arithmetic --untimed arithmetic
}
