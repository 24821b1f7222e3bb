#!/usr/bin/env bats
# `record` and `stat` stand in for their program: its signals, its descriptors, its end and its orphans.
# listen sets its variables within the test that calls it, and scripts are quoted for another shell:
# shellcheck disable=SC2030,SC2031,SC2016

load helpers

setup_file() {
    local name
    for name in listener parent heir orphan; do
        compile gcc "process/$name.c" "$BATS_FILE_TMPDIR/$name"
    done
    PATH=$BATS_FILE_TMPDIR:$PATH
}

# listen COMMAND...: starts a command that ends in `listener`. Sets $first, which is its pid, and $program.
listen() {
    start_program ready "$@"
}

has_heard() {
    (($(wc -l <out) > $1))
}

# heard COUNT: waits for that many signals, then gives all. Signals keep their order, so a copy would be among them.
heard() {
    wait_until has_heard "$1"
    kill -s RTMAX "${recorder:-$first}"
    wait_until is_over "$program"
    sed 1d out | xargs
}

is_over() {
    [[ $(ps -o stat= -p "$1") != [^Z]* ]]
}

is_stopped() {
    [[ $(ps -o stat= -p "$1") == T* ]]
}

has_children() {
    (($(pgrep -cP "$1") == $2))
}

@test "a signal to the process group arrives once, also a real-time one, and under stat" {
    local command
    for command in record "stat -e nothing"; do
        # shellcheck disable=SC2086
        listen setsid ftrail $command listener
        kill -TERM -- "-$first"
        wait_until has_heard 1
        kill -s 40 -- "-$first" "-$first" "-$first"
        equal "$(heard 4)" "15 40 40 40"
        wait "$first"
    done
}

@test "a signal to each process of a service arrives once, in either order" {
    listen setsid ftrail record listener
    local -a processes
    mapfile -t processes < <(pgrep -s "$first")
    kill -TERM "${processes[@]}"
    wait_until has_heard 1
    mapfile -t processes < <(pgrep -s "$first" | tac)
    kill -HUP "${processes[@]}"
    equal "$(heard 2)" "15 1"
}

@test "timeout's signal arrives once" {
    listen timeout 1000 ftrail record listener
    recorder=$(pgrep -P "$first")
    # That is how it learns that the time is up. It signals its child and then its group, and continues both.
    kill -ALRM "$first"
    wait_until has_heard 2
    equal "$(heard 2)" "15 18"
}

@test "every catchable signal to the recorder alone reaches the program once, with its value" {
    listen ftrail record listener
    local number numbers
    # SIGCONT would cancel the stop signals before it, and glibc keeps 32 and 33 for itself.
    numbers=$(seq 63 | grep -vxE '9|18|19|32|33' | xargs)
    for number in $numbers; do
        kill -s "$number" "$first"
    done
    wait_until has_heard 58
    kill -CONT "$first"
    wait_until has_heard 59
    env kill -s 40 -q 1234 "$first"
    equal "$(heard 60 | xargs -n1 | sort -n | xargs)" "$(xargs -n1 <<<"$numbers 18 40=1234" | sort -n | xargs)"
    wait "$first"
}

@test "a signal to whatever is named ftrail, or has the program in its command line, arrives once" {
    listen setsid ftrail record listener
    # shellcheck disable=SC2046
    kill -TERM $(pgrep -s "$first" ftrail)
    wait_until has_heard 1
    local pid
    for pid in $(pgrep -s "$first"); do
        [[ ! /proc/$pid/exe -ef $BUILD/ftrail ]] || kill -HUP "$pid"
    done
    wait_until has_heard 2
    # shellcheck disable=SC2046
    kill -USR1 $(pgrep -s "$first" -f listener)
    equal "$(heard 3)" "15 1 10"
}

