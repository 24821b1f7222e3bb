# shellcheck shell=dash disable=SC2317
# The tests that need a kernel of their own. They run in the guest, as its root, and print TAP.

TRACING=/sys/kernel/tracing

fail() {
    echo "$*"
    exit 1
}

equal() {
    [ "$1" = "$2" ] || fail "expected: $2
but got: $1"
}

has() {
    grep -Eq -- "$2" "$1" || fail "no match for: $2
$(head -40 "$1")"
}

# refused PATTERN COMMAND...: it fails with that message, before its program has made the file "ran".
refused() {
    local pattern="$1"
    shift
    ! "$@" 2>err || fail "it succeeded: $*"
    has err "$pattern"
    [ ! -e ran ] || fail "the program ran"
}

wait_until() {
    for _ in $(seq 300); do
        ! "$@" || return 0
        sleep 0.1
    done
    fail "never became true: $*"
}

# "FUNCTION TEXT" for each line of the graph that lies within one of the program's outermost calls.
placed() {
    ftrail report -O nocontext-info "$@" | awk '/^[a-z_]+\(\) \{/ { inside = $1; sub(/\(.*/, "", inside) } /^\}/ { inside = "" }
        inside && /^  / { sub(/^ +(\/\* )?/, ""); print inside, $0 }'
}

top_level() {
    (cd $TRACING && cat current_tracer tracing_on trace_clock trace_options set_event set_event_pid set_ftrace_pid \
        buffer_size_kb tracing_thresh max_graph_depth trace /proc/sys/kernel/ftrace_enabled /proc/sys/kernel/kptr_restrict)
}

has_no_instance() {
    [ -z "$(ls $TRACING/instances)" ]
}

has_instance() {
    ! has_no_instance
}

collector_pid() {
    ftrail ls | sed -n 's/.*collector (pid \([0-9]*\)).*/\1/p'
}

has_no_collector() {
    [ -z "$(collector_pid)" ]
}

test_without_tracefs_the_cure_is_named_and_nothing_is_mounted() {
    refused "mount -t tracefs" ftrail record -e kernel/irq touch ran
    refused "mount -t tracefs" ftrail list --kernel
    equal "$(grep -c tracefs /proc/mounts)" 0
}

test_a_system_calls_events_fall_inside_the_function_that_made_it() {
    calls forever &
    local stranger=$!
    for clock in local mono x86-tsc; do
        ftrail record -C $clock -p function_graph -e syscalls:sys_enter_getsid,syscalls:sys_exit_getsid \
            -e 'kernel/syscalls:sys_*_openat' -e kernel/syscalls:sys_enter_lseek -f 'fd == 103' calls
        equal "$(placed | awk '{ print $1, $2 }' | xargs)" "opens sys_enter_openat: opens sys_exit_openat: \
asks sys_enter_getsid: asks sys_exit_getsid: seeks sys_enter_lseek: asks sys_enter_getsid: asks sys_exit_getsid:"
        ftrail report -O funcgraph-proc >out
        ! grep -- "-$stranger " out || fail "it has another process's events"
    done
    has out 'sys_enter_lseek: fd: 0x0*67,'
    kill $stranger
}

test_events_keep_their_strings_symbols_and_flags() {
    ftrail record -e kernel/sched:sched_process_exec -f 'filename ~ "*calls"' -e kernel/kmem:kmalloc -e timer:hrtimer_start \
        -e sched:sched_process_exit sh -c 'sleep 0; calls'
    ftrail report >out
    equal "$(grep -c sched_process_exec out)" 1
    has out 'calls-[0-9]+ .* sched_process_exec: filename=/bin/calls'
    has out 'kmalloc: call_site=\(?[a-z_]+\+0x.* gfp_flags=GFP_KERNEL'
    has out '\] d[.nN]\.[0-9]\S .* hrtimer_start: .*function=hrtimer_wakeup'
    has out 'sched_process_exit: comm=calls'
}

test_a_takes_in_the_whole_machine() {
    calls forever &
    ftrail record -a -e syscalls:sys_enter_getsid -e kernel/sched:sched_switch sleep 0.5
    ftrail report >out
    has out "calls-$! .* sys_enter_getsid"
    has out '<idle>-0 .* sched_switch: prev_comm=swapper'
    ftrail stat -a -e syscalls:sys_enter_getsid sleep 0.5 2>out
    has out "the kernel's events on the whole machine"
    has out '^ +[1-9][0-9]* +kernel/syscalls:sys_enter_getsid'
    kill $!
}

