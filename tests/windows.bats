#!/usr/bin/env bats
# The windows at exits and late entries, their hops, and what becomes of them when the settings change.
# shellcheck disable=SC2016,SC2030,SC2031

load helpers

setup_file() {
    SITES='' compile gcc any/pausing.c "$BATS_FILE_TMPDIR/pausing" "$ROOT/tests/any/endings.S" -fno-pie -no-pie \
        "${SOURCE_INCLUDES[@]}"
}

build_endings() {
    SITES='' compile gcc any/endings.c program "$ROOT/tests/any/endings.S" "$@"
}

has_true_ends() {
    lacks 'inferred end' ftrail profile "$@"
}

# The graph, as "DEPTH NAME" lines.
nesting() {
    calls | cut -d' ' -f2-
}

@test "every kind of exit, late entry, hop and jump table gives the graph that stubs give" {
    local flags
    for flags in "-fpie -pie" "-fno-pie -no-pie" "-fpie -pie -s -rdynamic"; do
        # shellcheck disable=SC2086
        build_endings $flags
        harmless ./program
        has_true_ends
        nesting >in_place.txt
        ftrail record -O nopatch-exits ./program 2>/dev/null
        equal "$(nesting)" "$(<in_place.txt)"
    done
}

@test "list says which of them have their exits in place, and a jump that is not understood forbids a late entry" {
    build_endings -fno-pie -no-pie
    run -0 ftrail list --exits ./program
    equal "$(awk '$1 == "stub" { print $2 }' <<<"$output" | xargs)" \
        "tail_calls_if hands_on_carry switches_by_quads switches_by_bytes switches_from_label"
    matches "$output" "# switches_in_cold is skipped: [^#]*could fault"
}

@test "in a stripped program, a part that only a table's pointer leads to is not taken for a function" {
    build_endings -fno-pie -no-pie -s -rdynamic
    ftrail record ./program parts
    equal "$(nesting | xargs)" \
        "0 main 1 parts 2 switches_to_cold 2 switches_to_end 2 switches_to_cold 2 switches_to_end"
    has_true_ends
}

@test "a module with restartable sequences gets no donors" {
    echo '.section __rseq_cs, "aw"; .zero 32; .section .note.GNU-stack' >sequences.s
    build_endings sequences.s
    run -0 ftrail list --exits ./program
    matches "$output" "in place +hops_to_padding.stub +hops_to_donor"
}

@test "a cycle of tail calls nests, also through a function that is not recorded" {
    build_endings
    local flags
    for flags in "" "-O nopatch-exits"; do
        # shellcheck disable=SC2086
        ftrail record $flags -n pong ./program cycles 2>/dev/null
        equal "$(nesting | xargs)" "0 main 1 cycles 2 ping 3 ping 4 ping"
        has_true_ends
        # shellcheck disable=SC2086
        ftrail record $flags --max-graph-depth 3 ./program cycles 2>/dev/null
        equal "$(nesting | xargs)" "0 main 1 cycles 2 ping"
        has_true_ends
    done
}

ONLY=(-n main -n answer -n 'run_*' -n 'hold_*')

# start_pausing [COMMAND]...: starts the program, as $pid.
start_pausing() {
    rm -f orders answers
    mkfifo orders answers
    "$@" "$BATS_FILE_TMPDIR/pausing" <orders >answers 3>&- &
    pid=$!
    started+=("$pid")
    exec {orders}>orders {answers}<answers
    read -r -t 20 -u "$answers" _
}

tell() {
    local order
    for order; do
        echo "$order" >&"$orders"
        read -r -t 20 -u "$answers" _
    done
}

# patched FUNCTION...: those whose code differs from the file's, beyond the entry's window.
patched() {
    local name address size
    for name; do
        read -r address size _ < <(nm -S "$BATS_FILE_TMPDIR/pausing" | grep " $name$")
        address=$((0x$address + 8)) size=$((0x$size - 8))
        cmp -s <(dd if="/proc/$pid/mem" bs=1 skip=$address count=$size status=none) \
            <(dd if="$BATS_FILE_TMPDIR/pausing" bs=1 skip=$((address - 0x400000)) count=$size status=none) || echo "$name"
    done | xargs
}

@test "a narrower filter, current_tracer nop and a detach each restore the exits" {
    needs_ptrace
    local functions=(brief stays_open hops_to_padding) how
    for how in run attach; do
        if [[ $how == run ]]; then
            start_pausing ftrail run -p function_graph "${ONLY[@]}"
            equal "$(patched "${functions[@]}")" "brief stays_open hops_to_padding"
        else
            start_pausing
            ftrail attach -p function_graph "${ONLY[@]}" "$pid"
            equal "$(patched "${functions[@]}")" "brief stays_open"
        fi
        ftrail set set_ftrace_filter brief
        equal "$(patched brief stays_open)" brief
        ftrail set current_tracer nop
        equal "$(patched brief stays_open)" ""
        tell open go hop
        ftrail set set_ftrace_filter
        ftrail attach -p function_graph "$pid"
        equal "$(patched brief stays_open)" "brief stays_open"
        tell open
        ftrail detach "$pid"
        equal "$(patched brief stays_open)" ""
        tell go hop
        has_true_ends -t default
        ftrail rm default
    done
}

# ends_truly ORDER FUNCTION: the order leaves a call of the function open, and the filter then drops that function.
ends_truly() {
    tell "$1"
    ftrail set set_ftrace_filter brief
    tell go
    ftrail extract 2>/dev/null
    equal "$(count "$2") $(qualities "$2")" "1 exact exact exact exact"
    equal "$(nesting | grep -c '^[^0].* brief')" 0
}

@test "a call that is open when its function is dropped ends truly, and its exits go at the next change" {
    start_pausing ftrail run -p function_graph "${ONLY[@]}"
    ends_truly open stays_open
    equal "$(patched stays_open)" stays_open
    ftrail set set_ftrace_filter brief late_callee
    equal "$(patched stays_open)" ""
}

@test "so does a call in a suspended coroutine" {
    start_pausing ftrail run -p function_graph "${ONLY[@]}"
    ends_truly suspend is_suspended
}

@test "so does a call whose entry's hook is still running" {
    cp "$BUILD/ftrail" "$BUILD/tests/injection/libftrail.so.0" .
    start_pausing ./ftrail run -p function_graph "${ONLY[@]}"
    ends_truly enter is_entering
}

@test "hops serve until a process under run is attached to, and it is then traced without them" {
    needs_ptrace
    start_pausing ftrail run -p function_graph "${ONLY[@]}"
    tell hop
    local _
    for _ in 1 2; do
        ftrail attach "$pid"
        tell hop
    done
    ftrail extract 2>/dev/null
    equal "$(count hops_to_padding) $(count hops_to_donor) $(count enters_by_hop)" "3 3 1"
    has_true_ends
}

@test "a probe of a late entry reads what is still there, and waits for an attach to read the rest" {
    needs_ptrace
    start_pausing ftrail run -p function_graph "${ONLY[@]}"
    ftrail set dynamic_events 'f:kept late_with_frame %si'
    ftrail set -a dynamic_events 'f:result late_with_frame%return $retval:s32'
    ftrail set set_event 'kept' 'result'
    tell late
    matches "$(texts -t default)" "kept: .*result: .*=10"
    ftrail attach --probe 'f:changed late_with_frame value=+0($arg1):s32' "$pid"
    tell late
    matches "$(texts -t default)" "changed: .*value=5"
    ftrail extract 2>/dev/null
    equal "$(count late_with_frame) $(count late_callee)" "2 2"
    has_true_ends
}
