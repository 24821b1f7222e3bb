#!/usr/bin/env bats
# The control files on a real FUSE mount, and "ftrail shell". Every mount is in a private namespace.
# shellcheck disable=SC2016,SC2154

load helpers
load live/helpers

check_recipe() {
    matches "$(bare <"$1")" $'handle_request\\(\\) \\{\n  parse_request[^\n]*\n(    [^\n]*\n  \\}\n)?  carry_out\\(\\) \\{
    find_bucket\\(\\);\n  \\}\n  /\\* server_reply: verb=PUT key=key[0-9]+ status=200 \\*/\n\\}'
    equal "$(wc -l <"$1")" 2000
}

# Sets $open_directory up, for a user who cannot reach the checkout.
prepare_for_nobody() {
    open_directory=$(mktemp -d)
    cp "$BUILD/ftrail" "$BUILD/libftrail.so.0" "$ROOT/tests/live/recipe.sh" server client "$open_directory"
    chown nobody "$open_directory" "$FTRAIL_DIR"
    cd "$open_directory" || return
    PATH=$PWD:$PATH
}

# with_open_fuse COMMAND...: as nobody, with /dev/fuse open to all, as udev makes it.
with_open_fuse() {
    mkdir -p devices
    unshare -m bash -ec 'mount -t tmpfs none devices; mknod -m 666 devices/fuse c 10 229
        mount --bind devices/fuse /dev/fuse; exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@"' - "$@"
}

# It writes to none of the kernel's files, so a failure here harms nothing.
@test "nothing in the shell reaches the kernel's tracing or sysctls" {
    needs_fuse
    cat >attempts <<'EOF2'
equal() { [[ $1 == "$2" ]] || { echo "'$1' is not '$2'"; exit 1; }; }
equal "$(stat -fc %T /sys/kernel/tracing /sys/kernel/debug/tracing | xargs)" "fuseblk fuseblk"
equal "$(grep -w tracefs /proc/mounts | cut -d' ' -f2)" /sys/kernel/tracing
equal "$(stat -fc %T /proc/sys/kernel/ftrace_enabled /proc/sys/kernel/kptr_restrict | xargs)" "tmpfs tmpfs"
equal "$(find -L /proc/sys/kernel/{pid_max,printk} /proc/sys/vm/swappiness -writable)" ""
equal "$(cat /proc/sys/kernel/ostype)" Linux
mkdir -p spare
! mount -t tmpfs none spare 2>/dev/null || exit 2
! umount /proc/sys/kernel 2>/dev/null || exit 3
! unshare -rm umount /proc/sys/kernel 2>/dev/null || exit 4
! ls "/proc/$OUTSIDE/root/" >/dev/null 2>&1 || exit 5
for place in $(awk '$3 ~ /^(tracefs|debugfs)$/ { print $2, "/sys/kernel/.real" substr($2, 12) }' /proc/self/mounts); do
    [[ $(stat -fc %T "$place" 2>/dev/null) != @(tracefs|debugfs) ]] || exit 6
done
EOF2
    OUTSIDE=$BASHPID ftrail shell bash attempts
}

@test "the files behave as the kernel's do" {
    needs_fuse
    start_puppet
    mkdir tracing
    export -f tell
    CPU=$(first_cpu) orders=$orders answers=$answers unshare -rm bash -ec 'ftrail mount tracing; trap "umount -l $PWD/tracing" EXIT; cd tracing; "$1" "$OLDPWD"' - \
        "$ROOT/tests/live/replay_transcript.sh" <"$ROOT/tests/live/transcript.txt" >replayed
    diff "$ROOT/tests/live/transcript.txt" replayed
}

