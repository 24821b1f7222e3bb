#!/usr/bin/env bats
# Steering running programs with run, get and set, and with the C API.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load helpers
load live/helpers

READ=$'vfs_read() {\n  vfs_open();\n}'

@test "run becomes the program, and each write is in force when it returns" {
    pin
    start_puppet
    equal "$(readlink "/proc/$puppet/exe") $(ftrail ls | awk '{ print $1, $4, $5 }')" "$PWD/puppet default 1 process"
    tell read
    equal "$(taken)" ""
    run -0 ftrail set current_tracer function_graph
    matches "$output" "every function of the running programs is now traced"
    tell read
    equal "$(taken)" "$READ"
    run -0 ftrail set set_ftrace_filter vfs_open
    equal "$output $(ftrail get enabled_functions)" " vfs_open (1)"
    tell read
    equal "$(taken)" "vfs_open();"
    ftrail set current_tracer function
    ftrail set events/queue/queue_switch/filter 'prev_pid > 1'
    ftrail set set_event queue_switch
    tell switch 1 && tell read && tell switch 2
    equal "$(taken)" $'vfs_open <-vfs_read\nqueue_switch: prev_pid=2'
    ftrail reset
    tell read && tell switch 2
    equal "$(taken)$(ftrail get enabled_functions)$(ftrail get events/queue/queue_switch/filter)" none
    run -3 ftrail run sh -c 'exit 3'
    run -127 ftrail run ./nosuch
}

@test "a live trail is read without a temporary file" {
    pin
    start_puppet ftrail run -p function_graph
    tell read
    matches "$(TMPDIR=/nonexistent ftrail report -t default)" 'vfs_open\(\);'
    matches "$(TMPDIR=/nonexistent ftrail get per_cpu/cpu0/stats)" 'entries: [0-9]+'
}

@test "a new set_graph_function also holds inside a call that is open" {
    pin
    start_puppet ftrail run -p function_graph
    tell nest
    ftrail set set_graph_function vfs_read
    tell on
    equal "$(taken)" $'nest() {\n'"$READ"
}

@test "rm makes the programs stop tracing, ends pipes, and frees the rings" {
    start_puppet ftrail run -p function_graph -e queue
    tell read
    in_background ftrail get trace_pipe >piped
    wait_until test -s piped
    exec {trail}<"$FTRAIL_DIR/default"
    local before
    before=$(stat -Lc %b "/dev/fd/$trail")
    ftrail rm default
    wait $!
    tell read 100000 && tell wakeups 100000
    (($(stat -Lc %b "/dev/fd/$trail") * 512 < before * 512 - 8000000))
}

@test "later processes, children and libraries get the settings first, with no ftrail running" {
    pin
    ftrail set set_ftrace_filter in_library vfs_open
    ftrail set current_tracer function_graph
    ftrail set events/marker/loaded/enable 1
    equal "$(ftrail get set_ftrace_filter | xargs) $(ftrail get set_event)" "in_library vfs_open marker:loaded"
    with_events gcc liblate.so "$SITES" -shared -fPIC "$ROOT/tests/live/late_library.c"
    start_puppet
    tell fork && tell load ./liblate.so && tell read
    equal "$(taken)" $'in_library [liblate]();\n/* loaded: early 1 */\nvfs_open();'
    ftrail set set_ftrace_filter 'vfs_read :mod:liblate'
    equal "$(ftrail get set_ftrace_filter | xargs)" "vfs_read in_library [liblate]"
    tell read
    equal "$(taken)" "vfs_read();"
}

@test "a later filter names a function of a stripped library" {
    pin
    with_events gcc liblate.so "$SITES" -s -shared -fPIC "$ROOT/tests/live/late_library.c"
    start_puppet
    tell load ./liblate.so
    ftrail set set_ftrace_filter 'in_lib*'
    ftrail set current_tracer function_graph
    tell read && tell call ./liblate.so
    equal "$(taken)" 'in_library [liblate]();'
}

@test "a program joins by itself, and switches the recording" {
    pin
    ftrail set -t own current_tracer function_graph
    start_puppet env
    tell read && tell join own && tell off && tell read
    equal "$(ftrail get -t own tracing_on)" 0
    tell on && tell read
    export FTRAIL_NAME=own
    equal "$(taken)" "$READ"
}