@test "a program that makes its own group gets the signals that it would get untraced" {
    listen setsid ftrail record listener leave
    wait_until has_children "$first" 3
    kill -TERM -- "-$first"
    wait_until has_heard 1
    # shellcheck disable=SC2046
    kill -HUP "$first" $(pgrep -P "$first")
    equal "$(heard 2)" "15 1"

    # Here it would not have led the group, so it really leaves it.
    listen setsid bash -c 'trap : TERM; ftrail record listener leave'\;:
    recorder=$(pgrep -P "$first")
    kill -TERM -- "-$first"
    kill -HUP "$recorder"
    equal "$(heard 1)" 1
}

@test "where no shell could continue it, SIGTSTP does not stop a program that makes its own group" {
    in_background setsid ftrail record timeout 1000 sh -c 'echo $PPID >pid; kill -TSTP 0; touch continued'
    wait_until test -s pid
    started+=("-$(<pid)")
    wait_until test -e continued
    wait "${started[0]}"
}

@test "after SIGSTOP to the group, SIGCONT to the recorder alone continues the program" {
    listen setsid ftrail record listener
    kill -STOP -- "-$first"
    wait_until is_stopped "$program"
    wait_until is_stopped "$first"
    kill -CONT "$first"
    wait_until has_heard 1
    kill -TERM -- "-$first"
    equal "$(heard 2)" "18 15"
}

@test "after SIGSTOP to the group, SIGCONT to the program alone continues the recorder" {
    listen setsid ftrail record listener
    kill -STOP -- "-$first"
    wait_until is_stopped "$program"
    sleep 0.6
    is_stopped "$first"
    kill -CONT "$program"
    wait_until eval '! is_stopped "$first"'
    kill -TERM -- "-$first"
    equal "$(heard 2)" "18 15"
}

@test "as the first process of a pid namespace, the recorder reaps orphans and exits with 128+N" {
    unshare -rpf true 2>/dev/null || skip "needs pid namespaces"
    run -143 unshare -rpf --mount-proc ftrail record sh -c '(true & echo $! >pid); while [ -e "/proc/$(cat pid)" ]; do sleep 0.02; done; kill $$'
}

@test "a parent sees the signal that killed the program, after the recording is whole, and no core of ftrail's" {
    ulimit -c "$(ulimit -Hc)"
    local number
    for number in 2 9 11 13 14 40; do
        equal "$(parent ftrail record sh -c "ulimit -c 0; kill -$number \$\$" 2>messages)" "killed by $number"
        matches "$(ftrail report 2>/dev/null | tail -1)" "killed by signal $number"
    done
    equal "$(parent ftrail stat -e nothing sh -c 'kill $$' 2>messages)" "killed by 15"
    equal "$(parent ftrail record sh -c 'exit 143' 2>messages)" "exited with 143"
    equal "$(ls -A "$FTRAIL_DIR")" ""
}

@test "a parent sees the program stop, and gets the signals that the program sends it" {
    in_background parent ftrail record sh -c 'kill -USR1 $PPID; echo $$ $PPID >pids; kill -STOP $$; kill -TSTP $$
        until [ -e go ]; do sleep 0.02; done; kill -STOP $$' >out
    wait_until grep -q 'stopped by 19' out
    read -r program recorder <pids
    started+=("$program" "$recorder")
    kill -CONT "$recorder"
    wait_until grep -q 'stopped by 20' out
    kill -CONT "$program"
    wait_until eval '! is_stopped "$recorder"'
    touch go
    wait_until has_heard 3
    kill -KILL "$program"
    wait_until grep -q killed out
    equal "$(xargs <out)" "got SIGUSR1 stopped by 19 stopped by 20 stopped by 19 killed by 9"
}

