#!/usr/bin/env bats
# Deaths, full disks, damage and other users.
# start_recording sets its variables within the test that calls it:
# shellcheck disable=SC2030,SC2031

load helpers

KILLS=$(scaled 200 1000)

# Starts `ftrail record ARGUMENT...` on a program that says "waiting PID". Sets $recorder and $program.
start_recording() {
    start_program waiting ftrail record "$@"
    recorder=$!
}

has_saved() {
    (($(count leaf) == $1))
}

@test "after kill -9 or a segfault, every record is there, then each stack and the ending" {
    build busy
    local mode
    for mode in --lossless --flight; do
        run -137 ftrail record "$mode" ./busy 2 20000 kill
        equal "$(count leaf) $(count finish)" "40000 1"
        matches "$(ftrail report | tail -9 | xargs)" \
            '^# busy-[0-9]+ raised SIGKILL at 0x[0-9a-f]+ in finish\+0x[0-9a-f]+ # busy-[0-9]+ was last in: # => finish # => main # # busy-[0-9]+ was last in: # => bystander # # ./busy 2 20000 kill was killed by signal 9 \(SIGKILL\)$'
    done
    run -139 ftrail record --flight -b 8 ./busy 0 100000 crash
    matches "$(ftrail report | tail -10 | xargs)" '=> finish # => main .*signal 11 \(SIGSEGV\)$'
}

@test "a crash in a library's destructor shows its stack too" {
    echo '__attribute__((destructor)) void last(void) { __builtin_trap(); }' |
        gcc ${SITES:+"$SITES"} -shared -fPIC -x c - -o liblast.so
    build shop -Wl,--no-as-needed ./liblast.so
    run -132 ftrail record ./shop
    matches "$(ftrail report | tail -4 | xargs)" 'was last in: # => last \[liblast\]'
}

@test "a child's open calls are kept when it dies long before the end" {
    build busy
    ftrail record sh -c './busy 0 10 kill; sleep 0.3; ./busy 0 10'
    matches "$(ftrail report | tail -10 | xargs)" '=> finish # => main .*exited with status 0$'
}

@test "when the recorder is killed, the program runs on, and extract gets the rest" {
    build busy
    start_recording --lossless -b 64 ./busy 0 100000 wait
    wait_until has_saved 100000
    kill -9 "$recorder"
    wait "$recorder" || true
    touch go
    wait_until grep -q 'done' out

    run -0 ftrail profile
    matches "$output" "cut short"
    matches "$(ftrail ls)" "^record-$recorder +[0-9.]+ MB  its recorder is gone$"
    ftrail extract -t "record-$recorder" -o rest.trail
    matches "$(ftrail report rest.trail | tail -1)" '\} /\* main \*/$'
    equal "$(ftrail report -t "record-$recorder" | grep -c leaf)" "$(ftrail report rest.trail | grep -c leaf)"
    ftrail rm "record-$recorder"
    equal "$(ls -A "$FTRAIL_DIR")" ""
}

@test "when the recorder is stopped, the program runs on, and the loss is exact" {
    build busy
    local mode
    for mode in --lossless --lossy; do
        rm -f go out
        start_recording "$mode" -b 64 -l '*' -l leaf -l work ./busy 0 100000 wait
        kill -STOP "$recorder"
        touch go
        wait_until grep -q 'done' out
        kill -CONT "$recorder"
        wait "$recorder"
        (($(lost) > 0))
        equal $(($(records) + $(lost))) 400008
    done
}

@test "only the first process waits for a recorder that has stopped" {
    build busy
    # Nothing has to wait before the recorder stops, or after it goes on. A move to another ring would end a wait too.
    pin
    start_recording -b 64 -l ':mod:busy' sh -c './busy 0 10 wait; for i in 1 2 3; do ./busy 0 100000; done; echo finished'
    wait_until has_saved 10
    kill -STOP "$recorder"
    touch go
    wait_until grep -q finished out
    kill -CONT "$recorder"
    wait "$recorder"
    equal "$(ftrail report | grep -oP 'the program waited for the recorder \K\d+')" 1
}

