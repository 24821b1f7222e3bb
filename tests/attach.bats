#!/usr/bin/env bats
# attach, detach and record -P.
# shellcheck disable=SC2016,SC2030,SC2031

load helpers

setup_file() {
    SITES='' compile gcc any/occupied.c "$BATS_FILE_TMPDIR/moved"
    compile gcc any/occupied.c "$BATS_FILE_TMPDIR/prepared"
}

# occupy WAY...: starts the program, as $pid.
occupy() {
    needs_ptrace
    rm -f ready stop
    in_background "${PROGRAM:-$BATS_FILE_TMPDIR/moved}" "$@"
    pid=$!
    wait_until test -e ready
}

ends_well() {
    touch stop
    wait "$pid"
}

# A sum of the code of the program's own file, as it is in memory.
code_sum() {
    local start end
    IFS=- read -r start end < <(awk -v program="$(readlink "/proc/$1/exe")" '$2 ~ /x/ && $6 == program { print $1; exit }' "/proc/$1/maps")
    dd if="/proc/$1/mem" bs=4096 skip=$((0x$start / 4096)) count=$(((0x$end - 0x$start) / 4096)) status=none | md5sum
}

has_calls() {
    (($(count "$1" -t default) > 0))
}

@test "record -P records a running program, and leaves its code and threads as they were" {
    local program before
    for program in moved prepared; do
        PROGRAM=$BATS_FILE_TMPDIR/$program occupy sleeps computes
        before=$(code_sum "$pid")
        ftrail record -P "$pid" -d 0.3
        (($(count sleeps) > 0 && $(count computes) > 0))
        calls >/dev/null
        equal "$(code_sum "$pid")" "$before"
        wait_until grep -q 'Threads:.2$' "/proc/$pid/status"
        run ! grep "$FTRAIL_DIR" "/proc/$pid/maps"
        ends_well
    done
}

@test "it is safe in system calls, in the allocator, in the loader, in handlers and among forks" {
    local ways round
    for ways in sleeps polls connects copies reopens squeezes allocates "allocates allocates" loads "loads loads allocates" computes forks signals "spawns spawns"; do
        echo "$ways"
        # The first time loads the runtime, which is the delicate part.
        for ((round = 0; round < $(scaled 2 20); round++)); do
            # shellcheck disable=SC2086
            occupy $ways
            ftrail attach -p function_graph -b 64 "$pid"
            wait_until has_calls step
            ftrail detach "$pid"
            ftrail record -P "$pid" -d 10ms -b 64
            ends_well
            ftrail rm default
        done
    done
}

@test "a process that calls nothing gets a hint" {
    needs_ptrace
    in_background sleep 60
    wait_until grep -q '(sleep) S' "/proc/$!/stat"
    run -0 ftrail record -P $! -d 10ms
    matches "$output" "the process was idle"
}

@test "a blocked read goes on, and a call in flight returns after the detach" {
    mkfifo input
    exec {feed}<>input
    rm -f ready
    "$BATS_FILE_TMPDIR/moved" reads <input >output 3>&- &
    pid=$!
    started+=("$pid")
    wait_until test -e ready
    ftrail attach -p function_graph "$pid"
    printf ab >&"$feed"
    wait_until grep -q ab output
    wait_until has_calls reads
    ftrail detach "$pid"
    ftrail rm default
    printf cd >&"$feed"
    wait_until grep -q abcd output
    touch stop
    printf e >&"$feed"
    wait "$pid"
}

@test "an attached process follows the control files, and a debugger can still attach" {
    needs gdb
    occupy sleeps
    ftrail attach "$pid"
    ftrail set current_tracer function_graph
    wait_until has_calls sleeps
    matches "$(gdb -batch -p "$pid" -ex bt 2>&1)" "in main"
    ftrail attach --probe 'f step' "$pid"
    wait_until eval 'ftrail get trace | grep -q step__entry'
    run -1 ftrail attach -t other "$pid"
    matches "$output" "is in another trail"
    local before
    before=$(code_sum "$pid")
    ftrail rm default
    [[ $(code_sum "$pid") != "$before" ]]
    run -1 ftrail detach -t other "$pid"
    matches "$output" "is not in live trail"
    ends_well
}

@test "elfutils unwinds through stubs" {
    needs eu-stack
    occupy sleeps
    ftrail attach -p function_graph -O nopatch-exits "$pid"
    wait_until has_calls sleeps
    matches "$(eu-stack -1 -p "$pid" | xargs)" "sleeps.* stub_code .* main "
    ends_well
}

is_restored() {
    [[ $(code_sum "$pid") == "$1" ]]
}

@test "a recorder that is killed at any moment leaves the process unharmed, and then unpatched" {
    PROGRAM=$BATS_FILE_TMPDIR/prepared occupy computes allocates polls
    local round
    RANDOM=1
    for ((round = 0; round < $(scaled 60 1000); round++)); do
        if ((round % 3 == 0)); then
            ends_well
            occupy computes allocates sleeps
        fi
        timeout -s "$( ((round % 4)) && echo KILL || echo INT)" "0.0$((RANDOM % 5))$((RANDOM % 9 + 1))" ftrail record -P "$pid" -b 64 2>/dev/null || true
    done
    ends_well

    occupy sleeps
    local before
    before=$(code_sum "$pid")
    in_background ftrail record -P "$pid"
    wait_until eval '! is_restored "$before"'
    kill -9 $!
    wait_until is_restored "$before"
    ftrail record -P "$pid" -d 0.1
    (($(count sleeps) > 0))
    ends_well
}

