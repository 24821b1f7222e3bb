#!/usr/bin/env bats
# The fast paths for other settings than the usual ones (src/runtime/hooks/lanes.h). injection.bats has their races.

load helpers
load live/helpers

@test "without rseq, each record names the CPU that it was made on" {
    (($(nproc) > 1)) || skip "needs two CPUs"
    with_events gcc wanderer "$SITES" -D_GNU_SOURCE "$ROOT/tests/programs/wanderer.c"
    local flags first second
    for flags in "-p function_graph" "-p function" "-p function_graph -C mono" "-p function_graph --untimed on_*"; do
        # shellcheck disable=SC2086
        ftrail record $flags -e marker env "$NO_RSEQ" ./wanderer >cpus
        read -r first second <cpus
        equal "$(ftrail report | sed -nE 's/^(.*\[| *)0*([0-9]+)[])].*(on_first|on_second).*/\3 \2/p' | sort | uniq -c | xargs)" \
            "35 on_first $first 35 on_second $second"
    done
}

@test "without rseq and in an instance, a run that goes on still obeys tracing_on and tracing_cpumask" {
    pin
    start_puppet env "$NO_RSEQ" ftrail run
    ftrail set instances other
    local in file on
    for in in "" instances/other/; do
        ftrail set "${in}current_tracer" function
        ftrail set "${in}set_event" queue_wakeup
        for file in tracing_on tracing_cpumask; do
            on=$(ftrail get "$in$file")
            tell read && tell wakeups 1
            ftrail set "$in$file" 0
            tell read && tell wakeups 1
            ftrail set "$in$file" "$on"
            equal "$(taken "$in" | xargs)" "vfs_read <-obey vfs_open <-vfs_read queue_wakeup: child_pid=0"
        done
        ftrail set "${in}current_tracer" nop
    done
}

@test "without rseq, every instruction can be unwound" {
    with_events gcc program "$SITES" -D_GNU_SOURCE "$ROOT/tests/safety/single_steps.c" -Wl,-z,now
    local flags
    for flags in "-C x86-tsc" "-C mono" "--untimed leaf" "--thresh 0.001"; do
        # shellcheck disable=SC2086
        (($(ftrail record -p function_graph -e marker $flags env "$NO_RSEQ" ./program) > 100))
        equal "$(count outer)" 2
    done
}

@test "each lane keeps all registers, and needs little of a small stack" {
    compile gcc safety/registers.c registers
    compile gcc safety/small_stacks.c small_stacks -Wl,-z,now
    local flags
    for flags in "-p function_graph" "-p function" "--thresh 1"; do
        # shellcheck disable=SC2086
        ftrail record -b 8 $flags -C mono env "$NO_RSEQ" ./registers
    done
    ftrail record -C mono ./small_stacks
    ftrail record -C mono env "$NO_RSEQ" ./small_stacks
    equal "$(count scale)" 12000
    ftrail set instances other
    ftrail set instances/other/current_tracer function_graph
    ftrail run ./registers
}
