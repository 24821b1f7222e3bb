#!/usr/bin/env bats
# A pid in a trail may be scribbled, reused, or from another pid namespace. No command acts on its word alone.

load helpers

setup_file() {
    SITES='' compile gcc live/plant_pid.c "$BATS_FILE_TMPDIR/plant_pid" -D_GNU_SOURCE "${SOURCE_INCLUDES[@]}"
}

# plant ROLE: starts $stranger, and gives it that role in the trail.
plant() {
    in_background sleep 60
    stranger=$!
    wait_until grep -q '(sleep) S' "/proc/$stranger/stat"
    switches=$(grep ctxt "/proc/$stranger/status")
    "$BATS_FILE_TMPDIR/plant_pid" "$FTRAIL_DIR/default" "$1" "$stranger"
}

# A signal or a stop would have woken it.
is_untouched() {
    equal "$(grep ctxt "/proc/$stranger/status")" "$switches"
}

@test "a source that does not end is killed only if its pid is its own" {
    ftrail set hwlat_detector/width 100
    ftrail set current_tracer hwlat
    local source
    source=$(ftrail ls | grep -oP 'hwlat \(pid \K\d+')
    started+=("$source")
    kill -STOP "$source"
    plant source
    ftrail set current_tracer nop
    is_untouched
}

@test "detaching does not stop a process that has taken a member's pid" {
    needs_ptrace
    ftrail set tracing_on 1
    plant left
    run -1 ftrail detach "$stranger"
    is_untouched
    plant left
    ftrail rm default
    is_untouched
}

@test "such a process neither fails a write nor holds the counters" {
    ftrail set tracing_on 1
    plant frozen
    run -0 ftrail set max_graph_depth 3
    equal "$output" ""
    plant counter
    ftrail stat -a -e kmalloc true
}

@test "pids mean nothing in another pid namespace" {
    needs_namespaces
    ftrail set tracing_on 1
    run -1 unshare -rpf --mount-proc ftrail detach 1
    matches "$output" "was made in another pid namespace"
    run -1 unshare -rpf sh -c 'sleep 60 & ftrail attach $!'
    matches "$output" "/proc is that of another pid namespace"
}
