# shellcheck shell=bash disable=SC2154,SC2016
# Events and markers, beside LTTng-UST.

EVENT_TURNS=5000000
LTTNG_TURNS=500000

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

events_round() {
    take floor floor
    take marker recorded_turn marker -e marker
    take event recorded_turn event -e bench
    take printk recorded_turn printk -p nop
    take span recorded_turn event --span 'period=bench:bench_pair..bench:bench_pair'
    take rejected rejected_turn
    take counted counted_turn event bench
    take lttng_event lttng_turn event bench:pair
    take lttng_tracef lttng_turn marker 'lttng_ust_tracef:*'
    take lttng_rejected lttng_turn event bench:pair --filter 'first == 0'
}

section_events() {
    workloads loop-plain events-ftrail events-lttng
    table "Events"
    rounds events_round
    result "An event with two integers" ns event
    result "The same, against the floor" × "event / floor" guard "<= 2"
    result "The same, cheaper than LTTng" × "lttng_event / event" goal ">= 5" guard ">= 2"
    result "\`trace_mark\` of an integer and a short string" "× an event" "marker / event" goal "<= 1.3" guard "<= 2.5"
    result "\`trace_printk\` of the same" "× an event" "printk / event" goal "<= 1.3" guard "<= 2.5"
    result "\`trace_printk\`, cheaper than LTTng's \`tracef\`" × "lttng_tracef / printk" goal ">= 7" guard ">= 3"
    result "A span: its start, its end and its record" ns span
    result "An event that an integer filter rejects" ns rejected
    result "The same, cheaper than LTTng" × "lttng_rejected / rejected" goal ">= 3" guard ">= 1.5"
    result "An event that \`stat\` counts" ns counted
    result "The same, cheaper than LTTng's rejection" × "lttng_rejected / counted" goal ">= 3" guard ">= 1"
}