@test "a stopped process delays a write by a second at most, is named, and catches up" {
    pin
    start_puppet
    kill -STOP "$puppet"
    wait_until grep -q 'State:.T' "/proc/$puppet/status"
    run -1 timeout 5 ftrail set set_event queue_switch
    matches "$output" "is stored, but not in force everywhere: process $puppet did not answer"
    equal "$(ftrail get set_event)" queue:queue_switch
    run -1 ftrail set set_event queue_switch
    # These need nothing of the process.
    ftrail set tracing_on 1
    ftrail set trace
    matches "$(ftrail get error_log)" "process $puppet did not answer"
    kill -CONT "$puppet"
    caught_up() { tell switch 7 && [[ $(taken) == "queue_switch: prev_pid=7" ]]; }
    wait_until caught_up
    run -0 ftrail set set_event
    equal "$output" ""
}

@test "a writer that is killed at any moment leaves a trail that the next one mends" {
    start_puppet ftrail run -e queue_wakeup
    local delay
    for delay in $(seq 1 40); do
        tell wakeups 500000
        timeout -s KILL "$((delay / 2)).$((delay % 2 * 5))e-3" ftrail set buffer_size_kb $((8000 + delay * 64)) || true
        ftrail set trace
        tell wakeups 1
        equal "$(texts -t default)" "queue_wakeup: child_pid=0"
    done
    (($(stat -c %b "$FTRAIL_DIR/default") * 512 < ($(ftrail get buffer_total_size_kb) + 20000) * 1024))
}

@test "a process that cannot map new rings is named, and recovers" {
    [[ -z ${SANITIZED-} ]] || skip "AddressSanitizer cannot start under ulimit -v"
    ftrail set buffer_size_kb 64
    start_puppet prlimit --as=120000000:unlimited ftrail run -e queue_switch
    run -1 ftrail set buffer_size_kb 100000
    matches "$output" "process $puppet cannot map the rings"
    run -0 ftrail set buffer_size_kb 128
    ftrail set trace
    tell switch 1
    equal "$output$(taken | grep -v LOST)" "queue_switch: prev_pid=1"
}

@test "a process that has left by exec, or died, delays nobody" {
    start_puppet
    tell exec
    wait_until is_deserted
    run -0 ftrail set max_graph_depth 1
    equal "$output" ""
}

@test "the control thread steps aside for unshare, and stops for a seccomp filter" {
    needs_namespaces
    pin
    start_puppet
    tell unshare
    ftrail set set_graph_function vfs_read
    ftrail set current_tracer function_graph
    tell confine
    equal "$(find "/proc/$puppet/task" -mindepth 1 -maxdepth 1 | wc -l)" 1
    run -1 ftrail set set_graph_function vfs_open
    matches "$output" "process $puppet is frozen"
    tell read
    equal "$(taken)" "$READ"
    # It cannot reach new rings, and says so by what it drops.
    run -1 ftrail set buffer_size_kb 100
    tell read
    equal "$(lost -t default)" 4
}

@test "trace_pipe takes each record once, also across readers, and ends when tracing is off" {
    pin
    start_puppet ftrail run -e queue_wakeup
    tell wakeups 3
    ftrail get trace_pipe >first 3>&- &
    started+=($!)
    local reader=$!
    wait_until grep -q child_pid=2 first
    run -1 ftrail get per_cpu/cpu0/trace_pipe
    matches "$output" "another reader has trace_pipe open"
    run -1 ftrail set current_tracer function
    tell wakeups 100000
    ftrail set buffer_size_kb 4000
    tell wakeups 2
    ftrail set tracing_on 0
    wait "$reader"
    equal "$(bare <first | cut -d= -f2)" "$(seq 0 2; seq 0 99999; seq 0 1)"
    equal "$(ftrail get trace | sed -n 3p | cut -d' ' -f3)" 0/0
    ftrail set tracing_on 1
    tell wakeups 1
    equal "$(ftrail get trace | bare)" "queue_wakeup: child_pid=0"
    matches "$(ftrail get "per_cpu/cpu$(first_cpu)/stats" | xargs)" "^entries: 1 overrun: 0 .* bytes: 12 .* read events: 100005$"
}

