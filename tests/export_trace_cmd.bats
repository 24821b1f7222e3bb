#!/usr/bin/env bats
# What the export for trace-cmd keeps, as the real trace-cmd reads it.

load helpers
load logs/helpers

@test "events' strings reach trace-cmd escaped, as report prints them" {
    needs trace-cmd
    with_events gcc forger forger.c
    ftrail record -p nop -e said,long,sched ./forger
    ftrail export -F trace-cmd
    trace-cmd report >printed
    run -1 env LC_ALL=C grep -P '[\x00-\x08\x0b-\x1f\xff]|^forged' printed
    iconv -f UTF-8 printed >/dev/null
    equal "$(grep -cF 'a\x1b[2J\x0aforged: \xff é' printed)" 2
    matches "$(grep long: printed)" '(\\x07é)+[^ ]*\.\.\.$'
    grep -q 'sched_switch: .*x?\[2J?y' printed
}

@test "return values reach trace-cmd, and are read back" {
    needs trace-cmd
    build shop
    ftrail record -O funcgraph-retval ./shop
    ftrail export -F trace-cmd
    local results='select(.kind == "call") | "\(.name)=\(.result)"'
    matches "$(objects "$results")" 'tokenize=0x'
    equal "$(objects "$results" trace.dat)" "$(objects "$results")"
    equal "$(trace-cmd report -R | sed -En 's/.*funcgraph_exit:.* retval=(0x)?(\w+) .*/0x\2/p' | xargs)" "$(objects '.result // empty')"

    printf '%s\n' ' 0) 1.000 us | check(); /* = -22 */' ' 0) 1.000 us | other();' | ftrail export -F trace-cmd -
    equal "$(objects "$results" trace.dat)" "check=0xffffffffffffffea other=null"
    matches "$(trace-cmd report -N)" "check.* retval: ffffffffffffffea"$'\n'".*other.* \(not known\)"
}

@test "spans, counters and slices go through a trace.dat" {
    needs trace-cmd
    local all='"\(.kind),\(.name),\(.value // .duration_ns)"'
    ftrail export -F trace-cmd "$REAL_TIME/marks.txt"
    equal "$(objects "$all" trace.dat)" "$(objects "$all" "$REAL_TIME/marks.txt")"
    matches "$(trace-cmd report)" 'frame\(\) \{.*tracing_mark_write: +S\|1\|fetch\|1'
}
