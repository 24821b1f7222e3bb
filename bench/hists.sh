# shellcheck shell=bash disable=SC2154
# Updates of a hist trigger's table, beside a record of the same event. events.sh has the loops.

# hist_turn KIND EVENT TRIGGER [COMMAND]...: every hit of a loop has the same key. COMMAND chooses the CPUs.
hist_turn() {
    "${two_cores[@]}" "$ftrail" record --flight -e "$2" -R "$3" "${@:4}" ./events-ftrail "$1" "$EVENT_TURNS" 2>messages
    awk -v least="$EVENT_TURNS" '$1 == "Hits:" && $2 >= least { has_all = 1 } END { exit !has_all }' messages ||
        note_trouble "$3 did not count each turn of $1: $(<messages)"
}

recorded_pair_turn() {
    "${two_cores[@]}" "$ftrail" record --flight -e bench ./events-ftrail pair "$EVENT_TURNS" 2>messages
    expect_recorded events 1000
}

hists_round() {
    take event recorded_turn event -e bench
    take hist hist_turn event '!bench' hist:keys=second "${one_core[@]}"
    take both hist_turn event bench hist:keys=second "${one_core[@]}"
    take general hist_turn event '!bench' 'hist:keys=second,common_pid:vals=first' "${one_core[@]}"
    take event_pair recorded_pair_turn
    take hist_pair hist_turn pair '!bench' hist:keys=second
}

section_hists() {
    workloads events-ftrail
    table "Histograms"
    rounds hists_round
    result "An update of a one-key histogram" ns hist
    result "The same, against a recorded event" × "hist / event" goal "<= 1.5" guard "<= 3"
    result "The same, while a second thread hits that key" × "hist_pair / event_pair" goal "<= 1.5" guard "<= 3"
    result "An update and a record together" "× an event" "both / event"
    result "An update with two keys and a value" "× an event" "general / event"
}