test_list_and_stat() {
    equal "$(ftrail list --kernel | sed 's,^kernel/,,' | sort | md5sum)" "$(sort $TRACING/available_events | md5sum)"
    ftrail list --kernel --fields irq:irq_handler_entry >out
    has out '__data_loc char\[\] name'
    equal "$(ftrail stat -x, -e syscalls:sys_enter_lseek -f 'fd >= 102' -e kernel/syscalls:sys_enter_getsid calls 2>&1 | xargs)" \
        "3,kernel/syscalls:sys_enter_lseek 2,kernel/syscalls:sys_enter_getsid"
    # BusyBox is static, so ftrail first says that it would not trace its children.
    equal "$(ftrail stat -x, -e syscalls:sys_enter_fcntl true 2>&1 | tail -1)" 0,kernel/syscalls:sys_enter_fcntl
    ftrail set tracing_on 1
    ftrail stat -a -e kmem:kmalloc -e syscalls:sys_enter_getsid calls 2>out
    has out "the whole live trail 'default'.*, and the kernel's events on the whole machine"
    has out '^ +2 +kernel/syscalls:sys_enter_getsid'
}

# shellcheck disable=SC2016
test_hist_triggers_count_and_pair_the_kernels_events() {
    ftrail record --probe 's:napped u64 us; long result' -R 'hist:keys=result if us >= 20000' \
        -e '!syscalls:sys_enter_lseek' -R 'hist:keys=fd:sort=fd if fd >= 103' \
        -e '!raw_syscalls:sys_enter' -R 'hist:keys=id.syscall,common_pid.execname' \
        -e '!kernel/kmem:kmalloc' -R 'hist:keys=call_site.sym-offset:vals=bytes_req' \
        -e '!kernel/sched:sched_process_exec' -R 'hist:keys=filename' \
        -e '!syscalls:sys_enter_clock_nanosleep' -R 'hist:keys=common_pid:t=common_timestamp.usecs' \
        -e '!syscalls:sys_exit_clock_nanosleep' \
        -R 'hist:keys=common_pid:us=common_timestamp.usecs-$t:onmatch(syscalls.sys_enter_clock_nanosleep).napped($us,ret)' calls
    ftrail report --hist | tr -s ' ' >out
    equal "$(grep '^{ fd' out | xargs)" "{ fd: 103 } hitcount: 1 { fd: 104 } hitcount: 1"
    equal "$(grep -Ec '^\{ id: sys_getsid \[124\], common_pid: calls \[ [0-9]+\] \} hitcount: 1$' out)" 2
    has out '^\{ filename: /bin/calls \} hitcount: 1$'
    has out '^\{ result: 0 \} hitcount: 1$'
    has out '^\{ call_site: \[f[0-9a-f]{15}\] [a-z_]+\+0x[0-9a-f]+/0x[0-9a-f]+ \} hitcount: [0-9]+ bytes_req: [1-9]'
}

# shellcheck disable=SC2016
test_hist_triggers_time_wakeups_in_a_live_trail() {
    ftrail run --probe 's:wakeup_latency u64 lat; pid_t pid; int prio' -R hist:keys=pid,prio \
        -e '!kernel/sched:sched_waking' -R 'hist:keys=$saved_pid:saved_pid=pid:ts0=common_timestamp.usecs if comm=="calls"' \
        -e '!kernel/sched:sched_switch' \
        -R 'hist:keys=next_pid:lat=common_timestamp.usecs-$ts0:onmatch(sched.sched_waking).wakeup_latency($lat,$saved_pid,next_prio)' \
        calls forever &
    wait_until sh -c "ftrail get events/synthetic/wakeup_latency/hist | grep -q 'pid: *$!, prio: *120 '"
    ftrail set events/syscalls/sys_enter_lseek/trigger 'hist:keys=fd if fd == 101'
    wait_until sh -c 'ftrail get events/syscalls/sys_enter_lseek/hist | grep -q "fd: *101 "'
    kill $!
}

