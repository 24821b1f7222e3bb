# shellcheck shell=bash
# Measuring and reporting. Each round measures its baselines next to its subject.

ROUNDS=${ROUNDS:-7}
missed=0

calc() {
    awk "BEGIN { printf \"%.${2:-4}f\", $1 }"
}

# A command substitution hides a failure, and the figure that is missing would read as 0. So each goes to a file.
note_trouble() {
    echo "$*" >>troubles
}

stop_on_trouble() {
    [[ -s troubles ]] || return 0
    sed 's/^/bench: /' troubles >&2
    exit 1
}

# The number before WORD in the last recording's closing line; 0 if it has none.
recorded() {
    sed -En "s/(^|.* )([0-9]+) $1\b.*/\2/p" messages | awk '{ last = $1 } END { print last == "" ? 0 : last }'
}

# expect_recorded WORD LEAST [MOST]: a tracer that records nothing would be the fastest of all.
expect_recorded() {
    local count
    count=$(recorded "$1?")
    ((count >= $2 && count <= ${3:-count})) ||
        note_trouble "${FUNCNAME[1]} recorded $count $1, and should have at least $2${3:+ and at most $3}: $(<messages)"
}

# rounds FUNCTION [ARGUMENT]...: the function prints a row of numbers, which all go to the file "rows".
rounds() {
    local round
    for ((round = 0; round < ROUNDS; round++)); do
        "$@"
    done >rows
    stop_on_trouble
}

# best COLUMN: other tenants of a machine only ever add time, so the least is the truest.
best() {
    awk -v column="$1" '{ print $column }' rows | sort -g | sed -n 1p
}

# median EXPRESSION: of an awk expression over each row.
median() {
    awk "{ print $1 }" rows | sort -g | awk '{ values[NR] = $1 } END { print values[int((NR + 1) / 2)] }'
}

seconds() {
    local start=$EPOCHREALTIME
    "$@" >/dev/null 2>>messages
    awk "BEGIN { printf \"%.6f\", $EPOCHREALTIME - $start }"
}

# The ticks that a hypervisor gave to others, and those in which a CPU had work.
stolen_and_busy() {
    awk '/^cpu / { print $9, $2 + $3 + $4 + $7 + $8 + $9 }' /proc/stat
}

# mind_the_host COMMAND...: runs it, and says so if its figures are mostly about other tenants.
mind_the_host() {
    local before
    before=$(stolen_and_busy)
    "$@"
    echo "$before $(stolen_and_busy)" |
        awk '{ share = 100 * ($3 - $1) / ($4 - $2 + 1) } share >= 2 { printf "  (the host withheld %.0f%% of the CPU time)\n", share }'
}

# show NAME VALUE UNIT DETAIL: a figure that has no target.
show() {
    stop_on_trouble
    printf '%-46s %8.2f %-9s %-16s %s\n' "$1" "$2" "$3" "" "$4"
}

# judge NAME VALUE UNIT COMPARISON LIMIT DETAIL
judge() {
    local verdict=ok
    [[ $2 =~ ^-?[0-9.]+(e[-+]?[0-9]+)?$ ]] || note_trouble "$1: '$2' is not a number"
    stop_on_trouble
    if ! awk "BEGIN { exit !($2 $4 $5) }"; then
        verdict=MISSED
        missed=$((missed + 1))
    fi
    printf '%-46s %8.2f %-9s %-9s %-6s %s\n' "$1" "$2" "$3" "$4 $5" "$verdict" "${6-}"
}