@test "Ctrl-C gives a whole file" {
    needs script
    build busy
    # shellcheck disable=SC2094
    {
        wait_until grep -qs waiting out
        printf '\003'
        wait_until grep -qs 'next: ftrail' screen
    } | script -qec 'exec env --default-signal ftrail record ./busy 0 1000 wait >out' /dev/null >screen || true
    run -0 --separate-stderr ftrail report
    # shellcheck disable=SC2154
    equal "$stderr" ""
    matches "$output" 'killed by signal 2 \(SIGINT\)$'
    equal "$(count leaf) $(ls -A "$FTRAIL_DIR")" "1000 "
}

@test "SIGTERM to the recorder reaches the program" {
    build busy
    start_recording ./busy 0 1000 wait
    kill "$recorder"
    local status=0
    wait "$recorder" || status=$?
    equal "$status $(count leaf)" "143 1000"
}

@test "a program that outlives the recording runs on, and can still load libraries" {
    compile gcc programs/library.c libfirst.so -shared -fPIC -DNAME=first
    build plugins
    # shellcheck disable=SC2016
    ftrail record sh -c './plugins "!echo waiting \$PPID; until [ -e go ]; do sleep 0.02; done" ./libfirst.so >out &
        echo $! >pid' 2>messages 3>&- &
    recorder=$!
    wait_until grep -qs 'children of it still run' messages
    started+=("$recorder" "$(<pid)")
    kill "$recorder"
    wait "$recorder"
    matches "$(<messages)" "no longer recorded"
    touch go
    wait_until grep -q 0x out
}

@test "when the disk is full, the file opens, and the loss is counted" {
    needs_namespaces
    build busy
    mkdir small
    # shellcheck disable=SC2016
    run -1 in_namespace 'mount -t tmpfs -o size=64k none small
        ftrail record --lossless -o small/out.trail ./busy 0 2000000 || status=$?; cp small/out.trail trace.trail; exit $status'
    matches "$output" "done.*cannot write all of small/out.trail: No space left on device"
    equal $(($(grep -oP '\d+(?= records lost)' <<<"$output") + $(records))) 4000004
}

@test "when shared memory is full, there is no SIGBUS" {
    needs_namespaces
    build busy
    build plugins
    compile gcc programs/library.c libfirst.so -shared -fPIC -DNAME="first$(printf '%05000d' 0)"
    # shellcheck disable=SC2016
    local mount='mount -t tmpfs -o size=$SIZE,mode=700 none "$FTRAIL_DIR"'
    SIZE=1m run -1 in_namespace "$mount; ftrail record touch ran"
    matches "$output" "^ftrail: cannot get [0-9]+ MB of shared memory in .*No space left on device; choose a smaller -b"
    [[ ! -e ran ]]

    # shellcheck disable=SC2016
    echo 'cat /dev/zero >"$FTRAIL_DIR/filler" 2>/dev/null || true' >fill
    SIZE=200m run -0 in_namespace "$mount; ftrail record ./plugins '!sh fill' ./libfirst.so"
    matches "$output" "found no room in shared memory"
    SIZE=200m run -0 in_namespace "$mount; ftrail record --lossless ./plugins '!./busy 0 1; sh fill; ./busy 2 2000000; $NO_RSEQ ./busy 2 20000'"
    matches "$output" "rings found no room, because shared memory is full"
    equal "$(count leaf)" 4040001
}

@test "trace_pipe ends although a scribble has set the trail's clock to 0" {
    ftrail set trace_clock counter
    ftrail set trace_marker before
    ftrail set tracing_on 0
    build wrap_clock "${SOURCE_INCLUDES[@]}"
    ./wrap_clock "$FTRAIL_DIR/default"
    run -0 timeout 20 ftrail get trace_pipe
    matches "$output" "tracing_mark_write: before"
}

