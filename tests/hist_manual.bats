#!/usr/bin/env bats
# The worked examples of the kernel's Documentation/trace/histogram.rst, in its order. Only the names of events and
# programs are changed; hist/machine.c has the events.
# shellcheck disable=SC2016,SC2154

load helpers
load live/helpers
load hist/helpers

@test "kmalloc: keys, modifiers, sorting and several values" {
    start_machine
    put alloc 'hist:key=call_site:val=bytes_req.buckets=32'
    tell allocate
    equal "$(listed alloc)" 'hist:keys=call_site:vals=hitcount,bytes_req:sort=hitcount:size=2048 [active]'
    matches "$(rows alloc)" $'^\\{ call_site: [0-9]+ } hitcount: 1 bytes_req: 4000\n\\{ call_site: [0-9]+ } hitcount: 4 bytes_req: 40$'
    put alloc '!hist:key=call_site:val=bytes_req'
    equal "$(listed alloc)$(table alloc)" ""

    add alloc 'hist:key=call_site.hex:val=bytes_req'
    add alloc 'hist:key=call_site.sym:val=bytes_req'
    add alloc 'hist:key=call_site.sym:val=bytes_req:sort=bytes_req.descending'
    add alloc 'hist:key=call_site.sym-offset:val=bytes_req:sort=bytes_req.descending'
    add alloc 'hist:keys=call_site.sym:values=bytes_req,bytes_alloc:sort=bytes_alloc.descending'
    tell allocate
    equal "$(rows alloc | sed -E 's/: [0-9a-f]{6,} /: HEX /')" '{ call_site: HEX } hitcount: 1 bytes_req: 4000
{ call_site: HEX } hitcount: 4 bytes_req: 40
{ call_site: load_page } hitcount: 1 bytes_req: 4000
{ call_site: copy_name } hitcount: 4 bytes_req: 40
{ call_site: load_page } hitcount: 1 bytes_req: 4000
{ call_site: copy_name } hitcount: 4 bytes_req: 40
{ call_site: load_page+OFFSET } hitcount: 1 bytes_req: 4000
{ call_site: copy_name+OFFSET } hitcount: 4 bytes_req: 40
{ call_site: load_page } hitcount: 1 bytes_req: 4000 bytes_alloc: 4032
{ call_site: copy_name } hitcount: 4 bytes_req: 40 bytes_alloc: 256'

    put alloc 'hist:keys=common_stacktrace:values=bytes_req,bytes_alloc:sort=bytes_alloc'
    tell allocate
    equal "$(table alloc | stacks)" '{ common_stacktrace: allocate copy_name allocations main } hitcount: 1 bytes_req: 10 bytes_alloc: 64
{ common_stacktrace: allocate copy_name open_file allocations main } hitcount: 3 bytes_req: 30 bytes_alloc: 192
{ common_stacktrace: allocate load_page allocations main } hitcount: 1 bytes_req: 4000 bytes_alloc: 4032'
}

@test "system calls: execname, syscall, compound keys and a filter" {
    start_machine
    add sys_enter 'hist:key=common_pid.execname:val=count:sort=count.descending'
    add sys_enter 'hist:key=id.syscall:val=hitcount'
    add sys_enter 'hist:key=id.syscall,common_pid.execname:val=hitcount:sort=id,hitcount'
    add sys_enter 'hist:key=id.syscall,common_pid.execname:val=hitcount:sort=id,hitcount if id == 16'
    add sys_enter 'hist:key=common_pid.execname,size:val=hitcount:sort=common_pid,size'
    tell calls ab, calls wxyz
    equal "$(listed sys_enter | tail -2)" \
        'hist:keys=id.syscall,common_pid.execname:vals=hitcount:sort=id.syscall,hitcount:size=2048 if id == 16 [active]
hist:keys=common_pid.execname,size:vals=hitcount:sort=common_pid.execname,size:size=2048 [active]'
    equal "$(rows sys_enter | head -2)" '{ common_pid: wxyz } hitcount: 3 count: 108
{ common_pid: ab } hitcount: 3 count: 104'
    # The rest is sorted, since the numbers of system calls depend on the CPU, and thread ids may wrap.
    equal "$(rows sys_enter | sed -E '1,2d; s/ \[ ?[0-9]+\]//' | LC_ALL=C sort -u)" '{ common_pid: ab, size: 100 } hitcount: 1
{ common_pid: ab, size: 2 } hitcount: 2
{ common_pid: wxyz, size: 100 } hitcount: 1
{ common_pid: wxyz, size: 4 } hitcount: 2
{ id: sys_ioctl } hitcount: 2
{ id: sys_ioctl, common_pid: ab } hitcount: 1
{ id: sys_ioctl, common_pid: wxyz } hitcount: 1
{ id: sys_read } hitcount: 4
{ id: sys_read, common_pid: ab } hitcount: 2
{ id: sys_read, common_pid: wxyz } hitcount: 2'
}

