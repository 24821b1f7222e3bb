# shellcheck shell=bash
# Measuring and reporting. docs/benchmarks.md has the method. A section is a file NAME.sh in this folder:
#
#     example_round() {
#         take plain seconds ./program
#         take traced seconds "$ftrail" record ./program
#         expect_recorded calls 1000
#     }
#
#     section_example() {
#         workloads program
#         table "An example"
#         rounds example_round
#         result "Recording" "× plain" "traced / plain" goal "<= 1.5" guard "<= 10"
#     }
#
# It runs in a shell of its own, in the folder of the workloads, with the variables that run.sh sets.
# shellcheck disable=SC2154

# workloads NAME...: builds these targets of scripts/workloads.mk.
workloads() {
    make -s -j2 -f "$root/scripts/workloads.mk" ROOT="$root" BUILD="$build" OUT="$PWD" "${@/#/$PWD/}" >&2
}

# calc EXPRESSION [DECIMALS]
calc() {
    awk "BEGIN { printf \"%.${2:-4}f\", $1 }"
}

# A command substitution hides a failure, and the figure that is missing would read as 0. So each goes to a file.
note_trouble() {
    echo "$*" >>troubles
}

stop_on_trouble() {
    [[ ! -s troubles ]] || exit 1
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

# seconds COMMAND...: its elapsed time. What it says goes to the file "messages".
seconds() {
    local start=$EPOCHREALTIME
    "$@" >/dev/null 2>messages
    calc "$EPOCHREALTIME - $start" 6
}

# Measuring

# take "NAME..." COMMAND...: the command prints one number for each name, and they become figures of this round.
take() {
    local _names _numbers _output _i
    _output=$("${@:2}")
    read -ra _names <<<"$1"
    read -ra _numbers <<<"${_output//$'\n'/ }"
    ((${#_names[@]} == ${#_numbers[@]})) || note_trouble "$1: '${*:2}' printed '$_output'"
    for _i in "${!_names[@]}"; do
        [[ ${_numbers[_i]-} =~ ^-?[0-9.]+(e[-+]?[0-9]+)?$ ]] || note_trouble "${_names[_i]}: '$_output' is not a number"
        printf '%s=%s; ' "${_names[_i]}" "${_numbers[_i]-}"
    done
    stop_on_trouble
}

# rounds FUNCTION [ARGUMENT]...: calls it ROUNDS times. It takes a subject and its baselines, so that all of them meet
# the machine in the same state. Each call makes one line of the file "rows".
rounds() {
    local _round
    for ((_round = 0; _round < ROUNDS; _round++)); do
        "$@"
        echo
        stop_on_trouble
    done >rows
}

# each EXPRESSION: an awk expression of the figures' names. Prints its value in each round, the least first.
each() {
    local name
    while read -r name; do
        ! grep -qv "\b$name=" rows || note_trouble "'$1': a round has no figure '$name'"
    done < <(grep -oP '\b[a-z_]\w*+(?!\()' <<<"$1" || true)
    awk "BEGIN { $(awk -v expression="$1" '{ print $0 "print (" expression ")" }' rows) }" | sort -g
}

median() {
    each "$1" | awk '{ values[NR] = $1 } END { print (values[int((NR + 1) / 2)] + values[int(NR / 2) + 1]) / 2 }'
}

# Reporting, in Markdown that docs/benchmarks.md can take as it is

# Bash pads by bytes in the C locale, so the continuation bytes of UTF-8 are added to the width.
table_row() {
    local widths=(56 16 16 16 0) i cell extra
    for i in "${!widths[@]}"; do
        cell=${*:i+1:1}
        extra=${cell//[^$'\x80'-$'\xbf']/}
        printf '| %-*s ' $((widths[i] + ${#extra})) "$cell"
    done
    echo '|'
}

table() {
    printf '\n### %s\n\n' "$1"
    table_row Figure Median "All rounds" Goal Guard
    echo '|---|---|---|---|---|'
}

# Three digits, or all those of a larger number.
rounded() {
    awk -v value="$1" 'BEGIN { size = value < 0 ? -value : value
        printf "%." (size >= 100 || value == int(value) ? 0 : size >= 10 ? 1 : size >= 0.1 ? 2 : 3) "f", value }'
}

# verdict LIMIT WORD_IF_MET WORD_IF_NOT VALUE...
verdict() {
    local value word=$2 limit=${1/<=/≤}
    for value in "${@:4}"; do
        awk "BEGIN { exit !($value $1) }" || word=$3
    done
    echo "${limit/>=/≥}: $word"
}

# result NAME UNIT EXPRESSION [KIND LIMIT]...: reports the expression's median over the rounds. A limit is a comparison
# and a number, such as "<= 1.5". Its kind is one of these:
#   goal    what ftrail aims for. The median is reported to meet it or to miss it
#   guard   what the median must meet on any machine, or else the run fails
#   always  a guard that every round must meet
result() {
    local name=$1 unit=$2 values middle goal='' guard='' range=''
    mapfile -t values < <(each "$3")
    ((${#values[@]})) || note_trouble "$name: '$3' has no value"
    middle=$(median "$3")
    [[ ${values[*]} != *[ni]* ]] || note_trouble "$name: '$3' is ${values[*]}"
    stop_on_trouble
    shift 3
    while (($#)); do
        case $1 in
        goal) goal=$(verdict "$2" met '**missed**' "$middle") ;;
        guard) guard=$(verdict "$2" held '**FAILED**' "$middle") ;;
        always) guard="Always $(verdict "$2" held '**FAILED**' "${values[@]}")" ;;
        *) note_trouble "$name: '$1' is not goal, guard or always" ;;
        esac
        shift 2
    done
    ((${#values[@]} == 1)) || range="$(rounded "${values[0]}") to $(rounded "${values[-1]}")"
    [[ -z $unit || $unit == %* ]] || unit=" $unit"
    table_row "$name" "$(rounded "$middle")$unit" "$range" "$goal" "$guard"
}

# skipped NAME REASON
skipped() {
    table_row "$1" "skipped: $2"
}
