#!/usr/bin/env bats
# The pid lists, the options on time and stacks, the rings' sizes, markers' triggers, and README.
# shellcheck disable=SC2016,SC2154

load helpers
load live/helpers

CHILDREN="posix_thread iso_thread forked grandchild vforked spawned through_shell"

# Starts live/family.c. The id of the thread that starts the children is $parent.
start_family() {
    with_events gcc family "$SITES" "$ROOT/tests/live/family.c"
    mkfifo orders answers
    ftrail run "$@" ./family <orders >answers 3>&- &
    started+=($!)
    exec {orders}>orders {answers}<answers
    read -r -u "$answers" parent
}

# Has the family and a bystander run, and prints who is in the trace.
who_ran() {
    ftrail set trace
    tell go
    ftrail run ./family bystander
    taken | sed -E 's/ <-.*//; s/^ran: //' | xargs
}

# check_lists KIND OPTION: for set_KIND_pid and set_KIND_notrace_pid.
check_lists() {
    ftrail set "set_$1_pid" "$parent"
    equal "$(who_ran)" parent
    ftrail set trace_options "$2"
    equal "$(who_ran)" "parent $CHILDREN"
    ftrail set "set_$1_notrace_pid" "$parent"
    equal "$(who_ran)" ""
    ftrail set "set_$1_pid"
    equal "$(who_ran)" bystander
    ftrail set trace_options "no$2"
    equal "$(who_ran)" "$CHILDREN bystander"
    equal "$(ftrail get "set_$1_notrace_pid")" "$parent"
}

@test "the pid lists for functions follow every kind of child with function-fork" {
    start_family -p function -O event-fork
    check_lists ftrace function-fork
}

@test "the pid lists for events follow every kind of child with event-fork" {
    start_family -e ran -O function-fork
    check_lists event event-fork
}

@test "a list shows its living descendants, until it is replaced" {
    pin
    ftrail set options/function-fork 1
    local shell=$BASHPID
    ftrail set set_ftrace_pid "$shell"
    start_puppet ftrail run -p function -l vfs_open
    equal "$(ftrail get set_ftrace_pid | xargs)" "$(printf '%s\n' "$shell" "$puppet" | sort -n | xargs)"
    ftrail set -a set_ftrace_pid 1
    tell read
    equal "$(taken)" "vfs_open <-vfs_read"
    ftrail set set_ftrace_pid 1
    tell read
    equal "$(taken)$(ftrail get set_ftrace_pid) $(ftrail get set_ftrace_notrace_pid)" "1 no pid"
}

@test "sched events obey the lists, and the control thread's start is no fork" {
    needs_perf
    start_puppet ftrail run -e sched_process_fork,sched_process_exit
    ftrail set trace
    tell thread && tell fork && tell switch
    equal "$(taken | cut -d: -f1 | xargs)" "sched_process_fork sched_process_exit sched_process_fork"
    ftrail rm default
    start_puppet ftrail run -e sched_process_exit -O event-fork
    ftrail set set_event_notrace_pid "$puppet"
    tell thread
    equal "$(taken)" ""
    ftrail set options/event-fork 0
    tell thread
    has_exit() { [[ $(ftrail get trace) == *sched_process_exit* ]]; }
    wait_until has_exit
}

# microseconds FUNCTION: its total in the function profile.
microseconds() {
    ftrail get "trace_stat/function$(first_cpu)" | awk -v name="$1" '$1 == name { printf "%d%s", $3, $9 }'
}

# profile_with OPTION=VALUE...: a new profile of one call of deep_nap().
profile_with() {
    local option
    ftrail set function_profile_enabled 0
    for option; do
        ftrail set "options/${option%=*}" "${option#*=}"
    done
    ftrail set function_profile_enabled 1
    tell deep_nap 100
}

@test "the function profile leaves out callees with nograph-time, and sleep with nosleep-time" {
    pin
    start_puppet ftrail run -l '*nap'
    profile_with
    (($(microseconds deep_nap) >= 100000 && $(microseconds nap) >= 100000))
    profile_with graph-time=0
    (($(microseconds deep_nap) < $(microseconds nap) && $(microseconds nap) >= 100000))
    profile_with graph-time=1 sleep-time=0
    (($(microseconds deep_nap) < 50000 && $(microseconds nap) <= $(microseconds deep_nap)))
    ftrail set function_profile_enabled 0
    equal "$(ftrail get "trace_stat/function$(first_cpu)")" "$(ftrail get "trace_stat/function$(first_cpu)")"
}