@test "a string key, with pause and cont" {
    start_machine
    put fork 'hist:key=child_comm:val=hitcount:size=256'
    tell fork bash, fork sshd, fork bash
    add fork 'hist:key=child_comm:val=hitcount:size=256:pause'
    tell fork bash, fork emacs
    equal "$(table fork)" "# event histogram
#
# trigger info: hist:keys=child_comm:vals=hitcount:sort=hitcount:size=256 [paused]
#

{ child_comm: sshd                                               } hitcount:          1
{ child_comm: bash                                               } hitcount:          2

Totals:
    Hits: 3
    Entries: 2
    Dropped: 0"
    add fork 'hist:key=child_comm:val=hitcount:size=256:cont'
    tell fork emacs
    equal "$(table fork | totals) $(listed fork | grep -o '\[.*')" "4 3 0 [active]"
}

@test "enable_hist and disable_hist, then clear, and the same with enable_event" {
    start_machine
    put receive 'hist:key=common_stacktrace:vals=len:pause'
    put exec 'enable_hist:sim:receive if filename==/usr/bin/wget'
    put exit 'disable_hist:sim:receive if comm==wget'
    local download='receive 1 1, exec /bin/ls, receive 1 2, exec /usr/bin/wget, receive 1 40, exit ls, receive 1 60, exit wget, receive 1 4'
    tell "$download"
    matches "$(table receive)" $'\\[paused].*\n} hitcount: +2  len: +100\n'
    add receive 'hist:key=common_stacktrace:vals=len:clear'
    equal "$(table receive | totals) $(listed receive | grep -o '\[.*')" "0 0 0 [paused]"
    add exec 'enable_event:sim:receive if filename==/usr/bin/wget'
    add exit 'disable_event:sim:receive if comm==wget'
    equal "$(listed exec)" 'enable_event:sim:receive:unlimited if filename=="/usr/bin/wget"
enable_hist:sim:receive:unlimited if filename=="/usr/bin/wget"'
    tell "$download"
    equal "$(table receive | totals) $(taken | xargs)" "2 1 0 receive: len=40 receive: len=60"
}

@test "several tables on one event, and named tables" {
    start_machine
    add receive 'hist:keys=skbaddr.hex:vals=len if len < 0'
    add receive 'hist:keys=skbaddr.hex:vals=len if len > 4096'
    add receive 'hist:keys=skbaddr.hex:vals=len if len == 256'
    add receive 'hist:keys=skbaddr.hex:vals=len'
    add receive 'hist:keys=len:vals=common_preempt_count'
    tell receive 0xa0 256, receive 0xb0 5000, receive 0xb0 256
    equal "$(table receive | totals | paste -sd,)" "0 0 0,1 1 0,2 2 0,3 2 0,3 2 0"
    equal "$(rows receive | tail -1)" "{ len: 256 } hitcount: 2 common_preempt_count: 0"
    matches "$(table receive)" $'Dropped: 0\n\n\n# event histogram\n'

    put receive 'hist:name=foo:keys=skbaddr.hex:vals=len'
    put rx 'hist:name=foo:keys=skbaddr.hex:vals=len'
    tell receive 0xa0 1, rx 0xa0 2, rx 0xb0 4
    equal "$(table rx)" "$(table receive)"
    equal "$(listed rx)" 'hist:name=foo:keys=skbaddr.hex:vals=hitcount,len:sort=hitcount:size=2048 [active]'
    equal "$(rows rx)" $'{ skbaddr: b0 } hitcount: 1 len: 4\n{ skbaddr: a0 } hitcount: 2 len: 3'

    put fork 'hist:name=bar:key=common_stacktrace:val=hitcount'
    put rx 'hist:name=bar:key=common_stacktrace:val=hitcount'
    tell fork a, rx 1 1, rx 1 1
    equal "$(table fork | totals) $(table receive | totals)" "3 2 0 3 2 0"
}

