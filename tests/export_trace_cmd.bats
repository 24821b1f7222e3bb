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

@test "trace-cmd shows which figures are not exact, and nothing more if all are" {
    needs trace-cmd
    remarks() {
        ftrail export -F trace-cmd "$@" 2>messages
        trace-cmd report >printed
        sed -En 's/.*ftrail: (.*)/\1/p' printed | sort -u
    }
    build requests
    ftrail record ./requests 2>messages
    equal "$(remarks)" ""
    equal "$(remarks --min-duration 25ms)" "this trace is censored: threshold"
    ftrail record --thresh 25ms ./requests 2>messages
    equal "$(remarks)" "this trace is censored: threshold"

    build requests -fno-asynchronous-unwind-tables
    ftrail record ./requests 2>messages
    equal "$(remarks)" "that duration is at least: inferred end"
    equal "$(grep -c 'inferred end' printed)" "$(ftrail export -F jsonl 2>messages | grep -c end_inferred)"
    matches "$(grep -m1 -A1 'store();' printed)" 'inferred end'

    echo 'LEAF(leaf) int main(void) { for (int i = 0; i < 100000; i++) leaf(); }' |
        gcc -O2 -fpatchable-function-entry=5 -include "$ROOT/tests/programs/program.h" -xc - -o many
    ftrail run -p function_graph -b 64 ./many
    ftrail extract 2>messages
    matches "$(remarks)" "this trace is at least: lost records"
}