@test "the graph leaves out the time off the CPU with nosleep-time" {
    needs_perf
    with_events gcc puppet "$SITES" "$ROOT/tests/live/puppet.c"
    duration() { ftrail report -O funcgraph-tail "$@" | sed -nE 's/.* ([0-9]+)[.0-9]* us .*\/\* deep_nap.*/\1/p'; }
    ftrail record -O nosleep-time ./puppet <<<"deep_nap 100"
    (($(duration) < 50000 && $(duration -O sleep-time) >= 100000))
    ftrail record -O nosleep-time --thresh 50ms ./puppet <<<"deep_nap 100"
    equal "$(duration)" ""
    (($(duration -O sleep-time) >= 100000))
    ftrail record ./puppet <<<"deep_nap 1"
    matches "$(ftrail report -O nosleep-time)" "# durations include the time off the CPU"
}

@test "userstacktrace follows each event with its stack" {
    start_puppet ftrail run -e queue_wakeup -O userstacktrace
    tell thread
    matches "$(texts -t default | xargs)" '^queue_wakeup: child_pid=0 <user stack trace> => on_a_thread => '
    ftrail set options/stacktrace 1
    ftrail set trace
    tell thread
    equal "$(texts -t default | grep -F 'trace>' | xargs)" "<stack trace> <user stack trace>"
}

# entries CPU: how many records its ring holds.
entries() {
    ftrail get "per_cpu/cpu$1/stats" | sed -n 's/^entries: //p'
}

@test "one CPU's ring can have another size than the rest" {
    (($(getconf _NPROCESSORS_CONF) > 1)) || skip "needs two CPUs"
    pin
    local cpu other whole blocks
    cpu=$(first_cpu) other=$((cpu ? 0 : 1))
    start_puppet ftrail run -e queue_wakeup -b 2048
    tell wakeups 400000
    whole=$(entries "$cpu")
    blocks=$(stat -c %b "$FTRAIL_DIR/default")
    ftrail set "per_cpu/cpu$other/buffer_size_kb" 512
    equal "$(ftrail get buffer_size_kb) $(ftrail get "per_cpu/cpu$other/buffer_size_kb") $(entries "$cpu")" "X 512 $whole"
    (($(stat -c %b "$FTRAIL_DIR/default") < blocks - 2000))
    ftrail set "per_cpu/cpu$other/buffer_size_kb" 4096
    equal "$(ftrail get buffer_total_size_kb)" $((2048 * ($(getconf _NPROCESSORS_CONF) + 1)))
    ftrail set "per_cpu/cpu$cpu/buffer_size_kb" 512
    ftrail set snapshot 1 && ftrail set snapshot 0 && ftrail set snapshot 1
    for _ in 1 2; do
        tell wakeups 400000
        (($(entries "$cpu") > whole / 5 && $(entries "$cpu") < whole / 3))
        texts -t default | grep queue_wakeup | awk -F= 'NR > 1 && $2 != last + 1 { exit 1 } { last = $2 } END { exit last != 399999 }'
    done
    whole=$(entries "$cpu")
    ftrail set buffer_size_kb 1024
    equal "$(ftrail get buffer_size_kb) $(entries "$cpu")" "1024 $whole"
}

@test "buffer_subbuf_size_kb is the size of the raw pages, and buffer_percent wakes a poll" {
    needs_fuse
    pin
    start_puppet ftrail run -e queue_wakeup -b 256
    SITES='' compile gcc live/poll_pipe.c poll_pipe
    cat >session <<'EOF2'
cd /sys/kernel/tracing
pipe=per_cpu/cpu$CPU/trace_pipe_raw
tell wakeups 1; echo 9 >buffer_subbuf_size_kb
cat buffer_subbuf_size_kb; grep -c queue_wakeup trace; grep -o 'size:16368' events/header_page
tell wakeups 2000; dd if="$pipe" bs=64k count=1 status=none >"$OLDPWD/page"
stat -c %s "$OLDPWD/page"; echo $(($(od -An -j8 -N4 -tu4 "$OLDPWD/page") > 16000))
for percent in 50 0 100; do
    echo "$percent" >buffer_percent; : >trace
    "$OLDPWD/poll_pipe" "$pipe" : "tell wakeups "{10,14000,40000}; echo
done
EOF2
    export -f tell
    equal "$(CPU=$(first_cpu) orders=$orders answers=$answers ftrail shell bash session | xargs)" \
        "16 0 size:16368 16384 1 0011 0111 0001"
}

