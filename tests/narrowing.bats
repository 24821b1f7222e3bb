#!/usr/bin/env bats
# Narrowing by event and by the wall clock. unit/wall_clock_test.c has the spellings of times, and their corners.
# shellcheck disable=SC2154,SC2089,SC2090

load helpers

build_shop() {
    with_events gcc shop "$SITES" shop_main.c shop_close.c
    pin
}

@test "-e and -f show what a recording with those flags would have" {
    build_shop
    ftrail record -O notrace_printk -e all -o all.trail ./shop
    local flags
    set -f
    for flags in '-e shop_order' '-e shop:shop_d*,shop_tick' '-e shop -e !shop_order' '-e shop_order -f id==8' \
        '-e shop_order -f item~"te*" -e shop_door_* -f door>0' '-e shop -f id==7' '-e shop_tick -f common_pid==0'; do
        echo "$flags"
        # shellcheck disable=SC2086
        ftrail record -O notrace_printk $flags ./shop
        # shellcheck disable=SC2086
        equal "$(texts $flags all.trail)" "$(texts)"
    done
    run -0 --separate-stderr ftrail report -e shop -f 'id == 7' all.trail
    matches "$stderr" "does not fit the fields of .*shop:shop_tick.*, so all of their records were kept"
    equal "$(texts -e '!shop' all.trail)" "$(texts all.trail | grep -v ^shop_)"
}

@test "-e keeps the calls around its events, in every reader" {
    build_shop
    ftrail record -p function_graph -e shop ./shop
    equal "$(graph -e shop_order -f 'id == 7' | sed 's/ item=.*//')" $'main() {\n  sell() {\n    /* shop_order: id=7\n  }\n}'
    equal "$(graph -e trace_printk -f 'is == 3' --function sell)" $'sell() {\n  /* queue is 3 deep */\n}'
    equal "$(count sell -e shop_tick) $(count close_shop -e shop_tick)" "0 1"
    equal "$(column main 3 -e shop_tick)" "$(column main 3)"
    equal "$(ftrail export -F jsonl -e shop_tick | grep -oP '"name":"\K\w+' | xargs)" "shop_tick close_shop main"
    equal "$(graph -e shop_tick --min-duration 1ns)" $'main() {\n  close_shop();\n}'
    equal "$(graph -e shop_order -f 'id == 9')" ""
    ftrail record -p function_graph --thresh 1ns -e shop ./shop
    equal "$(count sell -e shop_tick) $(count close_shop -e shop_tick) $(count main -e shop_tick)" "0 1 1"
}

@test "a stack trace stays with its event, and a free with its allocation" {
    build_shop
    ftrail record -O stacktrace -e shop ./shop
    equal "$(texts -e shop_order -f 'id == 7' | grep -v ' => ' | cut -d: -f1 | xargs)" "shop_order <stack trace>"
    ftrail record -e kmem sort "$ROOT/README.md" >/dev/null
    equal "$(read_through cat -- profile --memory --csv -e kmalloc)" "$(ftrail profile --memory --csv)"
}

@test "-e names the cause when it cannot choose" {
    build_shop
    ftrail record -e shop_order ./shop
    run -1 ftrail report -e shop_odrer
    matches "$output" "no event matches 'shop_odrer' \(did you mean shop_order\?\); trace.trail has .*shop:shop_order"
    run -1 ftrail profile -e shop_order -f 'price > 1'
    matches "$output" "whose fields are .*id.*Field not found"
    run -2 ftrail report -f 'id == 1'
    matches "$output" "-f filters the -e before it"
    run -2 ftrail report -e shop_order -f 'id == 1' -f 'id == 2'
    matches "$output" "an event has one filter"
    run -1 ftrail report -e shop_order "$ROOT/tests/fixtures/format-1-budget.trail"
    matches "$output" "has no events; record them with"
}

@test "--wall-clock prints the times that a program logs, and --from and --to take them" {
    export TZ=XYZ-5:30
    build shop
    pin
    local tracer before after stamp
    for tracer in function function_graph; do
        before=$(date +%s%N)
        ftrail record -p "$tracer" ./shop
        after=$(date +%s%N)
        stamp=$(ftrail report --wall-clock | grep -m1 nap | grep -oP '(\S+T)?\d\d:\d\d:\d\d\.\d{6}(\+05:30)?')
        [[ $stamp == *T* ]] || stamp="$(ftrail report --wall-clock | grep -oP '^# .* on \K\S+(?= at UTC\+05:30)') $stamp"
        (($(date -d "$stamp" +%s%N) > before && $(date -d "$stamp" +%s%N) < after))
        equal "$(count nap --from "$stamp" --to "$stamp")" 1
        equal "$(count store --to "$(date -ud "$(date -d "$stamp" +@%s.%N)" +%FT%T,%6NZ)")" 1
    done
    run -1 ftrail report --from 2099-01-01
    matches "$output" "means 2099-01-01T00:00:00.000000\+05:30, but trace.trail runs from 20.* to 20"
    run -0 --separate-stderr ftrail report --from 100s
    matches "$stderr" "--from '100s' leaves nothing: trace.trail runs from [0-9.]+ to [0-9.]+$"
    run -0 --separate-stderr ftrail profile --to 0.5
    matches "$stderr" "--to '0.5' leaves nothing"
}

@test "a trace with no wall clock says why" {
    build shop
    ftrail record -C counter ./shop
    run -1 ftrail report --wall-clock
    matches "$output" "has no wall-clock times, because its clock only counts"
    echo ' sh-1 [000] ..... 5.000001: a <-b' >log
    run -1 ftrail profile --to 14:02:05 log
    matches "$output" "log has no wall-clock times, because it does not say when it was recorded"
}
