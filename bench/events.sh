# shellcheck shell=bash disable=SC2154,SC2016
# The section on events. run.sh sources this, and sets its variables.

EVENT_TURNS=10000000
LTTNG_TURNS=2000000

# lttng_turn KIND [ARGUMENT OF enable-event]...: in snapshot mode, with a session daemon of its own. Root's daemon
# would be the whole machine's, so root runs it as nobody.
lttng_turn() {
    local home as_user=()
    home=$(mktemp -d)
    cp events-lttng "$home"
    if ((EUID == 0)); then
        chown nobody "$home"
        as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    fi
    "${as_user[@]}" env -C "$home" HOME="$home" LTTNG_HOME="$home" CPU="${cpus[1]}" TURNS=$LTTNG_TURNS bash -ec '
        lttng-sessiond --no-kernel --quiet &
        trap "kill $!; wait" EXIT
        until lttng --no-sessiond list >/dev/null 2>&1; do kill -0 $!; sleep 0.05; done
        { lttng --no-sessiond create --snapshot && lttng enable-event --userspace "${@:2}" && lttng start; } >/dev/null
        taskset -c "$CPU" ./events-lttng "$1" "$TURNS"
        { lttng snapshot record "$HOME/snapshot" && lttng destroy; } >/dev/null' - "$@"
    [[ $* == *--filter* || -n $(find "$home/snapshot" -name 'channel*' -size +64k) ]] || note_trouble "LTTng recorded nothing for $*"
    rm -rf "$home"
}

# ftrail_turn KIND COMMAND [FLAG]...
ftrail_turn() {
    "${two_cores[@]}" "$ftrail" "${@:2}" "${one_core[@]}" ./events-ftrail "$1" $EVENT_TURNS 2>messages
}

# recorded_turn KIND FLAG...: the rings hold only the last of its events.
recorded_turn() {
    ftrail_turn "$1" record --flight "${@:2}"
    expect_recorded events 1000
}

# counted_turn KIND EVENTS
counted_turn() {
    ftrail_turn "$1" stat -x, -e "$2"
    awk -F, -v least=$EVENT_TURNS '$1 + 0 >= least { has_all = 1 } END { exit !has_all }' messages ||
        note_trouble "stat did not count each turn of $1: $(<messages)"
}

# The filter passes the first turn of the warm-up and of the loop, which shows that the event was on.
rejected_turn() {
    ftrail_turn event record --flight -e bench -f 'first == 0'
    expect_recorded events 2 2
}

event_turns() {
    local row=(
        "$(floor)"
        "$(recorded_turn event -e bench)"
        "$(lttng_turn event bench:pair)"
        "$(recorded_turn marker -e marker)"
        "$(recorded_turn printk -p nop)"
        "$(lttng_turn marker 'lttng_ust_tracef:*')"
        "$(rejected_turn)"
        "$(counted_turn event bench)"
        "$(lttng_turn event bench:pair --filter 'first == 0')"
    )
    echo "${row[*]}"
}

off_turns() {
    local kind
    for kind in empty event marker; do
        "${one_core[@]}" ./events-ftrail "$kind" 100000000
    done | paste -sd' '
}

# against NAME COLUMN FLOORS PEER_COLUMN TIMES PEER: FLOORS is the limit, or - for none.
against() {
    local detail
    detail="$(calc "$(best "$2")" 1) ns; $6 $(calc "$(best "$4")" 1) ns"
    [[ $3 == - ]] || judge "$1" "$(calc "$(best "$2") / $(best 1)")" "x floor" "<=" "$3" \
        "floor $(calc "$(best 1)" 1) ns; median round $(calc "$(median "\$$2 / \$1")" 2) x"
    judge "$([[ $3 == - ]] && echo "$1:" || echo " ") cheaper than LTTng" "$(calc "$(best "$4") / $(best "$2")")" x ">=" "$5" "$detail"
}

section_events() {
    ROUNDS=$((ROUNDS * 3)) rounds off_turns
    local kinds=([2]=event [3]=marker) column
    for column in 2 3; do
        judge "off, ${kinds[column]}: added to an empty loop" "$(calc "$(best "$column") - $(best 1)")" ns "<=" 0.05 \
            "$(best "$column") ns; empty $(best 1) ns"
    done
    rounds event_turns
    against "event with two integers" 2 0.75 3 5 LTTng-UST
    against "trace_mark, an integer and a string" 4 1 6 7 tracef
    against "trace_printk, the same" 5 1 6 7 tracef
    against "rejected by a filter" 7 - 9 3 "its rejection"
    against "counted by stat" 8 - 9 3 "its rejection"
}