# shellcheck disable=SC2016
test_hist_triggers_and_spans_refuse_what_would_be_wrong() {
    refused "no stack trace" ftrail record -e syscalls:sys_enter_lseek -R hist:keys=common_stacktrace touch ran
    refused "its fields are .*whence" ftrail record -e syscalls:sys_enter_lseek -R hist:keys=nosuch touch ran
    refused "sys_enter_lseek is fired from outside" ftrail record -e kmalloc -R hist:keys=common_pid:t=common_timestamp \
        -e syscalls:sys_enter_lseek -R 'hist:keys=common_pid:d=common_timestamp-$t' touch ran
    refused "cannot start or end a span" ftrail record --span 'seek=syscalls:sys_enter_lseek..syscalls:sys_exit_lseek' touch ran
}

test_every_event_can_be_converted() {
    equal "$(ftrail list --kernel --fields | grep -c ^kernel/)" "$(wc -l <$TRACING/available_events)"
}

test_bad_input_is_refused_before_the_program_starts() {
    refused "no event 'kernel/irq:irq_handler_entr' \(did you mean kernel/irq:irq_handler_entry" \
        ftrail record -e irq:irq_handler_entr touch ran
    refused "Field not found" ftrail record -e irq:irq_handler_entry -f 'nosuch == 1' touch ran
    refused "counter" ftrail record -C counter -e irq touch ran
    refused "cannot narrow the kernel's graph" ftrail record --kernel-graph -g main touch ran
    chmod 777 .
    refused "needs access to $TRACING; run as root" su nobody -c 'ftrail record -e kernel/irq touch ran'
    refused "needs access to $TRACING; run as root" su nobody -c 'ftrail record -p wakeup touch ran'
    refused "pid namespace" unshare -pf --mount-proc ftrail record -e irq touch ran
}

test_where_perf_is_forbidden_the_setting_is_named_and_the_rest_is_recorded() {
    chmod 777 .
    echo 3 >/proc/sys/kernel/perf_event_paranoid
    su nobody -c 'ftrail record -p function_graph -e sched,kmem story' 2>err
    has err "'sysctl kernel.perf_event_paranoid=2' allows it"
    placed >out
    has out '^allocates kmalloc'
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    su nobody -c 'ftrail record -p function_graph -e sched story'
    placed >out
    has out '^sleeps slept [0-9.]* m*s'
}

shows() {
    placed -t default | grep -q "$1"
}

test_a_live_trail_switches_them_through_its_files() {
    ftrail run -p function_graph calls forever &
    wait_until ftrail get events/syscalls/sys_enter_lseek/format >out
    has out 'field:unsigned int fd'
    ftrail set events/syscalls/sys_enter_lseek/filter 'fd == 101'
    ftrail set events/syscalls/sys_enter_lseek/enable 1
    equal "$(ftrail get events/syscalls/enable) $(ftrail get set_event)" "X kernel/syscalls:sys_enter_lseek"
    wait_until shows '^seeks sys_enter_lseek: fd: 0x0*65,'
    ! shows 'fd: 0x0*64,' || fail "the filter was not applied"

    ftrail set events/syscalls/sys_enter_getsid/trigger traceoff
    wait_until sh -c 'ftrail get tracing_on | grep -q 0'
    ftrail set events/syscalls/sys_enter_getsid/trigger '!traceoff'
    ftrail set tracing_on 1
    ftrail set -a set_event kernel/sched:sched_switch
    wait_until shows '^naps sched_switch: prev_comm=calls.*next_comm=[a-z]'
    ftrail set events/enable 0
    has_no_instance || fail "the instance outlived its last event"
    kill $!
}

test_the_kernels_graph_nests_under_the_call_that_entered_it() {
    # An emulated collector cannot keep up with the graph, so the program runs only while the collector has nothing to do.
    YIELDING=1 taskset 1 ftrail record -b 16384 --kernel-graph calls
    placed >out
    has out '^asks __x64_sys_getsid \[kernel\]\(\)'
    has out '^opens do_filp_open \[kernel\]\(\) \{'
    has out '^naps schedule \[kernel\]\(\) \{'
    equal "$(grep -c 'sys_getsid' out)" "$(grep -c '^asks .*sys_getsid' out)"
    equal "$(ftrail profile --csv | awk -F, '$1 == "seeks" || $1 == "__x64_sys_lseek [kernel]" { print $2 }' | xargs)" "5 5"
}

test_an_overflow_that_takes_the_exec_leaves_what_follows() {
    taskset 1 flood ftrail stat -x, -e syscalls:sys_enter_sendto,syscalls:sys_enter_lseek flood 2>out
    has out 'the kernel dropped'
    has out '^6,kernel/syscalls:sys_enter_lseek'
}

