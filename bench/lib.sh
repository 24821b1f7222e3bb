# shellcheck shell=bash
# Measuring and reporting. Every figure is the median of several rounds, and each round measures its own
# baseline next to it, so that a noisy minute moves both.

ROUNDS=${ROUNDS:-7}
missed=0

calc() {
    awk "BEGIN { printf \"%.4f\", $1 }"
}

# rounds FUNCTION [ARGUMENT]...: the function prints a row of numbers; this prints each column's median.
rounds() {
    local round rows=""
    for ((round = 0; round < ROUNDS; round++)); do
        rows+=$("$@")$'\n'
    done
    local column
    for ((column = 1; column <= $(head -1 <<<"$rows" | wc -w); column++)); do
        printf '%s' "$rows" | awk -v column="$column" '{ print $column }' | sort -g | sed -n "$(((ROUNDS + 1) / 2))p"
    done | paste -sd' '
}

seconds() {
    local start=$EPOCHREALTIME
    "$@" >/dev/null 2>>messages
    awk "BEGIN { printf \"%.6f\", $EPOCHREALTIME - $start }"
}

# show NAME VALUE UNIT DETAIL: a figure that has no target.
show() {
    printf '%-46s %8.2f %-9s %-16s %s\n' "$1" "$2" "$3" "" "$4"
}

# judge NAME VALUE UNIT COMPARISON LIMIT DETAIL
judge() {
    local verdict=ok
    if ! awk "BEGIN { exit !($2 $4 $5) }"; then
        verdict=MISSED
        missed=$((missed + 1))
    fi
    printf '%-46s %8.2f %-9s %-9s %-6s %s\n' "$1" "$2" "$3" "$4 $5" "$verdict" "${6-}"
}
