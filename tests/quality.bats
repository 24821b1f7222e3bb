#!/usr/bin/env bats
# A figure that is not exact says so, and why, in every output.

load helpers

# marks FUNCTION [FLAG]...: the row's last six columns.
marks() {
    ftrail profile --csv "${@:2}" 2>/dev/null | grep "^$1," | rev | cut -d, -f1-6 | rev
}

# exports_say TEXT: each export that has figures holds it.
exports_say() {
    local format
    for format in folded flamegraph perfetto; do
        ftrail export -F "$format" -o "$format.out" 2>/dev/null
        grep -qa "$1" "$format.out" || fail "$format does not say: $1"
    done
    xmllint --noout flamegraph.out
}

@test "a whole trace has no mark anywhere" {
    build requests
    ftrail record ./requests 2>messages
    equal "$(marks handle)" "exact,,exact,exact,exact,exact"
    equal "$(ftrail profile | grep -c 'Quality\|[>~*]')" 0
    equal "$(ftrail export -F folded -o - | grep -c '\[')" 0
    equal "$(ftrail export -F jsonl -o - | grep -vc '"quality":"exact"')" 0
}

@test "a threshold censors percentiles, and callers and callees are rebuilt from exits" {
    needs xmllint
    needs jq
    build requests
    ftrail record --thresh 25ms ./requests 2>messages
    equal "$(marks handle)" "censored,threshold,at least,at least,censored,censored"
    matches "$(ftrail profile --only handle)" '>=1[0-9] +>=[0-9.]+ ms .* \*[0-9.]+ ms +censored: threshold +handle'
    equal "$(ftrail profile --json | jq -r '.[0].quality')" censored
    matches "$(ftrail profile --histogram handle --csv)" 'censored,threshold'
    matches "$(ftrail profile --slowest handle --csv)" 'exact,$'
    exports_say 'censored: threshold'
    matches "$(ftrail export -F jsonl -o - | tail -1)" '"kind":"quality","quality":"censored","reason":"threshold"'
    equal "$(count handle --callers store) $(count store --callees handle)" "$(count store) $(count store)"
    equal "$(count main --callers handle)" "$(count handle)"

    mv trace.trail censored.trail
    ftrail record ./requests 2>messages
    matches "$(ftrail profile --diff censored.trail --only handle)" ' 100 .* ~\+[0-9]+ .*estimated: threshold'
    equal "$(marks handle --min-duration 25ms)" "censored,threshold,at least,at least,censored,censored"
}

@test "lost records make counts and totals lower bounds" {
    needs xmllint
    echo 'void __attribute__((noipa)) leaf(void) { __asm__(""); } int main(void) { for (int i = 0; i < 100000; i++) leaf(); }' |
        gcc -O2 -fpatchable-function-entry=5 -xc - -o many
    ftrail run -p function_graph -b 64 -e kmem ./many
    ftrail extract 2>messages
    (($(count leaf) < 100000))
    equal "$(marks leaf)" "estimated,lost records,at least,at least,at least,estimated"
    matches "$(ftrail profile --slowest leaf -n 1 --csv 2>/dev/null)" 'estimated,lost records'
    exports_say 'lost records'
}

@test "a call that the selected time or a cut file holds only in part is marked" {
    build requests
    ftrail record ./requests 2>messages
    equal "$(marks store --to 15ms)" "at least,partly recorded,exact,at least,at least,censored"
    truncate -s -20 trace.trail
    matches "$(marks store)" "^censored,partly recorded,at least"
}

@test "an inferred end marks its call, and the self time of its caller" {
    needs xmllint
    build requests -fno-asynchronous-unwind-tables
    ftrail record ./requests 2>messages
    equal "$(marks store)" "at least,inferred end,exact,at least,estimated,censored"
    matches "$(marks main)" "^estimated,inferred end,exact,exact,estimated,exact"
    exports_say 'inferred end'
    matches "$(ftrail export -F jsonl -o - 2>/dev/null | grep -m1 '"store"')" '"reason":"inferred end"'
}

@test "top marks what a threshold leaves of the calls" {
    build requests
    in_background ftrail run -p function_graph --thresh 25ms sh -c 'while ./requests; do :; done'
    wait_until eval 'ftrail report -t default 2>/dev/null | grep -q handle'
    matches "$(ftrail top -b -n 2 -d 0.3)" 'not exact: threshold.*\*[0-9.]+ ms +handle'
}

# notes FUNCTION: its count in trace_stat, and what follows ftrace's columns.
notes() {
    ftrail get "trace_stat/function$(first_cpu)" | sed -En "s/^  $1 +([0-9]+)( +[0-9.]+ us){3} */\1 /p"
}

# profiled COMMAND...: runs it under a new function profile.
profiled() {
    pin
    ftrail set function_profile_enabled 0
    ftrail set function_profile_enabled 1
    ftrail run "$@" >/dev/null 2>messages
}

@test "trace_stat says when there was no clock to time a call" {
    compile gcc safety/strict.c strict
    ./strict || skip "needs seccomp's strict mode"
    profiled ./strict
    equal "$(notes leaf)" "200000 (at least: no clock)"
}

@test "trace_stat marks inferred ends and calls too deep to time, and leaves exact rows alone" {
    cat >deep.c <<'C'
#include "program.h"

#include <sys/wait.h>
#include <unistd.h>

LEAF(leaf)

TRACED void descend(int levels)
{
    if (levels)
        descend(levels - 1);
    WORK();
}

TRACED void split(void)
{
    if (fork())
        wait(NULL);
    WORK();
}

int main(void)
{
    leaf();
    descend(599);
    split();
    return 0;
}
C
    gcc -O2 -I"$ROOT/tests/programs" deep.c -o deep
    local tracer
    for tracer in nop function_graph; do
        profiled -p "$tracer" ./deep
        equal "$(notes leaf)/$(notes split)/$(notes descend)" "1 /1 /600 (at least: too deep)"
    done
    gcc -O2 -I"$ROOT/tests/programs" -fpatchable-function-entry=5 -fno-asynchronous-unwind-tables deep.c -o deep
    profiled ./deep
    equal "$(notes leaf)" "1 (at least: inferred end)"
}

@test "trace_stat marks what the budget dropped, and time suspended" {
    echo 'LEAF(leaf) int main(void) { while (clock() < CLOCKS_PER_SEC / 4) for (int i = 0; i < 10000; i++) leaf(); }' |
        gcc -O2 -fpatchable-function-entry=5 -include time.h -include "$ROOT/tests/programs/program.h" -xc - -o busy
    profiled --budget 1 ./busy
    matches "$(notes leaf)" '^[0-9]+ \(at least: budget\)$'
    compile gcc coroutines/corners.c corners
    profiled --budget 0 ./corners drop
    equal "$(notes job)/$(notes resume)" "3 /6 (includes time suspended)"
    equal "$(notes request)" "3 (estimated: inferred end)  (includes time suspended)"
}
