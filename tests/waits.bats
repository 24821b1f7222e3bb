#!/usr/bin/env bats
# Waits and their wakers, page faults, and a thread's usage.
# shellcheck disable=SC2154

load helpers

list_waits() {
    "$BUILD/tests/unit/list_waits" "$@"
}

# has_its_waits FILE: the first wait of each case in trace.trail is as the program has said in FILE.
has_its_waits() {
    (($(grep -c '^waits ' "$1") > 30))
    list_waits >found
    equal "$(awk 'NR == FNR { if (!first[$1, $2]) first[$1, $2] = $0; next } $1 == "waits" { print "waits", first[$2, $3] }' found "$1")" \
        "$(grep '^waits ' "$1")"
    lacks 'decoy|out of order' grep -v '^decoy \|^waker pthread_join ' found
}

@test "each kind of wait has the right waker, and its call returns as it does untraced" {
    local flags
    for flags in "record -U_FORTIFY_SOURCE" "run -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64 -fno-plt"; do
        # shellcheck disable=SC2086
        compile gcc system/waits.c waits -D_GNU_SOURCE ${flags#* }
        ./waits >plain.out 2>/dev/null
        traced "${flags%% *}" -e lock,wait ./waits >traced.out 2>messages
        diff plain.out traced.out
        has_its_waits messages
    done
}

@test "waits have their wakers in a program that made its descriptors before it was attached to" {
    needs_ptrace
    compile gcc system/waits.c waits -D_GNU_SOURCE
    start_program ready ./waits go
    ftrail attach -p function_graph -b 4096 -e wait "$program"
    touch go
    wait "$program"
    ftrail extract
    has_its_waits messages
}

@test "a wait that began before the replay comes out when it ends" {
    compile gcc system/waits.c waits -D_GNU_SOURCE
    ftrail record -e wait ./waits >/dev/null 2>&1
    equal "$(list_waits trace.trail disturb | grep '^mutex ')" "mutex pthread_mutex_lock waker waker"
}
