#!/usr/bin/env bats
# The report names the thread that ended a process, and the place; and the process dies as it would untraced.
# shellcheck disable=SC2154,SC2016

load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    gcc -O2 -shared -fPIC "$ROOT/tests/crashes/library.c" -o libstore.so
    compile gcc crashes/dying.c dying -L. -lstore -Wl,-rpath,"$PWD"
    compile gcc system/deny_perf.c deny_perf
    PATH=$PWD:$PATH
}

needs_perf() {
    [[ $(ftrail doctor) =~ ok\ +perf ]] || skip "needs perf events"
}

# die SIGNAL COMMAND...: sets $thread to the id of the failing one, and $ending to the report's end on one line.
die() {
    ulimit -Sc 0
    run -$((128 + $(kill -l "$1"))) "${@:2}"
    read_ending "$output"
}

read_ending() {
    thread=$(sed -n 's/^thread //p' <<<"$1")
    page=$(sed -n 's/^page //p' <<<"$1")
    ending=$(read_through awk '/^#$/ && seen { ends = 1 } !/^#/ { seen = 1 } ends && !/^#$/ { printf "%s|", substr($0, 3) }' -- report)
}

@test "the thread that faulted comes first, with its function and the bad pointer" {
    needs_perf
    die SEGV ftrail record dying store
    matches "$output" "ftrail: thread $thread faulted at 0x[0-9a-f]+ in store\+0x"
    matches "$ending" "^dying-$thread faulted at 0x[0-9a-f]+ in store\+0x[0-9a-f]+, accessing 0x10\|dying-$thread was last in:\| => store\| => fail\|"
    equal "$(grep -o 'was last in' <<<"$ending" | wc -l) $(grep -o faulted <<<"$ending" | wc -l)" "4 1"
    die SEGV ftrail record dying libc
    matches "$ending" "^dying-$thread faulted at 0x[0-9a-f]+ in [_a-z]*strlen[_a-z0-9]*\+0x[0-9a-f]+ \[libc\], accessing 0x10\|.* => measure\|"
    die SEGV ftrail record --flight dying library
    matches "$ending" "^dying-$thread faulted at 0x[0-9a-f]+ in library_store\+0x[04] \[libstore\], accessing 0x10\|"
}

@test "so it does for a protected page, a short file, a wild jump and a full stack, and among busy threads" {
    needs_perf
    die SEGV ftrail record dying read-only
    matches "$ending" "^dying-$thread faulted [^|]* in store[^|]*, accessing $page\|"
    die BUS ftrail record dying bus
    matches "$ending" "^dying-$thread faulted [^|]* in store[^|]*, accessing $page\|"
    die SEGV ftrail record dying jump
    matches "$ending" "^dying-$thread faulted at 0x20, by jumping there\|"
    die SEGV ftrail record dying overflow
    matches "$ending" "^dying-$thread faulted [^|]* just outside its stack\|[^|]*\| => \([0-9]+ deeper calls\)\| => descend"
    die SEGV ftrail record --perf always dying crowd
    matches "$ending" "^dying-$thread faulted [^|]* in store[^|]*, accessing 0x10"
}

@test "abort, assert, raise and kill name their thread and their caller, also without perf" {
    local way
    for way in ABRT:abort ABRT:assert SEGV:raise KILL:kill; do
        die "${way%:*}" deny_perf ftrail record dying "${way#*:}"
        matches "$ending" "^dying-$thread raised SIG${way%:*} at 0x[0-9a-f]+ in fail(\.cold)?\+0x[0-9a-f]+\|dying-$thread was last in:\| => fail\|"
    done
}

@test "an abort from within libc, and a fault that the program's handler passes on" {
    needs_perf
    die ABRT ftrail record dying free
    matches "$ending" "^dying-$thread raised SIGABRT in libc[^|]*\|[^|]*\| => free_twice\|"
    die SEGV ftrail record dying handler
    matches "$ending" "^dying-$thread faulted [^|]* in store[^|]*, accessing 0x10, and its handler ran\|dying-$thread raised SIGSEGV [^|]* in raise_again"
}

@test "what cannot be had is not guessed" {
    die FPE ftrail record dying divide
    matches "$ending" "^which thread got SIGFPE, and where, is not known"
    die FPE ftrail record dying divide main
    matches "$ending" "^dying-$thread got SIGFPE, at an address that is not known[^|]*\|dying-$thread was last in"
    die SEGV deny_perf ftrail record dying store
    matches "$ending" "^which thread got SIGSEGV, and where, is not known: perf is forbidden"
    needs_perf
    die SEGV ftrail record dying non-canonical
    matches "$ending" "^which thread got SIGSEGV, and where, is not known: no page fault led to it"
    # The fault that it lived through is true, and must not pass for the cause.
    die SEGV ftrail record dying survived
    matches "$ending" "^dying-$thread faulted [^|]*, accessing $page, and its handler ran \(inferred"
}

