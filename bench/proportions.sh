# shellcheck shell=bash disable=SC2154
# Whether a profile has the proportions of the untraced run, although one of its two phases is full of small calls.

# quiet_share [FLAG]: the quiet phase's share of the two in the last recording, in percent: by their totals, and by their
# median calls, less the mean overhead. Only the second means much on a machine that has other work.
quiet_share() {
    "$ftrail" profile --csv "$@" 2>/dev/null | awk -F, '
        NR == 1 { for (i = 1; i <= NF; i++) if ($i == "overhead_ns") overhead = i }
        NR > 1 { total[$1] = $3; typical[$1] = $6 - (overhead && $2 > 0 ? $overhead / $2 : 0) }
        END { print 100 * total["quiet_phase"] / (total["quiet_phase"] + total["calling_phase"]),
            100 * typical["quiet_phase"] / (typical["quiet_phase"] + typical["calling_phase"]) }'
}

proportions_round() {
    take "plain typical_plain" "${one_core[@]}" ./phases "$1"
    "${two_cores[@]}" "$ftrail" record "${@:2}" "${one_core[@]}" ./phases "$1" >/dev/null 2>messages
    expect_recorded calls 2000000
    take "raw typical_raw" quiet_share --raw
    take "corrected typical_corrected" quiet_share
}

# proportions_rows NAME KIND [FLAG]...
proportions_rows() {
    rounds proportions_round "${@:2}"
    result "$1: the quiet phase, untraced" % plain
    result "$1: \`profile --raw\` is off by" points "sqrt((raw - plain) ^ 2)"
    result "$1: \`profile\` is off by" points "sqrt((corrected - plain) ^ 2)" goal "<= 5"
    result "$1: in a typical turn, \`--raw\` is off by" points "typical_raw - typical_plain"
    result "$1: in a typical turn, \`profile\` is off by" points "typical_corrected - typical_plain"
    # The hooks' cost hides in the latency of the arithmetic, which leaves the correction nothing sure to gain.
    local guard=()
    [[ $2 == arithmetic ]] || guard=(guard ">= 0")
    result "$1: the correction gains" points "sqrt((raw - plain) ^ 2) - sqrt((corrected - plain) ^ 2)" "${guard[@]}"
}

section_proportions() {
    workloads phases
    table "Proportions"
    proportions_rows Arithmetic arithmetic
    proportions_rows Scanning scanning
    proportions_rows Formatting formatting
    proportions_rows "Untimed arithmetic" arithmetic --untimed arithmetic
}