@test "a close takes effect before the next write from outside the mount" {
    needs_fuse
    start_puppet
    in_background bash -c 'while :; do :; done'
    ftrail shell bash -ec 'cd /sys/kernel/tracing
        for _ in {1..100}; do
            : >set_ftrace_filter; ftrail set -a set_ftrace_filter vfs_read; [[ $(<set_ftrace_filter) == vfs_read ]]
            : <trace_pipe; ftrail set current_tracer function; echo nop >current_tracer; echo vfs_open >set_ftrace_filter
        done'
}

@test "the recipe steers a busy server, in the shell and on a mount" {
    needs_fuse
    build_server
    start_busy_server
    ftrail shell "$ROOT/tests/live/recipe.sh" /sys/kernel/debug/tracing >seen
    check_recipe seen
    ftrail reset
    mkdir tracing
    in_namespace "ftrail mount tracing; '$ROOT/tests/live/recipe.sh' tracing; umount -l tracing" >seen
    check_recipe seen
    server_is_well
}

@test "the recipe works for an ordinary user, who is told what is missing otherwise" {
    needs_root
    needs_fuse
    needs fusermount3
    build_server
    prepare_for_nobody
    ftrail() { exec setpriv --reuid=65534 --regid=65534 --clear-groups ./ftrail "$@"; }
    start_busy_server
    with_open_fuse ./ftrail shell ./recipe.sh /sys/kernel/tracing >seen
    check_recipe seen
    # Without an unmount, the mount's server ends with the trail.
    with_open_fuse bash -ec 'mkdir tracing; ./ftrail mount tracing; ./recipe.sh tracing
        [[ ! -e /etc/mtab ]] || fusermount3 -uz tracing' >seen
    check_recipe seen
    server_is_well
    run -1 unshare -m bash -ec 'mknod -m 600 devices/shut c 10 229; mount --bind devices/shut /dev/fuse
        setpriv --reuid=65534 --regid=65534 --clear-groups ./ftrail mount tracing'
    matches "$output" "cannot use /dev/fuse: Permission denied; .*'ftrail get' and 'ftrail set'"
    [[ -e /etc/mtab ]] || skip "all passed but fusermount3 -u, which needs /etc/mtab"
}

@test "trace_pipe shows a record from a thread that then sleeps, and a killed mount harms nobody" {
    needs_fuse
    start_puppet ftrail run -e queue_switch
    ftrail set trace
    mkdir tracing
    run -0 unshare -rm bash -ec "$(declare -f tell wait_until fail); orders=$orders answers=$answers"'
        ftrail mount -f tracing & mount=$!
        wait_until test -e tracing/trace
        exec 9<tracing/trace_pipe
        (sleep 0.2; tell switch 5) &
        read -r -t 10 -u 9 line; echo "$line"
        kill -9 $mount; wait $mount || true
        exec 9<&-
        ! ftrail mount tracing'
    matches "$output" "queue_switch: prev_pid=5.*an earlier mount has died there"
    ftrail set current_tracer function
    tell switch 6
    equal "$(taken)" "queue_switch: prev_pid=6"
}