# type_job COMMAND: types it at an interactive shell, with a line for it, Ctrl-Z, fg, another line and Ctrl-C.
type_job() {
    rm -f screen got pid
    # shellcheck disable=SC2094
    {
        echo "$1"
        wait_until test -s pid
        echo first
        wait_until grep -qs first got
        printf '\032'
        wait_until grep -qs Stopped screen
        wait_until is_stopped "$(<pid)"
        echo fg
        wait_until eval '! is_stopped "$(<pid)"'
        echo second
        wait_until grep -qs second got
        printf '\003'
        wait_until grep -qs 'next: ftrail' screen
        echo 'exit'
    } | script -qec 'exec env --default-signal HISTFILE=/dev/null bash --norc -i' /dev/null >screen || true
    equal "$(xargs <got)" "first second"
    matches "$(ftrail report 2>/dev/null | tail -1)" 'killed by signal 2'
}

@test "Ctrl-Z, fg, Ctrl-C and reading the terminal work, in a pipeline and for a program with its own group" {
    needs script
    echo 'echo $$ >pid; exec cat' >reader
    type_job 'ftrail record sh reader >got'
    type_job 'ftrail record sh reader | cat >got'
    type_job 'ftrail record perl -e "setpgrp; exec qw(sh reader)" >got'
    type_job 'ftrail record timeout 1000 sh reader >got'
    type_job 'ftrail record timeout 1000 sh reader | cat >got'
}

@test "in a pipeline, Ctrl-Z stops a program with its own group that has not read the terminal" {
    needs script
    echo 'echo $$ >pid; exec sleep 1000' >sleeper
    # shellcheck disable=SC2094
    {
        echo 'ftrail record timeout 1000 sh sleeper | cat'
        wait_until test -s pid
        sleep 0.2
        printf '\032'
        wait_until grep -qs Stopped screen && is_stopped "$(<pid)" && touch stopped
        kill -KILL "$(<pid)"
        echo 'fg; exit'
    } | script -qec 'exec env --default-signal HISTFILE=/dev/null bash --norc -i' /dev/null >screen || true
    [[ -e stopped ]]
}

@test "a program with its own group and a later command of its pipeline can both read the terminal" {
    needs script
    echo 'read line; echo "$line"; until [ -e go ]; do sleep 0.02; done; read line; echo "$line"' >reader
    echo 'read line; echo "$line"; read line </dev/tty; echo "pager $line"; cat' >pager
    # shellcheck disable=SC2094
    {
        echo 'ftrail record timeout 1000 sh reader | sh pager >got'
        echo first
        wait_until grep -qs first got
        echo second
        wait_until grep -qs second got
        touch go
        echo third
        wait_until grep -qs 'next: ftrail' screen
        echo 'exit'
    } | script -qec 'exec env --default-signal HISTFILE=/dev/null bash --norc -i' /dev/null >screen || true
    equal "$(xargs <got)" "first pager second third"
}

@test "peers see the program close its descriptors while it runs on" {
    mkfifo input output extra
    local command
    for command in record "stat -e sched:sched_switch"; do
        rm -f go
        # shellcheck disable=SC2086
        ftrail $command sh -c 'echo a; echo b >&7; exec <&- >&- 7>&-; until [ -e go ]; do sleep 0.02; done' \
            <input >output 7>extra 2>messages 3>&- &
        first=$!
        started+=("$first")
        exec 5>input 6<output 7<extra
        equal "$(timeout 20 cat <&6 && timeout 20 cat <&7 && echo ended)" $'a\nb\nended'
        run -141 timeout 20 env --default-signal sh -c 'exec yes >&5'
        exec 5>&- 6<&- 7<&-
        touch go
        wait "$first"
        matches "$(<messages)" 'next: ftrail report|seconds time elapsed'
    done
}

@test "after 2>&1 too, the peer sees the program close its output, and can still get the last line" {
    mkfifo output
    in_background sh -c 'exec ftrail record sh -c "echo a; exec >&- 2>&-; until [ -e go ]; do sleep 0.02; done" >output 2>&1'
    first=$!
    exec 6<output
    equal "$(timeout 20 cat <&6 && echo ended)" $'a\nended'
    touch go
    wait "$first"
    matches "$(cat <&6)" 'next: ftrail report$'
}