@test "losses are exact: overwritten, dropped, and across a resize" {
    pin
    start_puppet ftrail run -e queue_wakeup -b 64
    local size
    for size in 64 16 2000 8; do
        tell wakeups 20000
        ftrail set buffer_size_kb "$size"
        equal $(($(texts -t default | grep -vc LOST) + $(lost -t default))) 20000
        matches "$(ftrail get "per_cpu/cpu$(first_cpu)/stats" | xargs)" "^entries: [0-9]+ overrun: $(lost -t default) "
        ftrail set trace
    done
    ftrail set options/overwrite 0
    tell wakeups 20000
    equal "$(texts -t default | head -1) $(($(texts -t default | grep -vc LOST) + $(lost -t default)))" \
        "queue_wakeup: child_pid=0 20000"
    ftrail set trace
    tell wakeups 1
    equal "$(texts -t default | grep -v LOST)" "queue_wakeup: child_pid=0"
    run -1 ftrail set buffer_size_kb 99999999999
    equal "$(ftrail get buffer_size_kb) $(texts -t default | grep -vc LOST)" "8 1"
}

@test "thread ids, the CPU mask and the clock" {
    pin
    start_puppet ftrail run -e queue_wakeup -p function
    ftrail set set_ftrace_pid "$puppet"
    tell thread && tell read
    equal "$(taken | xargs)" "queue_wakeup: child_pid=0 vfs_read <-obey vfs_open <-vfs_read"
    ftrail set set_ftrace_pid
    ftrail set set_event_pid "$puppet"
    tell thread && tell wakeups 1
    equal "$(taken | xargs)" "vfs_write <-on_a_thread queue_wakeup: child_pid=0"
    equal "$(ftrail get saved_cmdlines | head -1)" "$(ftrail get saved_cmdlines | grep -m1 ' puppet$')"
    ftrail set tracing_cpumask 0
    tell read && tell wakeups 1
    equal "$(taken)" ""
    ftrail set tracing_cpumask "$(printf %x $((1 << $(first_cpu))))"
    ftrail set trace_clock counter
    tell wakeups 2
    matches "$(ftrail get trace | tail -2)" $' 1: queue_wakeup: child_pid=0\n.* 2: queue_wakeup'
    ftrail set trace_clock local
    tell wakeups 1
    equal "$(taken)" "queue_wakeup: child_pid=0"
}

@test "instances have their own rings, events and filters; one at a time traces functions" {
    pin
    start_puppet ftrail run -e queue_switch
    ftrail set trace
    ftrail set instances a
    ftrail set instances/a/events/queue/enable 1
    ftrail set instances/a/events/queue/filter 'prev_pid == 2'
    ftrail set instances/a/current_tracer function_graph
    ftrail set instances/a/trace_marker mine
    tell switch 1 && tell switch 2 && tell read && tell wakeups 1
    equal "$(count vfs_read -t default/a)" 1
    equal "$(taken instances/a/)" $'/* mine */\n/* queue_switch: prev_pid=2 */\n'"$READ"$'\n/* queue_wakeup: child_pid=0 */'
    equal "$(taken)" $'queue_switch: prev_pid=1\nqueue_switch: prev_pid=2'
    ftrail set instances '!a'
    ftrail set current_tracer function_graph
    tell switch 2 && tell read
    equal "$(taken)$(ftrail get instances)" $'/* queue_switch: prev_pid=2 */\n'"$READ"
    local name
    for name in {1..7}; do ftrail set instances "$name"; done
    run -1 ftrail set instances 8
    run -1 ftrail set instances ../x
}

@test "the function profile counts without a tracer, and beside one" {
    pin
    start_puppet ftrail run -l 'vfs_read vfs_open'
    hits() { ftrail get "trace_stat/function$(first_cpu)" | awk 'NR > 2 && $3 > 0 { print $1, $2 }' | xargs; }
    ftrail set function_profile_enabled 1
    tell read 1000
    equal "$(hits)$(taken)" "vfs_read 1000 vfs_open 1000"
    ftrail set current_tracer function_graph
    tell read
    ftrail set function_profile_enabled 0
    tell read
    equal "$(hits) $(taken)" "vfs_read 1001 vfs_open 1001 $READ"$'\n'"$READ"
    ftrail set function_profile_enabled 1
    equal "$(hits)" ""
}