test_an_overflow_that_takes_a_threads_birth_leaves_its_wakeups() {
    taskset 1 flood ftrail record -p wakeup_rt -e syscalls:sys_enter_sendto -f 'fd == 0' flood 2>err
    has err ' [1-9][0-9]* records lost'
    ftrail report >out
    has out 'task: flood-[0-9]+ .*rt_prio:10\)'
}

test_the_selftest_passes_with_the_wakeup_tracers() {
    ftrail doctor --selftest >out || fail "$(cat out)"
    has out '^passed +wakeup '
    has out '^passed +wakeup_rt '
}

test_yama_is_named_with_its_cure() {
    echo 1 >/proc/sys/kernel/yama/ptrace_scope
    su nobody -c 'cd /tmp; ftrail-selftest endless & sleep 1; ftrail record -o /dev/null -P $!; kill $!; ftrail doctor' >out 2>&1 || true
    echo 0 >/proc/sys/kernel/yama/ptrace_scope
    has out 'Yama forbids attaching.*ptrace_scope is 1.*CAP_SYS_PTRACE'
    has out '^missing +ptrace .*ptrace_scope is 1'
}

test_wakeup_keeps_the_worst_delay() {
    ftrail record -p wakeup calls 2>err
    ftrail report >out
    local us
    us=$(sed -n 's/.*longest wakeup took \([0-9]*\) us.*/\1/p' err)
    has out "^# latency: $us us"
    has out '^#    \| task: calls-[0-9]+ \(uid:0 nice:0 policy:0 rt_prio:0\)'
    has out ' 0us.: +[0-9]+: *-?[0-9]+:R   \+ \[00[01]\] +[0-9]+:120:R '
    tail -1 out >last
    has last ':[RS] ==> \[00[01]\] +[0-9]+:120:R calls$'
    local shown
    shown=$(sed 's/.* \([0-9]*\)us.:.*/\1/' last)
    [ $((100 * (shown > us ? shown - us : us - shown))) -le $((us + 100)) ] || fail "$shown us against $us us"
}

has_latency() {
    [ "$(ftrail get tracing_max_latency)" -gt 0 ]
}

test_wakeup_rt_counts_real_time_threads_alone() {
    ftrail run -p wakeup_rt calls
    equal "$(ftrail get tracing_max_latency)" 0
    PRIORITY=1 ftrail run calls forever &
    wait_until has_latency
    ftrail get trace >out
    has out "task: calls-$! \(uid:0 nice:0 policy:1 rt_prio:10\)"
    has out ": 89:R calls$"
    kill $!
}

test_the_instance_goes_after_a_kill() {
    ftrail record -e irq sleep 30 &
    local recorder=$!
    wait_until has_instance
    kill -9 $recorder
    wait_until has_no_instance

    ftrail set set_event irq
    kill "$(collector_pid)"
    wait_until has_no_collector
    has_no_instance || fail "the collector left it"
    ftrail set set_event irq
    kill -9 "$(collector_pid)"
    has_instance || fail "there was nothing to remove"
    wait_until has_no_collector
    ftrail record true
    has_no_instance || fail "the next run left it"
}

run_test() {
    local start directory=/tmp/$number
    start=$(date +%s)
    mkdir "$directory"
    (
        cd "$directory" || exit
        set -e
        "$1"
    ) >/tmp/log 2>&1
    local status=$?
    for trail in $(ftrail ls | cut -d' ' -f1); do
        ftrail rm "$trail"
    done
    if [ -e $TRACING/instances ]; then
        has_no_instance || { echo "it left an instance behind" >>/tmp/log && status=1; }
        top_level | diff /tmp/top_level - >>/tmp/log || status=1
    fi
    [ $status = 0 ] || printf 'not '
    echo "ok $number $(echo "${1#test_}" | tr _ ' ') in $(($(date +%s) - start)) s"
    [ $status = 0 ] || sed 's/^/# /' /tmp/log
}

number=0
# shellcheck disable=SC2013
for name in $(sed -n 's/^\(test_[a-z_]*\)() {$/\1/p' "$0"); do
    if echo "$name" | grep -Eq -- "$(cat /wanted)|without_tracefs"; then
        number=$((number + 1))
        run_test "$name"
    fi
    # The first test has a kernel that nobody has touched.
    if [ ! -e $TRACING/instances ]; then
        mount -t tracefs nodev $TRACING
        top_level >/tmp/top_level
    fi
done
echo "1..$number"
