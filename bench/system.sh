# shellcheck shell=bash disable=SC2154,SC2016
# The section on memory and locks. run.sh sources this, and sets its variables.

plain_turn() {
    "${one_core[@]}" ./events-ftrail "$1" "$EVENT_TURNS"
}

system_turns() {
    local row=(
        "$(floor)"
        "$(plain_turn malloc)"
        "$(recorded_turn malloc -e kmem)"
        "$(counted_turn malloc kmem)"
        "$(ftrail_turn malloc record --flight -p nop)"
        "$(plain_turn lock)"
        "$(ftrail_turn lock record --flight -e lock)"
        "$(ftrail_turn lock record -p lockhold)"
    )
    echo "${row[*]}"
}

# extra NAME COLUMN PLAIN_COLUMN [LIMIT]
extra() {
    local floors detail
    floors=$(calc "($(best "$2") - $(best "$3")) / $(best 1)")
    detail="$(calc "$(best "$2")" 1) ns; plain $(calc "$(best "$3")" 1) ns; floor $(calc "$(best 1)" 1) ns"
    if (($# > 3)); then
        judge "$1" "$floors" "x floor" "<=" "$4" "$detail; median round $(calc "$(median "(\$$2 - \$$3) / \$1")" 2) x"
    else
        show "$1" "$floors" "x floor" "$detail"
    fi
}

section_system() {
    ROUNDS=$((ROUNDS * 2)) rounds system_turns
    extra "malloc and free, recorded: added" 3 2 2
    extra "  counted by stat" 4 2
    extra "  with kmem off" 5 2
    extra "free mutex, lock and unlock, -e lock: added" 7 6
    extra "  under lockhold" 8 6
}