@test "a mount ends with its trail, also after a request was withdrawn" {
    needs_fuse
    gcc -shared -fPIC "$ROOT/tests/live/withdrawn_request.c" -o withdrawn.so
    start_puppet
    mkdir tracing
    unshare -rm bash -ec "$(declare -f wait_until fail)"'
        timeout -s KILL 20 env LD_PRELOAD=./withdrawn.so ftrail mount -f tracing & mount=$!
        wait_until test -e tracing/trace
        sleep 0.1
        rm -r "${FTRAIL_DIR:?}"/*
        wait $mount'
}

@test "trace-cmd lists, starts, stops, shows, extracts and records" {
    needs_fuse
    needs trace-cmd
    build_server
    start_busy_server
    ftrail shell bash -ec '
        trace-cmd list -t >tracers; trace-cmd list -e >events; trace-cmd list -f >functions
        trace-cmd start -p function -l parse_request -e server_reply -f "status == 200"
        ./client socket 10
        trace-cmd stop
        trace-cmd show | sed -n 1,200p >shown
        trace-cmd extract -o extracted.dat
        trace-cmd reset
        trace-cmd record -o recorded.dat -p function_graph -g handle_request -e server \
            sh -c "echo from a script >/sys/kernel/tracing/trace_marker; ./client socket 1000"
        trace-cmd report -i extracted.dat >extracted; trace-cmd report -i recorded.dat >recorded'
    server_is_well
    equal "$(xargs <tracers) $(grep -c '^server:server_reply$' events) $(grep -cx handle_request functions)" \
        "$(ftrail get available_tracers | sed 's/^wakeup_rt wakeup //') 1 1"
    matches "$(<shown)" "parse_request <-handle_request"
    matches "$(head -200 extracted)" "server-[0-9]+ .* function: +parse_request"
    matches "$(head -200 extracted)" "server_reply: +verb=GET key=key[0-9]+ status=200"
    (($(grep -c 'funcgraph_entry: .*|  handle_request() {' recorded) >= 2000))
    grep -qE 'funcgraph_entry: +[0-9.]+ us +\| +find_bucket\(\);' recorded
    grep -q 'tracing_mark_write: from a script' recorded
}

@test "trace-cmd sets triggers, takes snapshots, and reads stacks and hwlat" {
    needs_fuse
    needs trace-cmd
    build_server
    start_busy_server
    CPU=$(first_cpu) ftrail shell bash -ec '
        trace-cmd stack --start; ./client socket 10; trace-cmd stack --stop; trace-cmd stack >deepest
        trace-cmd start -e server_reply -R "stacktrace:3 if status == 200"; ./client socket 10
        trace-cmd snapshot -s; trace-cmd snapshot | sed -n 1,2000p >snapshot
        trace-cmd reset; cat /sys/kernel/tracing/events/server/server_reply/trigger >triggers
        # A recorder of trace-cmd that has not started when the command ends reads nothing.
        trace-cmd record -o stacks.dat -e server_reply -R stacktrace:2 sh -c "./client socket 10; sleep 0.5"
        trace-cmd report -i stacks.dat | sed -n 1,2000p >stacks
        printf "%x\n" $((1 << CPU)) >/sys/kernel/tracing/hwlat_detector/cpumask
        echo counters >/sys/kernel/tracing/hwlat_detector/method; echo 50000 >/sys/kernel/tracing/hwlat_detector/width
        echo 1 >/sys/kernel/tracing/tracing_thresh
        trace-cmd record -o hwlat.dat -p hwlat sleep 0.5; trace-cmd report -i hwlat.dat >hwlat'
    server_is_well
    matches "$(<deepest)" "Depth +Size +Location.* handle_request\+0x"
    matches "$(<snapshot)" $'<stack trace>\n => handle_request\n'
    matches "$(<triggers)" "Available triggers"
    matches "$(<stacks)" $'kernel_stack: +<stack trace >\n=> handle_request'
    matches "$(<hwlat)" $'hwlat: +cnt:1\tts:'
}

@test "the shell passes on its command's status and signals" {
    needs_fuse
    run -3 ftrail shell -t other -- sh -c 'echo $FTRAIL_NAME; exit 3'
    equal "$output" other
    run -127 ftrail shell nosuch
    in_background ftrail shell sh -c 'touch ready; exec sleep 60'
    wait_until test -e ready
    kill $!
    local status=0
    wait $! || status=$?
    equal "$status" 143
}

@test "a write that a process does not follow fails, and stands" {
    needs_fuse
    start_puppet
    tell confine
    run -0 ftrail shell -- bash -c 'cd /sys/kernel/tracing
        { echo vfs_read; echo vfs_open; } >set_ftrace_filter; echo 0 >tracing_on && sort set_ftrace_filter'
    matches "$output" $'Operation now in progress\n.*Operation now in progress\nvfs_open\nvfs_read$'
}