@test "a write to trace_marker fires the triggers of ftrace/print" {
    pin
    start_puppet
    equal "$(ftrail get events/ftrace/print | grep -cx trigger), $(ftrail get events/ftrace/function | xargs)" "1, format id"
    ftrail set events/ftrace/print/trigger 'enable_event:queue:queue_switch if buf ~ "go*"'
    ftrail set events/ftrace/print/trigger 'traceoff if buf ~ "stop*"'
    ftrail set -a events/ftrace/print/trigger hist:keys=buf
    ftrail set trace
    for word in wait go stop; do
        ftrail set trace_marker "$word"
        tell switch 5
    done
    equal "$(taken | xargs) $(ftrail get tracing_on)" \
        "tracing_mark_write: wait tracing_mark_write: go queue_switch: prev_pid=5 tracing_mark_write: stop 0"
    matches "$(ftrail get events/ftrace/print/hist)" 'buf: go.* hitcount: +1.*Entries: 3'
    run -1 ftrail set events/ftrace/print/trigger 'traceon if bug == 1'
    matches "$output" "whose fields are ip, buf"
    run -1 ftrail set events/ftrace/print/trigger stacktrace
    run -1 ftrail set set_event ftrace:print
    lacks ftrace: ftrail get available_events
}

@test "FIELD.function tests for an address within a function" {
    cat >callers.c <<'EOF2'
#include <stdlib.h>
#include <string.h>
#define CALLER(name, size) __attribute__((noipa)) void name(void) { void *volatile block = malloc(size); free(block); }
CALLER(small, 11) CALLER(large, 22)
int main(void) { small(); large(); char *volatile copy = strdup("12345"); free(copy); small(); }
EOF2
    gcc -O2 -fno-builtin callers.c -o callers
    sizes() { texts "$@" | grep -oP 'bytes_req=\K\d+' | xargs; }
    ftrail record -e kmalloc -f 'call_site.function == small' ./callers
    equal "$(sizes)" "11 11"
    ftrail record -e kmalloc -f '(call_site.function==strdup)||call_site.function == "large"' ./callers
    equal "$(sizes)" "22 6"
    ftrail record -e kmalloc -R 'traceoff if call_site.function != small' ./callers
    equal "$(sizes)" "11 22"
    ftrail record -e kmalloc ./callers
    equal "$(sizes -e kmalloc -f 'call_site.function != small')" "22 6"
    run -1 ftrail report -e kmalloc -f 'call_site.function == smal'
    matches "$output" "Function not found"
    run -0 ftrail record -e kmalloc -f 'call_site.function == smal' ./callers
    matches "$output" "a filter names 'smal'"
    run -2 ftrail record -e kmalloc -f 'call_site.function > small' ./callers
    matches "$output" "Invalid operator"
    run -2 ftrail record -e kmalloc -f 'common_pid.function == small' ./callers
    matches "$output" "Illegal operation for field type"
}

@test "a program whose directory is the mount takes a filter on a function" {
    needs_fuse
    with_events gcc puppet "$SITES" "$ROOT/tests/live/puppet.c"
    ftrail shell bash -ec 'cd /sys/kernel/tracing; coproc "$OLDPWD/puppet"
        echo sync >&"${COPROC[1]}"; read -r _ <&"${COPROC[0]}"
        echo "call_site.function == 0x$(grep -w nap /proc/kallsyms | cut -c-16)" >events/kmem/kmalloc/filter
        [[ $(<events/kmem/kmalloc/filter) == "call_site.function == nap:mod:puppet" ]]
        echo "call_site.function == nop" >events/kmem/kmalloc/filter || cat error_log' >log
    matches "$(<log)" $'^[^\n]*Function not found\n[^\n]*nop\n *\\^$'
}

@test "a child that the pid lists leave out does not end its parent's calls" {
    pin
    start_puppet ftrail run -p function_graph -l split
    ftrail set set_ftrace_pid "$puppet"
    tell split
    equal "$(taken | xargs)" "split();"
}

@test "a command is listed for each function, and can be removed from some" {
    pin
    start_puppet
    commands() { ftrail get set_ftrace_filter | sed '/^#/d' | sort | xargs; }
    ftrail set set_ftrace_filter 'vfs_*:traceoff'
    equal "$(commands)" "$(echo vfs_{open,read,readv,write}:traceoff:unlimited)"
    ftrail set -a set_ftrace_filter '!*read*:traceoff' '!vfs_open:traceoff'
    equal "$(commands)" vfs_write:traceoff:unlimited
    tell read
    equal "$(ftrail get tracing_on) $(ftrail get enabled_functions)" "1 vfs_write (1)"
    run -1 ftrail set -a set_ftrace_filter '!vfs_open:traceoff'
    run -1 ftrail set -a set_ftrace_filter '*write:traceoff'
    ftrail set -a set_ftrace_filter 'vfs_[ow]*:traceoff' 'ksys_sync:traceon:2'
    equal "$(commands)" "ksys_sync:traceon:count=2 $(echo vfs_{open,write}:traceoff:unlimited)"
    tell read
    equal "$(ftrail get tracing_on)" 0
    ftrail set -a set_ftrace_filter '!vfs_write:traceoff' '!vfs_open:traceoff' '!:traceon:0'
    equal "$(commands)$(ftrail get enabled_functions)" ""
}

