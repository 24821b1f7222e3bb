#!/usr/bin/env bats
# libftrail-control as a guest in another program: it never ends that program, even when memory runs out.
# shellcheck disable=SC2016,SC2154

load helpers
load live/helpers

# build_starver [LIBRARY]...
build_starver() {
    [[ -z ${SANITIZED-} ]] || skip "AddressSanitizer has a malloc of its own"
    (($#)) || set -- -L"$BUILD" -Wl,-rpath,"$BUILD" -lftrail-control
    gcc -O2 -Wall -Wextra -Werror -pthread -I"$ROOT/include" -I"$ROOT/tests/programs" "$ROOT/tests/live/starver.c" -o starver "$@"
}

build_static_starver() {
    # shellcheck disable=SC2046
    build_starver "$BUILD/libftrail-control.a" $(sed -n 's/^Libs.private: //p' "$BUILD/packaging/ftrail-control.pc")
}

# The program makes the checks. This adds that some calls did fail, and that nothing else was printed.
starve() {
    run ./starver "$@"
    echo "starver $*: $output"
    equal "$status" 0
    matches "$output" '^[1-9][0-9]*$'
}

@test "the library imports nothing that ends its host or writes to the host's streams" {
    [[ -z ${SANITIZED-} ]] || skip "AddressSanitizer keeps the linker from dropping unused code"
    # __stack_chk_fail and __assert_fail are allowed: only code that finds its own state corrupt calls them.
    local forbidden=' (_?_?(exit|Exit)|quick_exit|abort|raise|x(m|c|re)alloc|v?(err|warn)x?|error|perror|std(out|err)|(__)?v?printf(_chk)?|puts|putchar)(@|-0x|$)'
    lacks "$forbidden" nm -Du "$BUILD/libftrail-control.so"
    lacks "$forbidden" objdump --reloc "$BUILD/libftrail-control.a"
    nm -Du "$BUILD/ftrail" | grep -qE "$forbidden"
}

@test "a read that runs out of memory fails with ENOMEM, and leaves nothing behind" {
    build_starver
    ftrail set current_tracer function_graph
    start_puppet
    ftrail set events/queue/enable 1
    tell read
    tell wakeups 2
    local file
    for file in trace available_filter_functions available_events events/queue events/queue/queue_switch/format; do
        starve get "$file"
    done
}

@test "a write that runs out of memory fails with ENOMEM, and is whole or undone" {
    build_starver
    start_puppet
    starve set current_tracer nop function_graph
    starve set set_ftrace_filter vfs_open 'vfs_read*'
    starve set events/queue/queue_switch/filter 0 'prev_pid > 3'
    starve set events/queue/queue_wakeup/enable 0 1
    starve set options/funcgraph-proc 0 1
}

@test "a resize that runs out of memory leaves the programs recording" {
    build_starver
    echo '#include <ftrail.h>
        int main(int argc, char **argv) { trace_printk("turn %s.", argv[argc - 1]); }' | with_events gcc writer -x c - -x none
    AFTER_FAILURE='FTRAIL_NAME=default ./writer $$ && ftrail get trace | grep -qF "turn $$."' starve set buffer_size_kb 64 128
}

@test "running out of memory while debug information is read does not end the host" {
    build_starver
    with_events gcc puppet "$SITES" -g "$ROOT/tests/live/puppet.c"
    start_puppet
    export SPARE_LIBDW=1
    starve set dynamic_events '' 'p:napped nap milliseconds'
    ftrail set options/funcgraph-retval 1
    ftrail set current_tracer function_graph
    tell read
    starve get trace
}

@test "a trail that there is no memory to make leaves no file, with either library" {
    build_starver
    starve create
    build_static_starver
    starve create
}

@test "either library starts a collector with the ftrail command, and not with its host" {
    ftrail set hwlat_detector/width 1000
    local builder
    for builder in build_starver build_static_starver; do
        "$builder"
        starve set current_tracer nop hwlat
        ftrail set current_tracer nop
    done
}

@test "a thread that runs out of memory disturbs no other" {
    build_starver
    ftrail set max_graph_depth 1
    starve threads
}