@test "stat -a counts every process of the trail, and leaves its settings alone" {
    start_puppet ftrail run -e queue_switch
    tell wakeups 5
    run -0 ftrail stat -a -e queue_wakeup -e queue_switch -f 'prev_pid == 2' bash -c "
        $(declare -f tell); orders=$orders answers=$answers
        tell wakeups 1000; tell switch 1; tell switch 2; echo wakeups 7 | ./puppet
        ! ftrail stat -a -e queue true"
    matches "$output" "is counting in live trail 'default'"
    matches "$output" $'whole live trail \'default\' \\(1 other process\\):\n\n +1007 +queue:queue_wakeup\n +1 +queue:queue_switch\n'
    equal "$(ftrail get set_event) $(taken | wc -l)" "queue:queue_switch 3"
}

@test "a refusal is a sentence and an entry in error_log, and changes nothing" {
    start_puppet ftrail run -l vfs_read -e queue_switch -f 'prev_pid == 1'
    run -1 ftrail set set_ftrace_filter vfs_open vfs_wirte
    matches "$output" "no function matches 'vfs_wirte' \(did you mean vfs_write"
    run -1 ftrail set events/queue/queue_switch/filter 'prev_pidd == 1'
    run -1 ftrail set set_event pool_give queue_swich
    run -1 ftrail set events/queue/queue_swich/enable 1
    matches "$output" "did you mean queue_switch"
    equal "$(ftrail get set_ftrace_filter; ftrail get set_event; ftrail get events/queue/queue_switch/filter)" \
        $'vfs_read\nqueue:queue_switch\nprev_pid == 1'
    matches "$(ftrail get error_log)" $'^\\[ *[0-9]+\\.[0-9]{6}\\] set_ftrace_filter: error: no function matches[^\n]*
  Command: vfs_open vfs_wirte\n           \\^\n[^\n]* event filter parse error: error: Field not found
  Command: prev_pidd == 1\n {21}\\^\n'
    local name
    for name in ../outside .hidden a/b ""; do
        run -1 ftrail set -t "$name" tracing_on 1
        run -1 ftrail run -t "$name" true
    done
    run -1 ftrail get ../default
    equal "$(ls -A "$FTRAIL_DIR")" default
}

@test "a recording's settings cannot change, but it takes markers" {
    start_puppet ftrail record -p nop
    export FTRAIL_NAME=record-$puppet
    run -1 ftrail set current_tracer function
    matches "$output" "belongs to a recording"
    run -1 ftrail get trace_pipe
    ftrail set trace_marker $'from\noutside'
    exec {orders}>&-
    wait "$puppet"
    equal "$(texts)" 'tracing_mark_write: from\x0aoutside'
}

@test "extract saves a trail whose programs are dead, with the stack of one that was killed" {
    build busy
    run -137 ftrail run -p function_graph ./busy 0 1000 kill
    ftrail extract
    equal "$(count leaf)" 1000
    matches "$(ftrail report)" "was last in:"
}

@test "more processes than there are shadow stacks pass through a trail" {
    start_puppet
    ftrail run -p function_graph bash -c 'for ((i = 0; i < 1100; i++)); do ./puppet <<<read; done' >/dev/null
    equal "$(count vfs_read -t default)$(ftrail profile -t default 2>&1 >/dev/null)" 1100
}

# Whether a snapshot holds its trace buffer depends on which writer came last.
memory_of() {
    ftrail set snapshot 0
    echo "$(awk '/^(VmSize|RssAnon)/ { printf "%d ", $2 }' "/proc/$1/status")$(wc -l <"/proc/$1/maps")" \
        "$(stat -c %b "$FTRAIL_DIR/default")"
}

