#!/usr/bin/env bats
# Races that are forced: a delay or a signal at each step of the hooks and of an append (src/arch/injection.h).

load helpers

# The command uses the runtime that lies beside it.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    cp "$BUILD/ftrail" "$BUILD/tests/injection/libftrail.so.0" .
    SITES=-fpatchable-function-entry=5 compile gcc injection/disturbed.c disturbed -g -D_GNU_SOURCE \
        "${SOURCE_INCLUDES[@]}" libftrail.so.0 -Wl,-rpath,"$PWD"
}

# disturb FLAG... -- HOW GLOB...: records the program, adds the points that it reached to ./reached, and checks that
# each event is in the trace once, whole and in order. Sets $turns, $intrusions and $slow_calls.
disturb() {
    local flags=()
    while [[ $1 != -- ]]; do
        flags+=("$1")
        shift
    done
    echo "${flags[*]} $*"
    "$BATS_FILE_TMPDIR/ftrail" record --lossless -b 256 -e marker "${flags[@]}" "$BATS_FILE_TMPDIR/disturbed" "${@:2}" \
        >>reached 2>messages || fail "$(<messages)"
    check_events
}

check_events() {
    read -r _ turns intrusions slow_calls < <(grep '^totals ' messages)
    ftrail report -O nocontext-info >report.txt
    lacks LOST cat report.txt
    # shellcheck disable=SC2016
    equal "$(awk '
        BEGIN { letters = "abcdefghijklmnopqrstuvwxyz" }
        { sub(/^ *\/\* /, ""); sub(/ \*\/$/, "") }
        $1 == "turn:" && $0 != "turn: number " turns + 0 " text " substr(letters, turns++ % 23 + 1) { print; exit }
        $1 == "intrusion:" && $0 != "intrusion: number " intrusions++ { print; exit }
        END { print turns, intrusions }' report.txt)" "$turns $intrusions"
}

# What the trace must show of each function, as "COUNT NAME".
expected_counts() {
    printf "$turns %s\n" branch leaf outermost tail_callee tail_caller
    printf "$intrusions %s\n" intruder intruder_leaf
    [[ $1 != signal ]] || echo "$intrusions handler"
    echo "$slow_calls slow"
}

counted() {
    sort | uniq -c | awk '{ $1 = $1; print }'
}

# check_calls HOW: for function_graph. `calls` itself checks the braces, and that each exit closes its own entry.
check_calls() {
    calls -O nofuncgraph-args >lines.txt
    grep -v '/\*' lines.txt >calls.txt
    equal "$(cut -d' ' -f3 calls.txt | counted | sort)" "$(expected_counts "$1" | sort)"
    # A frame that a hook has left behind shows as a call whose end had to be inferred.
    lacks 'inferred end|lost records|partly recorded' ftrail profile
    # shellcheck disable=SC2016
    equal "$(awk -v how="$1" '
        { open[$1, $2] = $3 }
        $3 != "handler" && ($3 != "intruder" || how == "signal") { print $3, "in", $2 ? open[$1, $2 - 1] : "nothing" }
        ' calls.txt | LC_ALL=C sort -u | grep -vx 'intruder in handler')" "branch in outermost
intruder_leaf in intruder
leaf in branch
outermost in nothing
slow in nothing
tail_callee in tail_caller
tail_caller in branch"
}

# check_list HOW: for the tracer function.
check_list() {
    equal "$(sed -En 's/(\(.*)? <-.*//p' report.txt | counted | sort)" "$(expected_counts "$1" | sort)"
}

# check_values IS_GRAPH: every call has its own arguments, and in a graph its own result.
check_values() {
    equal "$(awk -f "$ROOT/tests/arguments/check.awk" report.txt)" \
        "$((5 * turns + 2 * intrusions)) $(($1 * (3 * turns + intrusions)))"
}

# all_reached PATTERN: of all points, those whose names match were reached since the last such check.
all_reached() {
    equal "$(sort -u reached)" "$("$BATS_FILE_TMPDIR/disturbed" list | grep -E "$1" | sort -u)"
    rm reached
}