# copes COMMAND...: it may fail, with a message, but must not crash or hang.
copes() {
    local status=0
    timeout 60 "$@" >/dev/null 2>said || status=$?
    ((status == 0)) || { ((status == 1)) && grep -q '^ftrail: ' said; } || fail "'$*' ended with status $status: $(<said)"
}

# scribble_under HOW SEED: HOW is "record" or "run".
scribble_under() {
    local seed=$2 name=default trail
    echo "$1, seed $seed"
    rm -f go
    start_program waiting ftrail "$1" -p function_graph -b 64 sh -c "$([[ $seed = [12] ]] && echo "$NO_RSEQ") \
        ./busy 0 3000000 wait && ./exceptions 2>/dev/null && ./plugins ./libfirst.so >/dev/null && echo survived"
    recorder=$!
    [[ $1 == run ]] || name=record-$recorder
    # The first bytes land while the program is sure to be there, and the rest also if the trail is gone by then.
    exec {trail}<>"$FTRAIL_DIR/$name"
    ./scribble "/dev/fd/$trail" $((seed + 100)) $((seed * 5))
    touch go
    ./scribble "/dev/fd/$trail" "$seed" $((seed * seed * 30)) 20 3>&- &
    local scribbler=$!
    exec {trail}>&-
    copes ftrail report -t "$name"
    # The program's control thread reads the settings again.
    [[ $1 == record ]] || copes ftrail set set_ftrace_notrace finish
    wait "$scribbler"
    wait "$recorder"
    equal "$(tail -3 out | xargs)" "done 5050 5050 survived"
}

build_for_scribbling() {
    build scribble
    compile gcc programs/library.c libfirst.so -shared -fPIC -DNAME=first
    build plugins
    compile gcc safety/exceptions.cpp exceptions
    build busy
}

@test "random bytes over a recording's trail crash neither the program nor a reader" {
    build_for_scribbling
    local seed
    for seed in $(scaled "2 3 6" "1 2 3 4 5 6"); do
        scribble_under record "$seed"
        ftrail profile >/dev/null
        ftrail report >/dev/null
    done
}

@test "random bytes over a live trail crash neither the program nor a command" {
    build_for_scribbling
    local seed words
    for seed in $(scaled "2 3" "1 2 3 4 5 6"); do
        scribble_under run "$seed"
        for words in ls "get trace" "get per_cpu/cpu0/stats" "get error_log" extract "set buffer_size_kb 32" reset; do
            # shellcheck disable=SC2086
            copes ftrail $words
        done
        ftrail rm default
    done
}

@test "a cut file gives its whole chunks, and says so" {
    build busy
    ftrail record --lossless ./busy 0 300000
    local size previous=0 bytes
    size=$(stat -c %s trace.trail)
    for bytes in 16 40 $((size / 3)) $((size / 2)) $((size - 1)); do
        head -c "$bytes" trace.trail >cut.trail
        run -0 ftrail profile cut.trail
        matches "$output" "cut.trail is cut short"
        (($(count leaf cut.trail) >= previous))
        previous=$(count leaf cut.trail)
    done
    equal "$previous" 300000
}

@test "a corrupted file gives the rest, and names the damage" {
    build busy
    ftrail record --lossless ./busy 0 300000
    printf 'damage' | dd of=trace.trail bs=1 seek=$(($(stat -c %s trace.trail) / 2)) conv=notrunc status=none
    run -0 ftrail profile
    matches "$output" "trace.trail is damaged, first at byte [0-9]+"
    (($(count leaf) > 280000))
    equal $(($(records) + $(lost))) 600004
}