@test "variables and expressions" {
    start_machine
    local trigger
    for trigger in 'hist:keys=next_pid:vals=$ts0:ts0=common_timestamp' 'hist:timer_pid=common_pid:key=timer_pid' \
        'hist:keys=next_pid:ts1=common_timestamp' 'hist:keys=next_pid:vals=$ts0,$b:ts0=common_timestamp,b=prev_pid' \
        'hist:keys=next_pid:ts0=common_timestamp,b=prev_pid:vals=$ts0,$b' 'hist:keys=next_pid:ts0=common_timestamp:b=prev_pid' \
        'hist:keys=next_pid:timestamp_secs=common_timestamp/1000000'; do
        put change "$trigger"
        tell change a 5 7
        equal "$trigger $(table change | totals)" "$trigger 1 1 0"
    done
    put change 'hist:keys=next_pid:us_per_sec=1000000'
    add change 'hist:keys=next_pid:timestamp_secs=common_timestamp/$us_per_sec'
    tell change a 5, change a 5
    equal "$(table change | totals | paste -sd,)" "2 1 0,2 1 0"

    # A variable that arithmetic has read is unset, so the second change finds nothing.
    put waking 'hist:keys=pid:ts0=common_timestamp'
    put change 'hist:keys=next_pid:wakeup_lat=common_timestamp-$ts0:switchtime_lat=prev_pid'
    put exit 'hist:key=pid:wakeupswitch_lat=$wakeup_lat+$switchtime_lat:vals=$wakeupswitch_lat'
    tell waking a 5, nap 2, change a 5 1000000000, change a 5, change a 6, exit a 5, exit a 5
    matches "$(rows change) $(rows exit)" '^\{ next_pid: 5 } hitcount: 1 \{ pid: 5 } hitcount: 1 wakeupswitch_lat: ([0-9]+)$'
    ((BASH_REMATCH[1] >= 1002000000 && BASH_REMATCH[1] < 21000000000))
}

@test "onmatch generates a synthetic event, in both spellings" {
    start_machine
    ftrail set -a synthetic_events 'wakeup_new_test pid_t pid'
    put synthetic/wakeup_new_test 'hist:keys=pid:sort=pid'
    put waking 'hist:keys=$testpid:testpid=pid:onmatch(sim.waking).wakeup_new_test($testpid) if comm=="cyclictest"'
    tell waking cyclictest 9, waking other 8
    put waking 'hist:keys=$testpid:testpid=pid:onmatch(sim.waking).trace(wakeup_new_test,$testpid) if comm=="cyclictest"'
    tell waking cyclictest 9, waking cyclictest 7
    equal "$(listed waking)" \
        'hist:keys=pid:vals=hitcount:testpid=pid:sort=hitcount:size=2048:onmatch(sim.waking).trace(wakeup_new_test,$testpid) if comm=="cyclictest" [active]'
    equal "$(rows synthetic/wakeup_new_test)" $'{ pid: 7 } hitcount: 1\n{ pid: 9 } hitcount: 2'
}