# in_lane HOW CLOCK PATH...: disturbs each fast path at the points whose names start with one of the PATHs.
in_lane() {
    local paths=("${@:3}")
    disturb -p function_graph -C "$2" -- "$1" "${paths[@]/%/:timed*}" "${paths[@]/%/:exit:*}" "${paths[@]/%/:exit_[sc]*}" \
        "${paths[@]/%/:event*}"
    check_calls "$1"
    disturb -p function_graph -C "$2" --untimed '*' -- "$1" "${paths[@]/%/:*untimed*}"
    check_calls "$1"

    disturb -p function -C "$2" -- "$1" "${paths[@]/%/:function*}"
    check_list "$1"

    # Of the calls, only the slow ones are sure to be recorded. Their depth shows that the others left no frame behind.
    disturb -p function_graph -C "$2" --thresh 200 -- "$1" "${paths[@]/%/:threshold*}" 'fast:exit:*pop*'
    equal "$(grep -c '^} /\* slow \*/$' report.txt)" "$slow_calls"

    local points=':values[:_][!kl]*'
    disturb -p function_graph -C "$2" -O funcgraph-args -- "$1" "${paths[@]/%/$points}"
    check_calls "$1"
    check_values 1
    disturb -p function -C "$2" -O func-args -- "$1" "${paths[@]/%/:values_listed*}"
    check_list "$1"
    check_values 0
    disturb -p function_graph -C "$2" -O funcgraph-args --thresh 1 -- "$1" "${paths[@]/%/:values_kept*}"
    matches "$(awk -f "$ROOT/tests/arguments/check.awk" report.txt)" '^[1-9][0-9]* [1-9]'
    all_reached "^($(IFS='|' && echo "${paths[*]}")):"
}

# in_c HOW PATH: the slow path, both where it is met between fast paths, and for every record, as the clock `counter`
# has no lane.
in_c() {
    disturb -p function_graph -- "$1" 'append:*' "$2:*"
    check_calls "$1"
    disturb -p function -- "$1" 'append:*' "$2:*"
    check_list "$1"
    disturb -p function_graph -C counter -O funcgraph-args -- "$1" 'slow:*' 'append:*' "$2:*"
    check_calls "$1"
    check_values 1
    all_reached "^(slow|append|$2):"
}

# A POSIX clock adds one step before the sequence, which only the thread's own signal handlers can upset.
with_rseq() {
    in_lane "$1" x86-tsc fast
    [[ $1 != signal ]] || in_lane "$1" mono fast posix
    in_c "$1" rseq
}

without_rseq() {
    export "${NO_RSEQ?}"
    in_lane "$1" x86-tsc fast lock
    [[ $1 != signal ]] || in_lane "$1" mono fast lock posix
    in_c "$1" pool
}

@test "every injection point is on a path that these tests take" {
    "$BATS_FILE_TMPDIR/disturbed" list >points
    equal "$(cut -d: -f1 points | sort -u | xargs)" 'again append fast lock pool posix rseq slow'
}

@test "the ordinary runtime has no injection points" {
    matches "$(readelf -SW "$BUILD/tests/injection/libftrail.so.0")" ftrail_injection_points
    lacks ftrail_injection_points readelf -SW "$BUILD/libftrail.so.0"
}

@test "preemption and migration at each step, with rseq" {
    with_rseq delay
}

@test "preemption and migration at each step, without rseq" {
    without_rseq delay
}

@test "a traced signal handler at each step, with rseq" {
    with_rseq signal
}

@test "a traced signal handler at each step, without rseq" {
    without_rseq signal
}

# If the exit's run had the same number as the handler's, a reader would join it to its entry, past the handler.
@test "a handler that interrupts a leaf's exit hook lies within the leaf, without rseq" {
    export "${NO_RSEQ?}"
    disturb -p function_graph -C counter -- signal 'append:run_read'
    matches "$(grep -A2 '^ *leaf() {$' report.txt)" 'handler\(\) \{'
}

@test "a second handler, while a hook takes back the frame that the first has overwritten" {
    export "${NO_RSEQ?}" AGAIN=again:frame_found
    disturb -p function_graph -C x86-tsc -- signal 'lock:timed_nested:locked' 'lock:timed_tail:locked'
    ((intrusions > 40))
    check_calls signal
}

@test "a traced signal handler at each step, in an instance" {
    ftrail set instances other
    ftrail set instances/other/buffer_size_kb 4096
    ftrail set instances/other/current_tracer function_graph
    ftrail set instances/other/set_event 'marker:*'
    "$BATS_FILE_TMPDIR/ftrail" run "$BATS_FILE_TMPDIR/disturbed" signal 'fast:timed*' 'fast:exit:*' 'fast:event*' \
        >reached 2>messages || fail "$(<messages)"
    ftrail extract -t default/other
    check_events
    check_calls signal
    all_reached '^fast:(timed|exit:|event)'
}

@test "an untraced handler's calls at each step, until the writer gives up on rseq" {
    with_rseq storm
}

@test "an untraced handler's calls at each step, without rseq" {
    without_rseq storm
}