@test "another user cannot read, write or pre-create a trail" {
    needs_root
    build busy
    start_recording ./busy 0 1 wait
    equal "$(stat -c %a "$FTRAIL_DIR/record-$recorder" trace.trail | xargs)" "600 600"
    chmod 755 "$FTRAIL_DIR"
    run ! as_nobody cat "$FTRAIL_DIR/record-$recorder"
    run ! as_nobody touch "$FTRAIL_DIR/record-$recorder" "$FTRAIL_DIR/other"

    # A program does not join a trail that is somebody else's.
    chown 65534 "$FTRAIL_DIR/record-$recorder"
    FTRAIL_NAME=record-$recorder LD_PRELOAD=$BUILD/libftrail.so ./busy 0 5
    touch go
    wait "$recorder"
    equal "$(count leaf)" 2

    chown 65534 "$FTRAIL_DIR"
    run -1 ftrail record true
    matches "$output" "another user owns or can write to"
    chown 0 "$FTRAIL_DIR"
    chmod 777 "$FTRAIL_DIR"
    run -1 ftrail record true

    # In a sticky directory, such as a fresh tmpfs, another user's file is never taken for one's own.
    chmod 1777 "$FTRAIL_DIR"
    as_nobody touch "$FTRAIL_DIR/default"
    ftrail record true
    run -1 ftrail extract
    matches "$output" "belongs to another user"
    lacks . ftrail ls
}

@test "an ordinary user can record, and a setuid program ignores the environment" {
    needs_root
    open_directory=$(mktemp -d)
    cd "$open_directory"
    cp "$BUILD/ftrail" "$BUILD/libftrail.so.0" .
    build shop
    chown 65534 . "$FTRAIL_DIR"
    as_nobody ./ftrail record ./shop
    equal "$(count tokenize)" 4

    # Linked with the runtime, and setuid to the trail's own user: only the runtime's own check stands in the way.
    build shop -Wl,--no-as-needed "$PWD/libftrail.so.0" -Wl,-rpath,"$PWD"
    chmod 755 .
    chown 65534:65533 shop
    chmod g+s shop
    findmnt -no OPTIONS -T . | grep -qv nosuid || skip "this directory is mounted nosuid"
    run -0 as_nobody ./ftrail record ./shop
    matches "$output" "sold.*a setuid or setgid program ignores the environment"
    equal "$(count tokenize)" 0
}

@test "where code cannot be made writable, it says so and the program runs" {
    build shop
    build deny_writable_code -fpatchable-function-entry=0
    run -0 ftrail record ./deny_writable_code ./shop
    matches "$output" "^sold.*shop was not traced: its code cannot be made writable \(Operation not permitted\)"
}

@test "a clock that steps back gives no negative or huge duration" {
    build clock_step
    harmless ./clock_step
    # The step is 4 million ticks. A time that wrapped would add a thousand million.
    (($(column main 3) < 150000000))
}

# Checks the trace of programs/stress.c, whose output is in `out`.
check_stress() {
    local calls victim_calls lost seen
    read -r calls victim_calls <out
    lost=$(lost)
    seen=$(($(records) + lost + 2 * $(only_counted)))
    # Each victim may have died with one more call begun or ended.
    ((seen >= 2 * (calls + victim_calls) && seen <= 2 * (calls + victim_calls + KILLS))) ||
        fail "$seen records for $calls and $victim_calls calls"
    equal "$(grep -oP '\d+(?= records lost)' messages)" "$lost"
    equal "$(read_through grep -vE '^(function|leaf|branch|handler|in_victim),' -- profile --csv 2>/dev/null)" ""
}

@test "stress: 64 threads, signals, forks and kills; written = read + lost" {
    build stress -DKILLS="$KILLS"
    local rseq
    for rseq in 1 0; do
        GLIBC_TUNABLES=glibc.pthread.rseq=$rseq ftrail record --lossy -b 64 ./stress >out 2>messages
        check_stress
    done
    ftrail record --lossless ./stress >out 2>messages
    check_stress
    equal $(($(count leaf) + $(count branch) + $(count handler))) "$(cut -d' ' -f1 out)"
}