@test "wakeup latency, exactly, in powers of two and in buckets" {
    start_machine
    ftrail set -a synthetic_events 'wakeup_latency u64 lat; pid_t pid; int prio'
    add waking 'hist:keys=$saved_pid:saved_pid=pid:ts0=common_timestamp.usecs if comm=="cyclictest"'
    add change 'hist:keys=next_pid:wakeup_lat=common_timestamp.usecs-$ts0:onmatch(sim.waking).wakeup_latency($wakeup_lat,$saved_pid,next_prio) if next_comm=="cyclictest"'
    add synthetic/wakeup_latency 'hist:keys=pid,prio,lat:sort=pid,lat'
    add synthetic/wakeup_latency 'hist:keys=pid,prio,lat.log2:sort=lat'
    add synthetic/wakeup_latency 'hist:keys=pid,prio,lat.buckets=10:sort=lat'
    ftrail set set_event waking change
    tell waking cyclictest 44, nap 5, change cyclictest 44, change cyclictest 44, waking other 45, change other 45
    matches "$(rows synthetic/wakeup_latency | xargs)" \
        '^\{ pid: 44, prio: 19, lat: ([0-9]+) } hitcount: 1 \{ pid: 44, prio: 19, lat: ~ 2\^([0-9]+) } hitcount: 1 \{ pid: 44, prio: 19, lat: ~ ([0-9]+)0-([0-9]+)9 } hitcount: 1$'
    local lat=${BASH_REMATCH[1]} power=$((1 << BASH_REMATCH[2])) apart
    ((lat >= 5000 && lat <= power && lat > power / 2 && BASH_REMATCH[3] == lat / 10 && BASH_REMATCH[4] == lat / 10))
    # The trace's own times agree. The thread may have been preempted between the two reads of the clock.
    apart=$(ftrail get trace | grep -oP '\d+\.\d{6}(?=: )' | head -2 | tr -d . | xargs | awk '{ print $2 - $1 }')
    ((apart > lat / 2 && apart < 2 * lat))
}

@test "a stack trace goes through a variable and a synthetic event into a key" {
    start_machine
    ftrail set dynamic_events 's:block_lat pid_t pid; u64 delta; unsigned long[] stack;'
    add change 'hist:keys=next_pid:ts=common_timestamp.usecs,st=common_stacktrace  if prev_state == 2'
    add change 'hist:keys=prev_pid:delta=common_timestamp.usecs-$ts,s=$st:onmax($delta).trace(block_lat,prev_pid,$delta,$s)'
    ftrail set events/synthetic/block_lat/enable 1
    put synthetic/block_lat 'hist:keys=delta.buckets=100,stack.stacktrace:sort=delta'
    tell change a 5 4 2, nap 1, change b 6 5 0
    matches "$(ftrail get trace)" $'block_lat: pid=5 delta=[0-9]+ stack=STACK:[^\n]*=> schedule'
    matches "$(table synthetic/block_lat)" $'\n\\{ delta: ~ [0-9]+00-[0-9]+99, stack.stacktrace         schedule\\+0x[^\n]*\n         [a-z].*\n} hitcount: +1\n'
}

@test "onmax saves fields, and takes a snapshot" {
    start_machine
    ftrail set events/sim/enable 1
    add waking 'hist:keys=pid:ts0=common_timestamp.usecs if comm=="cyclictest"'
    add change 'hist:keys=next_pid:wakeup_lat=common_timestamp.usecs-$ts0:onmax($wakeup_lat).save(next_comm,prev_pid,prev_prio,prev_comm) if next_comm=="cyclictest"'
    tell waking cyclictest 5, nap 2, change cyclictest 5 77
    matches "$(table change)" $'\n\\{ next_pid:          5 } hitcount:          1\n\tmax: [ 0-9]{10}  next_comm: cyclictest {24}prev_pid:         77  prev_prio:        120  prev_comm: task77 {26}\n'

    put change 'hist:keys=next_pid:wakeup_lat=common_timestamp.usecs-$ts0: onmax($wakeup_lat).save(next_prio,next_comm,prev_pid,prev_prio, prev_comm):onmax($wakeup_lat).snapshot() if next_comm=="cyclictest"'
    # The first of these wakeups spans the second, so it is sure to be the longer.
    tell waking cyclictest 7, waking cyclictest 6, nap 1, change cyclictest 6 1, nap 1, change cyclictest 7 2, fork later
    matches "$(table change)" $'max: +([0-9]+)  next_prio: +19  next_comm: cyclictest +prev_pid: +2 [^\n]*\n
Snapshot taken \\(see tracing/snapshot\\).  Details:
\ttriggering value \\{ onmax\\(\\$wakeup_lat\\) }: +([0-9]+)\ttriggered by event with key: \\{ next_pid:          7 }\n\nTotals'
    equal "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
    equal "$(ftrail get snapshot | bare | tail -1)" "change: prev_pid=2 next_pid=7"
}

