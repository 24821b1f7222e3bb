#!/usr/bin/env bats
# Commands that share an output name, and what killed recorders leave behind.
# Scripts are quoted for another shell, and each test sets its own variables:
# shellcheck disable=SC2016,SC2030,SC2031

load helpers

setup_file() {
    compile gcc programs/busy.c "$BATS_FILE_TMPDIR/busy"
    PATH=$BATS_FILE_TMPDIR:$PATH
}

# start_waiting CALLS [FLAG]...: a recorder whose program makes that many calls, and one more when `go` exists.
start_waiting() {
    in_background ftrail record "${@:2}" busy 0 "$1" wait >"out$1" 2>"messages$1"
    wait_until grep -q waiting "out$1"
}

# abandon CALLS [FLAG]...: leaves a trail that holds that many calls, and prints its name.
abandon() {
    ftrail record --flight -b 64 -o /dev/null "${@:2}" sh -c "busy 0 $1 >/dev/null; echo \$FTRAIL_NAME; kill -9 \$PPID" \
        2>/dev/null | cat
}

# How many calls of leaf each file has, in order of that.
leaves() {
    local file
    for file; do
        count leaf "$file"
    done | sort -n | xargs
}

@test "three recorders that share an output name keep three recordings, and the earlier file" {
    echo earlier >trace.trail
    start_waiting 10
    start_waiting 20
    start_waiting 30
    touch go
    wait "${started[@]}"
    equal "$(count leaf) $(count leaf trace.2.trail) $(count leaf trace.3.trail) $(<trace.trail.old)" "20 40 60 earlier"
    matches "$(<messages30)" 'another command is writing trace.trail, so this one writes trace.3.trail.*next: ftrail report trace.3.trail$'
}

@test "recorders that race for a name each get a file" {
    echo earlier >trace.trail
    local calls
    for calls in 1 2 3 4 5 6 7 8; do
        in_background ftrail record -b 64 busy 0 "$calls" wait >"out$calls"
    done
    wait_until eval '(($(cat out? | grep -c waiting) == 8))'
    touch go
    wait "${started[@]}"
    equal "$(leaves ./*.trail) $(<trace.trail.old)" "2 4 6 8 10 12 14 16 earlier"
}

@test "extract, export, hwlat and a failed record leave alone a file that is being written" {
    ftrail record -o input.trail busy 0 1
    ftrail run -p function_graph -b 64 busy 0 3
    start_waiting 10
    ftrail extract
    ftrail export -F jsonl -o trace.trail input.trail
    ftrail hwlat --duration 1s --json=trace.trail
    echo '#!/no/interpreter' >script
    chmod +x script
    run -127 ftrail record ./script
    touch go
    wait "${started[@]}"
    equal "$(echo trace*)" "trace.2.trail trace.3.trail trace.4.trail trace.trail"
    equal "$(count leaf) $(count leaf trace.2.trail)" "20 3"
}

@test "an output that names a descriptor leaves its file in place, with what others write to it" {
    {
        echo before
        ftrail hwlat --duration 1ms --window 2ms --width 1ms --json=/dev/stdout
        echo after
    } >log
    matches "$(<log)" '^before.*"samples".*after$'
    ftrail record -o /dev/fd/7 busy 0 5 7>given.trail
    equal "$(count leaf given.trail) $(echo ./*.old)" "5 ./*.old"
    run -1 ftrail record -o /dev/fd/4 true 3>&- 4>&-
    matches "$output" "cannot write /dev/fd/4: Bad file descriptor"
}

@test "recorders whose snapshots share their names keep them all" {
    local calls
    for calls in 10 20 30; do
        start_waiting "$calls" -o /dev/null -b 64 --slower work:1ns --worst work --max-snapshots 1
        wait_until grep -q 'saved trace-1' "messages$calls"
    done
    touch go
    wait "${started[@]}"
    equal "$(leaves trace-1*) $(compgen -G 'trace-worst*' | wc -l)" "10 20 30 3"
}