@test "a fault or an abort that the program has lived through is not blamed" {
    needs_perf
    die SEGV ftrail record dying after-store
    matches "$ending" "^dying-$thread faulted [^|]*accessing 0x10"
    die SEGV ftrail record dying after-non-canonical
    matches "$ending" "^(which thread|[^|]*\(inferred)"
    die ABRT ftrail record dying after-abort
    matches "$ending" "^dying-$thread raised SIGABRT in libc"
    die ABRT ftrail record dying after-raise
    matches "$ending" "^dying-$thread raised SIGABRT in libc[^|]*inferred"
}

@test "nor is a caught abort blamed where a core is written, or without perf" {
    die ABRT deny_perf ftrail record dying after-abort
    matches "$ending" "^which thread got SIGABRT, and where, is not known"
    needs_perf
    [[ $(</proc/sys/kernel/core_pattern) == core ]] || skip "cores go elsewhere"
    run -134 bash -c 'ulimit -Sc unlimited -Ss 256 && exec ftrail record dying after-abort'
    compgen -G 'core*'
    read_ending "$output"
    matches "$ending" "^dying-$thread raised SIGABRT in libc[^|(]*\|"
}

@test "a signal that went to a handler is marked, unless the handler sent it again" {
    die ABRT deny_perf ftrail record dying after-parking
    matches "$ending" "^thread [0-9]+ raised SIGABRT [^|]* in abort_and_park[^|]*\(inferred"
    die SEGV deny_perf ftrail record dying raise-first
    matches "$ending" "^dying-$thread raised SIGSEGV [^|]*\(inferred"
    die ABRT deny_perf ftrail record dying abort-again
    matches "$ending" "^dying-$thread raised SIGABRT [^|(]* in fail[^|(]*\|"
}

@test "sampling leaves a program with little locked memory all of its user's allowance for perf" {
    local without=()
    ((EUID != 0)) || without=(setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock)
    ulimit -l 64
    die SEGV "${without[@]}" ftrail record dying store
    matches "$ending" "is not known: perf was not used, to leave the program its locked memory"
}

@test "a flood of page faults is not watched, unless that is asked for" {
    needs_perf
    die SEGV ftrail record dying hungry
    matches "$ending" "^(which thread [^|]*--perf always|dying-$thread faulted [^|]*accessing 0x10\|)"
    die SEGV ftrail record --perf always dying hungry
    matches "$ending" "^dying-$thread faulted [^|]*accessing 0x10\|"
}

@test "a child's crash, and that of a process that was attached to" {
    needs_perf
    ulimit -Sc 0
    run -0 ftrail record sh -c 'dying store; true'
    read_ending "$output"
    matches "$ending" "^dying-$thread faulted [^|]* in store[^|]*, accessing 0x10\|"
    run -0 deny_perf ftrail record sh -c 'dying abort; true'
    read_ending "$output"
    matches "$ending" "^dying-$thread raised SIGABRT"
    needs_ptrace
    start_program process dying late
    in_background ftrail record -P "$program" -b 64
    local recorder=$!
    wait_until eval "ls -l /proc/$recorder/fd | grep -q perf_event"
    wait_until eval "[[ \$(ftrail get -t record-$recorder tracing_on) == 1 ]]"
    touch go
    wait "$recorder"
    read_ending "$(<out)"
    matches "$ending" "^dying-$thread faulted [^|]* in store[^|]*, accessing 0x10\|"
}

# What gdb finds in the core of a command: the signal, its code and address, and the untraced frames above it.
core_of() {
    rm -f core core.*
    (ulimit -Sc unlimited && ulimit -Ss 256 && setarch -R "$@" >/dev/null 2>&1) || true
    gdb -q -batch -nx -iex 'set debug-file-directory none' -ex 'p $_siginfo.si_signo' -ex 'p $_siginfo.si_code' -ex 'bt 3' "$BATS_FILE_TMPDIR/dying" core* 2>/dev/null |
        sed -En '/^\$1/,$!d; s/^\$. = //p; s/^#[0-9]+ +(0x[0-9a-f]+ in )?([^ ]+).*/\2/p' | xargs
}

@test "the core is as it is untraced, no handler shows, and gdb can attach" {
    needs gdb
    equal "$(ftrail record cat /proc/self/status 2>/dev/null | grep '^SigCgt\|^Tracer')" "$(grep '^SigCgt\|^Tracer' <(cat /proc/self/status))"
    [[ $(</proc/sys/kernel/core_pattern) == core ]] || skip "cores go elsewhere"
    local way plain
    for way in store abort; do
        plain=$(core_of dying $way)
        matches "$plain" '^(11 1|6 -6) .'
        equal "$(core_of ftrail record -l stand_by dying $way)" "$plain"
    done
    matches "$(core_of ftrail record dying overflow)" "^$(core_of dying overflow | cut -d' ' -f1,2) "
    needs_ptrace
    start_program process ftrail record dying late
    run gdb -q -batch -nx -iex 'set debug-file-directory none' -p "$program" -ex 'shell touch go' -ex continue -ex continue
    equal "$(grep -c 'received signal SIGSEGV' <<<"$output")" 1
    # On a busy machine, the threads of even an untraced program can die while gdb is still resuming them.
    matches "$output" 'terminated with signal SIGSEGV|get registers: No such process'
}