@test "dynamic_events lists probes in the normal form, which defines them again" {
    with_events gcc puppet -g "$SITES" "$ROOT/tests/live/puppet.c"
    start_puppet
    local offset listed
    offset=$(nm puppet | awk '$3 == "nap" { print $1 }')
    ftrail set dynamic_events "$(printf '%s\n' 'f nap $stack $arg* last=$comm' 'p:g/ends nap%return %ax:s32' 'r5:g/ends split %ax:s32' \
        'f:back nap%return milliseconds' "p:far $PWD/puppet:$(printf %#x "0x$offset") \\1")"
    listed=$(ftrail get dynamic_events)
    equal "$listed" 'f:fprobes/nap__entry nap arg1=$stack milliseconds=milliseconds last=$comm
r:g/ends nap arg1=%ax:s32
r:g/ends split arg1=%ax:s32
f:fprobes/back nap%return milliseconds=milliseconds
'"p:uprobes/far $PWD/puppet:0x$offset arg1=\\1"
    ftrail set dynamic_events "$listed"
    equal "$(ftrail get dynamic_events)" "$listed"
    run -1 ftrail set -a dynamic_events '-:g/ends nap arg1=%dx'
    ftrail set -a dynamic_events '-:g/ends split'
    equal "$(ftrail get dynamic_events)" "$(grep -v split <<<"$listed")"
    ftrail set -a dynamic_events "!$(head -1 <<<"$listed")"
    lacks nap__entry ftrail get dynamic_events
    run -1 ftrail set -a dynamic_events 'f nap $nothing'
    matches "$(ftrail get error_log)" 'trace_fprobe: error: Invalid \$-variable'
    ftrail set -a dynamic_events "$(ftrail get dynamic_events | sed 's/^./-/')"
    lacks . ftrail get dynamic_events
}

@test "the mount shows at once that a probe is gone, and what a trigger on a sched event has done" {
    needs_fuse
    needs_perf
    start_puppet
    export -f tell
    orders=$orders answers=$answers ftrail shell bash -exc 'cd /sys/kernel/tracing
        echo "p:gone nap" >dynamic_events; [[ -d events/kprobes/gone ]]
        echo -:gone >>dynamic_events; [[ ! -d events/kprobes/gone && ! -d events/kprobes ]]
        echo traceoff >events/sched/sched_process_fork/trigger
        for _ in 1 2 3 4 5; do echo 1 >tracing_on; tell thread; read -r on <tracing_on; ((on == 0)); done'
}

@test "each of available_tracers can be set, where the kernel's tracing is out of reach" {
    needs_fuse
    equal "$(ftrail shell bash -ec 'cd /sys/kernel/tracing; echo 0 >tracing_on; echo 1 >hwlat_detector/width
        for tracer in $(<available_tracers); do echo "$tracer" >current_tracer; cat current_tracer; done' | xargs)" \
        "lockhold hwlat_detector hwlat function_graph function nop"
}

@test "README has the kernel's spelling of each feature, and of no other" {
    local syntax
    ftrail set tracing_on 1
    ftrail get README >text
    for syntax in 'f[:[<group>/][<event>]] <func-name>[%return] [<args>]' 'place: [<module>:]<symbol>' 'r[maxactive]' \
        'place (kretprobe): [<module>:]<symbol>' '$arg<N>' '<argname>[->field' 'x8/16/32/64' '\imm-value' \
        'kernel return probes support:' '<function>:<trigger>[:count]' '<trigger>[:count][if <filter>]'; do
        grep -qF -- "$syntax" text || fail "README lacks $syntax"
    done
    grep -q 'accepts: .* glob-matching-pattern' text
    grep -A1 fetcharg: text | grep -qF '$comm'
    grep -A10 fetcharg: text | grep -q ustring
    for syntax in '<attached-group>' '<tracepoint>' '%pd/%pD' '[gid=<gid>]' '<symbol>[+<offset>]%return' kprobe_events; do
        ! grep -qF -- "$syntax" text || fail "README has $syntax"
    done
}
