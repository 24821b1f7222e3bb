#!/usr/bin/env bats
# --untimed and --light. How good the estimates are is for tests/unit/untimed_test.c.
# shellcheck disable=SC2016

load helpers

setup_file() {
    compile gcc any/steps.c "$BATS_FILE_TMPDIR/steps"
}

# How many of FUNCTION's calls, which must be leaves, the graph shows with a duration.
timed() {
    read_through awk -v name="$1" '($NF == name "();" || $(NF - 1) == name) && / us / { n++ } END { print n + 0 }' -- report "${@:2}"
}

@test "untimed calls are nested and counted as timed ones are, and a sample of them is timed" {
    local flags
    ftrail record "$BATS_FILE_TMPDIR/steps" 100
    graph >expected
    for flags in "" "-C mono" "-b 16"; do
        # shellcheck disable=SC2086
        ftrail record $flags --untimed token --untimed parse "$BATS_FILE_TMPDIR/steps" 100 2>messages
        check_expectations messages
        diff <(tr -d ' {};\n' <expected) <(graph | grep -v '/\*' | tr -d ' {};\n')
        (($(timed token) > 20000 / 128 && $(timed token) < 20000 / 16))
    done
    ftrail record --untimed '*' env "$NO_RSEQ" "$BATS_FILE_TMPDIR/steps" 100 2>messages
    check_expectations messages
}

@test "estimates are marked, and add up to the timed caller" {
    ftrail record --untimed token --untimed parse "$BATS_FILE_TMPDIR/steps" 100
    equal "$(qualities token)" "exact estimated estimated estimated"
    equal "$(qualities serve)" "exact exact estimated exact"
    equal "$(qualities nap)" "exact exact exact exact"
    equal "$(qualities main)" "exact exact exact exact"
    local missing=$(($(column serve 3) - $(column serve 4) - $(column nap 4) - $(column parse 4) - $(column token 4)))
    ((missing >= 0 && missing < 5))
    matches "$(ftrail profile 2>&1 >/dev/null)" "percentiles.*sample"
    matches "$(ftrail profile --histogram token)" "estimated: untimed calls"
    matches "$(ftrail profile --slowest token)" "estimated: untimed calls"
    matches "$(ftrail export -F folded -o /dev/stdout)" "parse;token;\[estimated: untimed calls\] 0"
    ftrail export -F jsonl -o calls.jsonl
    equal "$(grep '"untimed":true' calls.jsonl | grep -c '"exact":false,"quality":"estimated"')" \
        "$((30000 - $(grep -E '"name":"(token|parse)"' calls.jsonl | grep -c '"exact":true')))"
    ftrail export -F perfetto -o out
    grep -qa 'untimed calls' out
    ftrail export -F trace-cmd -o out
    grep -qa 'that call was not timed' out
}

@test "a sleep within an untimed call is given to it, also between the scheduler's records" {
    local flags
    for flags in "" "-p function_graph -e sched"; do
        [[ -z $flags || $(ftrail doctor) =~ ok\ +perf ]] || skip "needs perf events"
        # shellcheck disable=SC2086
        ftrail record $flags -l main -l nap --untimed nap "$BATS_FILE_TMPDIR/steps" 500
        equal "$(count nap)" 500
        (($(column nap 3) >= 500 * 100000 * 9 / 10 && $(column nap 3) <= $(column main 3)))
    done
}

@test "a function that a threshold, a trigger or a probe needs stays timed" {
    pin
    local flags
    for flags in "--flight --slower token:1s" "-l * -l token:stacktrace:1" "-p function_graph --probe=r:out__token"; do
        set -f
        # shellcheck disable=SC2206
        local words=($flags)
        set +f
        ftrail record --untimed '*' "${words[@]/__/ }" "$BATS_FILE_TMPDIR/steps"
        equal "$(qualities token)" "exact exact exact exact"
    done
    run -0 ftrail record --untimed '*' --thresh 100 "$BATS_FILE_TMPDIR/steps" 10
    matches "$output" "have no effect"
    equal "$(count nap)" 10
    run -2 ftrail record -p function --light true
    matches "$output" "would ignore --untimed and --light"
}

@test "jumps, exceptions, signals, forks and tail calls keep their nesting" {
    local source
    for source in longjmp.c exceptions.cpp signals.c forks.c tail_calls.c coroutines.c; do
        echo "$source"
        compile gcc "safety/$source" program
        traced record --untimed '*' ./program >/dev/null 2>messages
        check_expectations messages
    done
}

has_sample() {
    (($(count token -t default) > 2000 && $(timed token -t default) < $(count token -t default) / 8))
}

@test "set_ftrace_untimed changes a running program" {
    in_background ftrail run -p function_graph -b 256 "$BATS_FILE_TMPDIR/steps" 1000000
    wait_until eval 'ftrail get available_filter_functions | grep -q token'
    equal "$(ftrail get set_ftrace_untimed)" "#### no functions disabled ####"
    ftrail set set_ftrace_untimed 'tok*'
    equal "$(ftrail get set_ftrace_untimed)" token
    wait_until has_sample
    ftrail set set_ftrace_untimed ''
    ftrail set trace ''
    wait_until eval '(($(count token -t default) > 2000))'
    lacks 'untimed.* token$' ftrail profile -t default
}

has_stepped() {
    ftrail report --steps -t default | grep -q ": $1  *$2 "
}

@test "--light makes quick functions untimed, and times them again when they turn slow" {
    compile gcc any/turning.c program
    in_background ftrail run -p function_graph --light -b 16384 ./program 2>messages
    wait_until has_stepped untimed quick
    wait_until has_stepped untimed turns
    touch slow
    wait_until has_stepped timed turns
    touch end
    wait_until is_deserted
    ftrail extract
    check_expectations messages
    lacks request ftrail report --steps
    equal "$(qualities request)" "exact exact estimated exact"
}

@test "--light takes effect in a short program" {
    ftrail record --light "$BATS_FILE_TMPDIR/steps" 500 2>messages
    check_expectations messages
    (($(timed token) < 100000 / 2))
    equal "$(timed nap)" 500
    matches "$(ftrail report | head -5)" "# --light stepped down [12] functions? to untimed"
}