@test "thousands of changes by two writers, under load: no crash, no failed request, no leak" {
    build_server
    build_changer
    MALLOC_ARENA_MAX=1 start_busy_server
    ./changer 1000 1
    local before after
    read -ra before <<<"$(memory_of "$server")"
    in_background ./changer "$(scaled 1000 5000)" 2
    ./changer "$(scaled 1000 5000)" 3
    wait $!
    read -ra after <<<"$(memory_of "$server")"
    server_is_well
    echo "before: ${before[*]}; after: ${after[*]}"
    ((after[0] == before[0] && after[1] - before[1] < 64 && after[2] == before[2] && after[3] - before[3] < 64))
    lacks 'did not answer' ftrail get error_log
    ftrail reset
    ftrail set current_tracer function_graph
    ./client socket 100
    ftrail set tracing_on 0
    calls -t default >calls.txt
    (($(count handle_request -t default) >= 200))
}

@test "stress: changes while 64 threads take signals and children are killed" {
    build_changer
    local compiler changer
    for compiler in gcc clang; do
        compile "$compiler" programs/stress.c stress -DKILLS="$(scaled 200 1000)"
        ftrail run -b 1024 true
        ftrail run ./stress 2>/dev/null >/dev/null
        in_background ./changer 150 4
        changer=$!
        in_background ftrail run ./stress "$changer" >/dev/null
        wait "$changer"
        wait $!
    done
}

@test "a thread that gives up on the fork lock leaves it to its holder" {
    SITES='' compile gcc live/fork_lock.c fork_lock -D_GNU_SOURCE "${SOURCE_INCLUDES[@]}" "$ROOT/src/runtime/core/fork_lock.c"
    ./fork_lock
}

@test "a process without memory for a change says so, and applies it when the write is repeated" {
    [[ -z ${SANITIZED-} ]] || skip "AddressSanitizer needs address space"
    start_puppet
    prlimit --pid "$puppet" --as=1:
    run -1 ftrail set set_event queue_switch
    matches "$output" "process $puppet has no memory for the change"
    prlimit --pid "$puppet" --as=unlimited:
    ftrail set set_event queue_switch
    tell switch 7
    equal "$(taken)" "queue_switch: prev_pid=7"
}

@test "a change leaves the settings that hooks may be reading as they are" {
    needs gdb
    needs_ptrace
    start_puppet ftrail run --max-graph-depth 3
    value_of() { gdb -batch -p "$puppet" -ex "printf \"=%lu\\n\", $1" 2>/dev/null | sed -n 's/^=//p'; }
    local held
    held=$(value_of "runtime.instances[0].settings")
    [[ -n $held ]] || skip "the runtime has no debug information"
    ftrail set max_graph_depth 4
    equal "$(value_of "((struct settings *)$held)->max_graph_depth * 10 + runtime.instances[0].settings->max_graph_depth")" 34
}

@test "a write fails while the source of the system's events does not follow it" {
    run -0 ftrail set set_event sched_switch
    local collector
    collector=$(ftrail ls | grep -oP 'collector \(pid \K\d+')
    started+=("$collector")
    kill -STOP "$collector"
    run -1 ftrail set set_event sched_process_exit
    matches "$output" "is stored, but not in force everywhere: the collector of sched .* did not answer"
    kill -CONT "$collector"
    ftrail set set_event sched_process_exit
    ftrail rm default
}

@test "a write fails if hwlat's threads do not start" {
    needs_root
    (($(nproc) > 1)) || skip "needs two CPUs"
    local user=$((200000 + $$))
    open_directory=$(mktemp -d)
    cp "$BUILD/ftrail" "$open_directory"
    chown "$user" "$open_directory" "$FTRAIL_DIR"
    limited() { setpriv --reuid="$user" --regid="$user" --clear-groups prlimit --nproc="$1" "$open_directory/ftrail" "${@:2}"; }
    limited 100 set hwlat_detector/mode per-cpu
    limited 100 set hwlat_detector/cpumask "$("$ROOT/scripts/cpus.sh" | head -2 | { read -r a; read -r b; printf %x $((1 << a | 1 << b)); })"
    # There is room for the writer, the source, and one of its two samplers.
    run -1 limited 3 set current_tracer hwlat
    matches "$output" "is stored, but not in force everywhere: .*hwlat.*cannot start a thread"
}