@test "the next record names what killed recorders left, and moves the old trails to disk" {
    export XDG_STATE_HOME=$PWD/state
    local names=() calls
    for calls in 1 2 3; do
        names+=("$(abandon "$calls")")
    done
    touch -d '-1 minute' "$FTRAIL_DIR/${names[0]}"
    run -0 ftrail record true
    matches "$output" "moved live trail '${names[0]}', whose recorder was killed, to $PWD/state/ftrail/${names[0]}-"
    matches "$output" "left [0-9]+ MB in shared memory; 'ftrail extract -t ${names[2]} -o FILE' .* 'ftrail rm ${names[2]}'"
    equal "$(leaves state/ftrail/*) $(ftrail ls | wc -l)" "1 2"

    # Several recorders at once move each trail once.
    touch -d '-1 hour' "$FTRAIL_DIR"/*
    echo half made >"$FTRAIL_DIR/.draft~abcdef"
    for calls in 1 2 3; do
        in_background ftrail record -b 64 -o /dev/null true
    done
    wait "${started[@]}"
    wait_until eval 'ftrail record -o /dev/null true; [[ -z $(ls -A "$FTRAIL_DIR") ]]'
    equal "$(leaves state/ftrail/*)" "1 2 3"
}

@test "an abandoned trail stays while a program writes to it, and if it cannot be saved" {
    export XDG_STATE_HOME=$PWD/state
    start_waiting 10 --flight
    local recorder=$! program
    program=$(awk '{ print $2 }' out10)
    started+=("$program")
    kill -9 "$recorder"
    wait "$recorder" || true
    touch -d '-1 hour' "$FTRAIL_DIR"/*
    run -0 ftrail record true
    matches "$output" "^ftrail: a killed recorder left .* 'ftrail rm record-$recorder'"

    touch go state
    wait_until eval '[[ $(ps -o stat= -p "$program") != [^Z]* ]]'
    touch -d '-1 hour' "$FTRAIL_DIR"/*
    run -0 ftrail record true
    matches "$output" "cannot move live trail 'record-$recorder' to disk: no file can be made in $PWD/state/ftrail"
    rm state
    ftrail record true
    equal "$(leaves state/ftrail/*) $(ls -A "$FTRAIL_DIR")" "20 "
}

@test "the snapshots in an abandoned trail move to disk too" {
    export XDG_STATE_HOME=$PWD/state
    ftrail record -b 64 -l leaf -l work -l work:snapshot sh -c 'kill -STOP $PPID; busy 0 7; busy 0 100000; kill -9 $PPID' | cat
    touch -d '-1 hour' "$FTRAIL_DIR"/*
    run -0 ftrail record -o /dev/null true
    matches "$output" "with its earlier snapshots beside it"
    (($(leaves state/ftrail/*earlier* | cut -d' ' -f1) >= 7))
}

@test "a recorder is known to be alive or dead from another pid namespace" {
    unshare -rpf true 2>/dev/null || skip "needs pid namespaces"
    export XDG_STATE_HOME=$PWD/state
    start_waiting 10
    touch -d '-1 hour' "$FTRAIL_DIR"/*
    matches "$(unshare -rpf --mount-proc ftrail ls)" ' recording$'
    run -0 unshare -rpf --mount-proc ftrail record -o /dev/null busy 0 1
    [[ $output != *killed* ]]
    touch go
    wait "${started[@]}"

    # Its pid there is that of a live process here.
    unshare -rpf --mount-proc sh -c 'ftrail record -b 64 sh -c "kill -9 \$PPID"; true'
    matches "$(ftrail ls)" '^record-2 .* its recorder is gone$'
}

@test "a marker from another pid namespace leaves a ring to its live holder" {
    unshare -rpf true 2>/dev/null || skip "needs pid namespaces"
    build hold_ring "${SOURCE_INCLUDES[@]}"
    ftrail run -b 64 true
    ./hold_ring "$FTRAIL_DIR/default" 'unshare -rpf --mount-proc ftrail set trace_marker hello'
    matches "$(ftrail get trace)" 'tracing_mark_write: hello'
}