@test "onchange saves fields, and takes a snapshot" {
    start_machine
    ftrail set events/sim/enable 1
    add tcp_probe 'hist:keys=dport:cwnd=snd_cwnd: onchange($cwnd).save(snd_wnd,srtt,rcv_wnd): onchange($cwnd).snapshot()'
    tell tcp 80 10 1, tcp 443 10 2, tcp 80 10 3, tcp 443 4 4, tcp 443 4 5
    equal "$(rows tcp_probe)" '{ dport: 80 } hitcount: 2
changed: 10 snd_wnd: 1000 srtt: 1 rcv_wnd: 7
{ dport: 443 } hitcount: 3
changed: 4 snd_wnd: 400 srtt: 4 rcv_wnd: 7
Snapshot taken (see tracing/snapshot). Details:
triggering value { onchange($cwnd) }: 4 triggered by event with key: { dport: 443 }'
    equal "$(ftrail get snapshot | bare | paste -sd,)" \
        "tcp_probe: dport=443 snd_cwnd=10,tcp_probe: dport=80 snd_cwnd=10,tcp_probe: dport=443 snd_cwnd=4"
}

# The kernel's manual has its program write to trace_marker. Here the shell does, so that one thread writes both.
@test "a latency between two writes to trace_marker, and from an event to such a write" {
    needs_fuse
    start_machine
    mkdir tracing
    cat >script <<'END'
ftrail mount tracing
trap 'umount -l "$OLDPWD/tracing"' EXIT
cd tracing
echo 'latency u64 lat' > synthetic_events
echo 'hist:keys=common_pid:ts0=common_timestamp.usecs if buf == "start"' > events/ftrace/print/trigger
echo 'hist:keys=common_pid:lat=common_timestamp.usecs-$ts0:onmatch(ftrace.print).latency($lat) if buf == "end"' >> events/ftrace/print/trigger
echo 'hist:keys=lat,common_pid:sort=lat' > events/synthetic/latency/trigger
echo -n start > trace_marker; sleep 0.01; echo -n end > trace_marker; echo -n end > trace_marker
grep '^{' events/synthetic/latency/hist

echo > events/ftrace/print/trigger
echo 'hist:keys=pid:ts0=common_timestamp.usecs' > events/sim/waking/trigger
echo 'hist:keys=common_pid:lat=common_timestamp.usecs-$ts0:onmatch(sim.waking).latency($lat) if buf == "end"' > events/ftrace/print/trigger
echo 'hist:keys=lat,common_pid:sort=lat' > events/synthetic/latency/trigger
tell waking cyclictest $$, nap 10; echo -n end > trace_marker
grep '^{' events/synthetic/latency/hist
echo $$
END
    export -f tell
    local row='\{ lat: +[0-9]{5,8}, common_pid: +([0-9]+) } hitcount: +1'$'\n'
    matches "$(orders=$orders answers=$answers unshare -rm bash -e script)" "^$row$row([0-9]+)$"
    equal "${BASH_REMATCH[1]} ${BASH_REMATCH[2]}" "${BASH_REMATCH[3]} ${BASH_REMATCH[3]}"
}