@test "record -P ends with the process, and takes a budget and the system's events" {
    occupy loads allocates
    in_background ftrail record -P "$pid" --budget 1 -p function_graph -e kmem
    local recorder=$!
    wait_until eval 'ftrail report --steps -t "record-$recorder" | grep -q ": off  *step (pid"'
    ends_well
    wait "$recorder"
    equal "$(column step 10)" partial
    (($(texts | grep -c kmalloc) > 0))
}

@test "an exec while the threads are being stopped goes through" {
    occupy sleeps execs
    wait_until test -e set
    run timeout -s KILL 60 ftrail record -P "$pid" -d 10ms -b 64
    ((status == 0)) || matches "$output" "started another program"
    ends_well
}

@test "a process that has run out of descriptors can be detached and attached" {
    occupy hoards
    ftrail attach -p function_graph -b 64 "$pid"
    touch hoard
    wait_until test ! -e hoard
    ftrail set trace ""
    wait_until eval '(($(count sleeps -t default) > 10))'
    ftrail detach "$pid"
    ends_well

    touch hoard
    occupy hoards
    wait_until test ! -e hoard
    ftrail attach -p function_graph -b 64 "$pid"
    ftrail set trace ""
    wait_until has_calls sleeps
    ends_well
}

@test "a process that has outlived its trail or its recorder can be attached to" {
    local how
    for how in run record; do
        PROGRAM=ftrail occupy "$how" -p function_graph -b 64 "$BATS_FILE_TMPDIR/moved" sleeps
        local command=$pid
        pid=$(pgrep -P "$command" -x moved || echo "$command")
        started+=("$pid")
        if [[ $how == run ]]; then
            ftrail rm default
        else
            kill -9 "$command"
            wait "$command" || true
        fi
        ftrail attach -p function_graph -b 64 "$pid"
        wait_until has_calls sleeps
        ftrail rm default
        kill "$pid"
    done
}

@test "a program whose files have been replaced is attached to, outside its allocator" {
    compile gcc any/occupied.c program "$ROOT/tests/any/slow_allocator.c"
    ((EUID != 0)) || cp "$(gcc -print-file-name=libc.so.6)" .
    LD_LIBRARY_PATH=. PROGRAM=./program occupy allocates allocates sleeps
    rm -f program libc.so.6
    ftrail attach -p function_graph -b 64 "$pid"
    wait_until has_calls step
    ends_well
}

@test "a function that no stop can patch is not blamed on the lack of one" {
    occupy sleeps
    run -0 ftrail attach -p function_graph -b 64 "$pid"
    matches "$output" "span two pages"
    ftrail set set_ftrace_notrace step
    run -0 ftrail report -t default
    [[ $output != *"only a stop"* ]]
    ends_well
}

@test "many cycles on a busy threaded server" {
    occupy sleeps
    SITES='' build_server
    in_background ./server socket
    server=$!
    wait_until test -S socket
    in_background ./client socket 0
    clients=($!)
    in_background ./client socket 0
    clients+=($!)
    local cycle before
    before=$(code_sum "$server")
    for ((cycle = 0; cycle < $(scaled 60 1000); cycle++)); do
        ftrail attach -p function_graph -e server -b 64 "$server"
        ftrail detach "$server"
    done
    has_calls handle_request
    server_is_well
    equal "$(code_sum "$server")" "$before"
}

@test "a refusal names the cause and the cure" {
    needs gdb
    run -1 ftrail attach 2147483647
    matches "$output" "no process has the id"
    run -2 ftrail attach server
    matches "$output" "named by its id"
    run -2 ftrail record -d 1 true
    matches "$output" "go with -P"

    occupy sleeps sleeps
    run -1 ftrail attach "$(find "/proc/$pid/task" -mindepth 1 -maxdepth 1 ! -name "$pid" -printf %f)"
    matches "$output" "is a thread; name its process, $pid"
    run gdb -batch -p "$pid" -ex "shell ftrail attach $pid"
    matches "$output" "held by a debugger.*detach that first"
    kill -STOP "$pid"
    wait_until grep -q 'State:.T' "/proc/$pid/status"
    run -1 ftrail record -P "$pid"
    matches "$output" "is stopped; continue it"
    kill -CONT "$pid"
    ends_well

    compile gcc any/occupied.c static -static 2>/dev/null
    PROGRAM=./static occupy sleeps
    run -1 ftrail attach "$pid"
    matches "$output" "statically linked"
    ends_well
}

@test "a process of another user, or in another container, is refused" {
    needs_root
    needs_namespaces
    in_background setpriv --reuid=65534 --regid=65534 --clear-groups sleep 60
    wait_until grep -qx sleep "/proc/$!/comm"
    run -1 ftrail attach $!
    matches "$output" "belongs to another user.*sudo -u nobody"

    in_background unshare -m sh -c 'mount -t tmpfs none /dev/shm && exec sleep 60'
    wait_until grep -qx sleep "/proc/$!/comm"
    run -1 ftrail attach $!
    matches "$output" "in another container: it does not see.*nsenter"
}