@test "after 2>&1, stat gives its counts so far to a peer that the program waits for, and closes its output" {
    mkfifo input output
    in_background sh -c 'exec ftrail stat -x, -e nothing sh -c "echo a; exec >&- 2>&-; read line <input" >output 2>&1'
    first=$!
    exec 6<output
    matches "$(timeout 60 cat <&6 && echo ended)" '^a.*counts so far.*<not counted> +nothing.*ended$'
    echo >input
    wait "$first"
    matches "$(cat <&6)" '<not counted>,nothing$'
}

@test "timers, locks and a service manager's variables reach the program as through an exec" {
    heir give ftrail record heir check | { timeout 20 cat || true; touch seen; }
    equal "${PIPESTATUS[0]}" 0
}

@test "the program inherits each ignored and each blocked signal, also the two that glibc keeps for itself" {
    compile gcc process/masker.c masker
    local how masks ways=(record "stat -e signal:signal_deliver" "run env -u LD_PRELOAD")
    ftrail shell true 2>/dev/null && ways+=(shell)
    for masks in "0 0" "180011000 0" "0 180010200" "fffffffffffbfeff fffffffffffbfeff"; do
        for how in "${ways[@]}"; do
            echo "$how with $masks"
            # shellcheck disable=SC2086
            equal "$(./masker $masks "$BUILD/ftrail" $how ./masker)" "$(./masker $masks ./masker)"
        done
    done
}

@test "under a limit on processes that the program fits in, it runs, traced or with the reason" {
    needs_root
    local user=$((200000 + $$)) limit command
    open_directory=$(mktemp -d)
    cp "$BUILD/ftrail" "$BUILD/libftrail.so.0" "$open_directory"
    chown "$user" "$open_directory" "$FTRAIL_DIR"
    cd "$open_directory"
    for command in record "stat -e nothing" "record -e sched:sched_switch"; do
        for limit in 1 2 3 4 8; do
            # shellcheck disable=SC2086
            run -3 setpriv --reuid=$user --regid=$user --clear-groups prlimit --nproc=$limit \
                ./ftrail $command sh -c 'echo ran; exit 3'
            matches "$output" "runs untraced.*ulimit -u.*ran$|ran.*(next: ftrail report|seconds time elapsed)"
            equal "$(ls -A "$FTRAIL_DIR")" ""
        done
    done
    # A pending alarm is still the program's.
    run -142 setpriv --reuid=$user --regid=$user --clear-groups prlimit --nproc=2 \
        perl -e 'alarm 1; exec @ARGV' ./ftrail record sleep 60
}

@test "an orphan goes to whoever would adopt it untraced, and is recorded to its end, though nobody reaps it" {
    in_background parent ftrail record orphan >out 2>messages
    first=$!
    wait_until grep -q 'children of it still run' messages
    touch go
    wait_until grep -q exited out
    equal "$(xargs <out) $(count in_daemon)" "adopted by $first exited with 0 2"
}

@test "under nohup, a hangup does not end the recording of a daemon" {
    in_background nohup ftrail record orphan >out 2>messages
    first=$!
    wait_until grep -q 'children of it still run' messages
    kill -HUP "$first"
    # A recorder that took the signal would be gone by then.
    sleep 0.3
    touch go
    wait "$first"
    equal "$(count in_daemon)" 2
}

@test "a daemon in another pid namespace is recorded to its end, and no longer" {
    unshare -rpf true 2>/dev/null || skip "needs pid namespaces"
    build busy
    in_background parent ftrail record sh -c 'unshare -rpf ./busy 0 1000 wait >busy.out &' >out 2>messages
    wait_until grep -qs waiting busy.out
    touch go
    wait_until grep -q exited out
    matches "$(<busy.out)" 'done'
}
