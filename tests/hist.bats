#!/usr/bin/env bats
# Hist triggers: their files, errors, flags and saved tables, and many writers at once. hist_manual.bats has the rest.
# shellcheck disable=SC2016,SC2154

load helpers
load live/helpers
load hist/helpers

build_crowd() {
    with_events gcc crowd "$SITES" "$ROOT/tests/hist/crowd.c"
}

# Besides its main thread and the control thread, it has one that hits keys.
has_threads() {
    local threads=("/proc/$1/task"/*)
    ((${#threads[@]} > 2))
}

is_still() {
    ! grep -qsE '^State:\s[RSD]' "/proc/$1/task"/*/status
}

# record_machine ORDERS FLAG...: what record has said is in the file "said".
record_machine() {
    ftrail record "${@:2}" "$BATS_FILE_TMPDIR/machine" <<<"$1" >/dev/null 2>said
}

saved_rows() {
    read_through squeeze -- report --hist "$@"
}

# A table with every letter and digit of its rows blanked out, so that only their columns are left.
columns() {
    sed -E '/^\{/ { s/\[[0-9a-f]{6,}\]/[]/; s/[a-z_]+: /:/g; s/[[:alnum:]_]/ /g }; s/^(    [A-Za-z]+: ).*/\1/' | uniq
}

@test "a table is laid out as the kernel's is" {
    start_machine
    put alloc 'hist:keys=call_site.sym:vals=bytes_req,bytes_alloc:sort=bytes_req.descending'
    tell allocate
    equal "$(table alloc | columns)" "$(columns <"$REFERENCE/hist-kmalloc.txt")"
    put alloc 'hist:keys=common_pid.execname,bytes_req.log2'
    tell allocate
    equal "$(table alloc | columns)" "$(columns <"$REFERENCE/hist-execname-log2.txt")"
    equal "$(rows alloc)" $'{ common_pid: puppet, bytes_req: ~ 2^12 } hitcount: 1\n{ common_pid: puppet, bytes_req: ~ 2^4 } hitcount: 4'
}

@test "shares, bars, hexadecimal sums, and negative and real numbers" {
    start_machine
    add receive 'hist:keys=skbaddr:vals=hitcount.percent,len.graph,len.hex:nohitcount:sort=len.descending if len > 0'
    add receive 'hist:keys=len.buckets=10,cost:vals=len,half=len/2:sort=len' 2>/dev/null && fail "a value takes no name"
    add rx 'hist:keys=len.buckets=10,cost:vals=len/2,3*-len:sort=len.buckets=10'
    tell receive 1 40, receive 2 5, receive 2 5, rx 0 7, rx 0 -10, rx 0 -11
    equal "$(table receive | grep '^{')" \
        '{ skbaddr:          1 }  hitcount (%):  33.33  len: ####################  len:         28
{ skbaddr:          2 }  hitcount (%):  66.66  len: #####                 len:          a'
    equal "$(rows rx)" '{ len: ~ -20--11, cost: -1.1 } hitcount: 1 len/2: -5 3*-(len): 33
{ len: ~ -10--1, cost: -1 } hitcount: 1 len/2: -5 3*-(len): 30
{ len: ~ 0-9, cost: 0.7 } hitcount: 1 len/2: 3 3*-(len): -21'
}

@test "the listing is a normal form, which adds and removes the same trigger" {
    start_machine
    ftrail set synthetic_events 'pair u64 first; char[] second'
    local written normal
    while IFS='|' read -r written normal; do
        put waking "$written"
        equal "$(listed waking)" "$normal [active]"
        put waking "$normal"
        equal "$(listed waking)" "$normal [active]"
        add waking "!$(listed waking)"
        equal "$(listed waking)" ""
    done <<'END'
hist:keys=pid:vals=(hitcount),$h,hitcount.buckets=7,prio:h=hitcount:sort=h|hist:keys=pid:vals=hitcount,prio:h=hitcount:sort=hitcount:size=2048
hist:key=pid:size=200|hist:keys=pid:vals=hitcount:sort=hitcount:size=256
hist: values = prio, hitcount : keys = comm, stacktrace :sort=prio.ascending,comm.descending|hist:keys=comm,common_stacktrace:vals=hitcount,prio:sort=prio,comm.descending:size=2048
hist:keys=pid:a=16-8-4-2:b=4+3*2-0x2,c=64/8/4/2|hist:keys=pid:vals=hitcount:a=2,b=8,c=1:sort=hitcount:size=2048
hist:keys=pid:a=(pid+1)*prio,b=-$a:vals=$b:sort=b:NOHC|hist:keys=pid:vals=$b:a=(pid+1)*prio,b=-($a):sort=$b:size=2048:nohitcount
hist:keys=pid:t=common_timestamp:onchange($t).pair($t,filename) if pid>1|hist:keys=pid:vals=hitcount:t=common_timestamp:sort=hitcount:size=2048:clock=global:onchange($t).pair($t,filename) if pid>1
END
    equal "$(ftrail get trace_clock | grep -o '\[.*]')" "[local]"
    put waking 'hist:keys=common_timestamp:clock=boot'
    equal "$(ftrail get trace_clock | grep -o '\[.*]')" "[boot]"
}

@test "a refusal is in error_log, with the kernel's words and a caret" {
    start_machine
    ftrail set synthetic_events 'pair u64 first; char[] second'
    add waking 'hist:keys=pid:ts=common_timestamp,name=comm'
    add exec 'hist:keys=pid:ts=common_timestamp'
    add rx 'hist:name=shared:keys=len'
    add receive 'hist:keys=len:own=len'
    local marked reason text before
    while IFS='|' read -r marked reason; do
        text=${marked/^/} before=${marked%%^*}
        add receive "$text" 2>/dev/null && fail "$text was accepted"
        equal "$(ftrail get error_log | tail -3 | sed '1s/^[^]]*] //')" "hist:sim:receive: error: $reason
  Command: $text
           ${before//?/ }^"
    done <<'END'
hist:keys=^nosuch|Couldn't find field
hist:vals=len^|No keys
hist:keys=len:^bogus|Unknown parameter
hist:keys=len,len,len,^len|Too many keys (Max = 3)
hist:keys=^marks|Invalid field type
hist:keys=len.^junk|Invalid field modifier
hist:keys=common_timestamp.usecs.^buckets=10|Invalid field modifier
hist:keys=len.log2.^hex|Invalid field modifier
hist:keys=len.^execname|Invalid field modifier
hist:keys=len.^buckets=0|Invalid field modifier
hist:keys=^len.percent|Invalid field modifier
hist:keys=len:vals=^len.log2|Invalid field modifier
hist:keys=len:vals=^cost|Invalid value type
hist:keys=len:size=^200000|Invalid size
hist:keys=len:^sort=|Empty assignment
hist:keys=len:^sort=len,|Empty sort field
hist:keys=len:sort=len,^junk|Sort field must be a key or a val
hist:keys=len:sort=len.^junk|Invalid sort modifier
hist:keys=len:^sort=len,len,hitcount|Too many sort fields (Max = 2)
^hist:keys=len:nohitcount|Non-hitcount value is required for 'nohitcount'
hist:keys=len:x=32+^10*3/20-4|Too many subexpressions (3 max)
hist:keys=len:x=-(^1)+2|Unary minus not supported in sub-expressions
hist:keys=len:x=3/^0|Division by zero
hist:keys=len:x=^1z|Expecting numeric literal
hist:keys=len:^own=1|Variable already defined
hist:keys=len:^a=$b,b=$a|Variable is defined by itself
hist:keys=len:x=$^nosuch|Couldn't find variable
hist:keys=len:x=$^ts|Variable name not unique, need to use fully qualified name (subsys.event.var) for variable
hist:keys=^$own|Using variable references in keys not supported
hist:keys=len:x=1+^$name|String type can not be an operand in expression
hist:keys=len:x=^common_timestamp.usecs-sim.exec.$ts|Timestamp units in expression don't match
hist:keys=len:onmax(^len).snapshot()|For onmax(x) or onchange(x), x must be a variable
hist:keys=len:onmax($^x).snapshot()|Couldn't find onmax or onchange variable
hist:keys=len:onmatch(^waking).pair(len)|Missing subsystem
hist:keys=len:onmatch(^sim.nosuch).pair(len,$name)|Invalid subsystem or event name
hist:keys=len:onmatch(sim.waking).^save(len)|Handler doesn't support action
hist:keys=len:onmatch(sim.waking).^nosuch(len)|Couldn't find synthetic event
hist:keys=len:onmatch(sim.waking).^pair(len)|Param count doesn't match synthetic event field count
hist:keys=len:onmatch(sim.waking).pair(len,^len)|Param type doesn't match synthetic event field type
hist:keys=len:onmatch(sim.waking).pair(len,^nosuch)|Couldn't find field
hist:keys=len:x=1:onmax($x).^save(|No closing paren found
hist:keys=len:x=1:onmax($x).^save()|No params found for save()
hist:keys=common_timestamp:clock=^junk|Couldn't set trace_clock
hist:name=^shared:keys=skbaddr|Named hist trigger doesn't match existing named trigger (includes variables)
^hist:keys=len:own=len|Hist trigger already exists
^hist:keys=skbaddr:clear|Can't clear or continue a nonexistent hist trigger
END
    equal "$(listed receive | wc -l) $(listed waking | wc -l)" "1 1"
    run -1 add sched/sched_switch 'hist:keys=common_stacktrace'
    matches "$output" "recorded from outside the thread"
    run -1 add receive 'hist:keys=len if nosuch > 1'
    matches "$output" "Field not found"
}

@test "what another trigger needs cannot be removed, and a field of onmatch's event is kept for it" {
    start_machine
    ftrail set synthetic_events 'woken int prio; char[] comm; int next'
    local first='hist:keys=pid:ts=common_timestamp if pid > 1'
    local second='hist:keys=next_pid:lat=common_timestamp-$ts:onmatch(sim.waking).woken(prio,sim.waking.comm,next_pid)'
    add waking "$first" && add change "$second"
    add synthetic/woken 'hist:keys=comm,prio,next'
    equal "$(listed waking | tail -1)" 'hist:keys=pid:vals=hitcount:synthetic_comm=comm:sort=hitcount:size=2048 if pid > 1 [active]'
    tell waking first 5 50, waking second 6 60, change a 6
    equal "$(rows synthetic/woken)" '{ comm: second , prio: 60, next: 6 } hitcount: 1'
    run -1 add waking "!$first"
    matches "$output" "a hist trigger of sim:change reads a variable of this one"
    put waking && put synthetic/woken
    equal "$(listed waking | wc -l)" 3
    run -1 ftrail set -a synthetic_events '!woken'
    matches "$output" "in use"
    add change "!$second"
    equal "$(listed waking | wc -l)" 1
    add waking "!$first"
    ftrail set -a synthetic_events '!woken'
    equal "$(listed waking)$(ftrail get set_event)" ""
}

@test "a full table counts its drops, and a clear or a removal gives the memory back" {
    start_machine
    local before
    before=$(du -k "$FTRAIL_DIR/default" | cut -f1)
    add receive 'hist:keys=len:size=128'
    tell lengths 200, lengths 130
    equal "$(table receive | totals)" "256 128 74"
    add receive 'hist:keys=len:clear'
    tell lengths 3
    equal "$(table receive | totals)" "3 3 0"
    put receive 'hist:keys=len,common_comm:size=16384'
    (($(du -k "$FTRAIL_DIR/default" | cut -f1) > before + 4000))
    add receive 'hist:keys=len,common_comm:clear'
    (($(du -k "$FTRAIL_DIR/default" | cut -f1) < before + 8000))
    ftrail reset
    (($(du -k "$FTRAIL_DIR/default" | cut -f1) < before + 1000))
}

@test "a table follows set_event_pid and not tracing_on, and each instance has its own" {
    start_machine
    ftrail set instances other
    ftrail set instances/other/events/sim/sys_enter/trigger 'hist:keys=id'
    add sys_enter 'hist:keys=id'
    ftrail set tracing_on 0
    tell calls a
    ftrail set set_event_pid "$puppet"
    tell calls a
    equal "$(table sys_enter | totals), $(ftrail get instances/other/events/sim/sys_enter/hist | totals)" "3 2 0, 6 2 0"
    ftrail set instances '!other'
    tell calls a
    equal "$(taken)" ""
}

@test "a trigger that was set before its program is known counts, or says why it does not" {
    put fork 'hist:keys=child_comm'
    put rx 'hist:keys=nosuch'
    start_machine
    tell fork a-rather-long-name, rx 1 1
    equal "$(rows fork)" '{ child_comm: a-rather-long-n } hitcount: 1'
    matches "$(table rx)" "^# not applied to this event \(Couldn't find field\): hist:keys=nosuch"
    run -0 ftrail report -t default
    matches "$output" "sim:rx is not counted by hist:keys=nosuch"
}

@test "every hit counts once, among threads, processes and signal handlers that race for the same keys" {
    build_crowd
    local rseq handled
    for rseq in 1 0; do
        # The second trigger takes the general path. The third has too little room.
        GLIBC_TUNABLES=glibc.pthread.rseq=$rseq ftrail record -e '!hit' -R 'hist:keys=key:vals=value:size=4096' \
            sh -c './crowd 3 4000 10 & ./crowd 3 4000 10; wait' >handled 2>/dev/null
        handled=$(xargs <handled | awk '{ print $1 + $2 }')
        equal "$(saved_rows | grep -c 'hitcount: 60 value: 180$') $(ftrail report --hist | totals)" \
            "$((4000 + (handled == 60))) $((240000 + handled)) 4001 0"
    done
    ftrail record -e '!hit' -R 'hist:keys=key,value:size=4096' -R 'hist:keys=key:size=1024' \
        -R 'hist:keys=value:s=serial:onmax($s).save(serial,text)' ./crowd 4 4095 5 >handled 2>said
    handled=$(<handled)
    local all=$((81900 + handled))
    equal "$(totals <said | awk '{ print $1 + $3, $2 }' | paste -sd,)" "$all 4096,$all 1024,$all 1"
    matches "$(<said)" "ftrail: [0-9]+ hits found their histogram full"
    # The saved fields are all from the hit that had the maximum.
    matches "$(saved_rows 2>/dev/null | tail -1)" "^max: $all serial: $all text: $(printf '%b' "\\$(printf %o $((97 + all % 26)))"){63}$"
}

@test "writers that are stopped or killed in the middle of an update hold up nobody" {
    build_crowd
    local round pid
    put crowd/hit 'hist:keys=key:t=text,s=serial:size=8192:onmax($s).save(text)'
    for ((round = 0; round < $(scaled 4 100); round++)); do
        add crowd/hit 'hist:keys=key:t=text,s=serial:onmax($s).save(text):clear'
        ftrail run ./crowd 4 8000 0 3>&- &
        pid=$!
        started+=("$pid")
        wait_until has_threads "$pid"
        kill -"$( ((round % 2)) && echo STOP || echo KILL)" "$pid"
        wait_until is_still "$pid"
    done
    local before handled
    before=$(table crowd/hit | totals)
    handled=$(ftrail run ./crowd 2 8000 1)
    equal "$(table crowd/hit | totals | cut -d' ' -f1,3)" "$((${before%% *} + 16000 + handled)) 0"
}

@test "a member that is a number is refused, though the event is not known yet" {
    run -2 ftrail record -e later:event -R 'hist:keys=request->2' true
    matches "$output" "a name is needed there"
}

@test "record prints and saves its tables, and -e '!EVENT' leaves the records out" {
    record_machine 'allocate, mark hello 3' -e alloc -R hist:keys=call_site.sym -R hist:keys=stacktrace -e '!note' -R hist:keys=word,number
    equal "$(grep -v '^ftrail: ' said)" "$(ftrail report --hist)"
    equal "$(grep '^# event:' said | xargs) $(texts | wc -l)" "# event: alloc # event: alloc # event: note 5"
    equal "$(saved_rows | sed -n '1,2p; $p')" '{ call_site: load_page } hitcount: 1
{ call_site: copy_name } hitcount: 4
{ word: hello , number: 3 } hitcount: 1'
    # The tables outlast a cut and a merge, and the names in them too.
    mv trace.trail first.trail
    record_machine 'allocate, allocate' -e '!alloc' -R hist:keys=call_site.sym
    matches "$(<said)" "ftrail: 1 histogram, 0 records lost, .*; next: ftrail report --hist$"
    ftrail export -F trail -o both.trail first.trail trace.trail 2>/dev/null
    equal "$(saved_rows both.trail | grep call_site | cut -d' ' -f3,6 | xargs)" "load_page 1 copy_name 4 load_page 2 copy_name 8"
    ftrail export -F trail --from 1us -o cut.trail first.trail 2>/dev/null
    matches "$(ftrail report --hist cut.trail)" "this table is of the whole recording.*load_page"
    run -2 ftrail report --hist --from 1us
    record_machine allocate -e alloc
    run -1 ftrail report --hist
    matches "$output" "has no histogram"
    equal "$(ftrail info --json first.trail | jq .histograms) $(ftrail info --json | jq .histograms)" "3 0"
    record_machine allocate -e '!alloc' -R 'hist:keys=bytes_req:x=1:onmatch(sim.aloc).trace(none)' || true
    matches "$(<said)" "in onmatch, no event matches 'sim:aloc' \(did you mean sim:alloc"
    run -2 ftrail record -e alloc -R hist:keys=bytes "$BATS_FILE_TMPDIR/machine"
    matches "$output" "its fields are .*bytes_req.*Couldn't find field"
}

@test "the same code is one row, wherever each process has it" {
    ftrail record -e '!alloc' -R hist:keys=call_site.sym-offset -R hist:keys=stacktrace \
        sh -c 'for turn in 1 2 3; do echo allocate | "$0"; done' "$BATS_FILE_TMPDIR/machine" >/dev/null 2>&1
    equal "$(ftrail report --hist | totals | paste -sd,)" "15 2 0,15 3 0"
}

@test "flags join probes by variables, and define the synthetic event between them" {
    cat >kinds.c <<'END'
struct request { enum { GET, PUT = 7 } kind; const char *path; };
__attribute__((noipa)) int handle(struct request *r) { return r ? r->kind : 0; }
int main(void)
{
    for (int i = 0; i < 10; i++)
        handle(&(struct request){i % 5 ? GET : PUT, i % 5 ? "/get" : "/put"});
    return handle(0);
}
END
    gcc -O2 -g kinds.c -o kinds
    ftrail record --probe 's:handled u64 ns; int kind; char[] path' -R 'hist:keys=kind,path if ns < 100000000000' \
        --probe 'f:in handle r->kind r->path:string' -R 'hist:keys=r->kind' -R 'hist:keys=common_pid:t=common_timestamp,k=kind,p=path' \
        --probe 'f:out handle%return' -R 'hist:keys=common_pid:ns=common_timestamp-$t:onmatch(fprobes.in).handled($ns,$k,$p)' ./kinds 2>said
    # The last call has no kind, so it can have no event.
    matches "$(<said)" " 1 records lost"
    equal "$(saved_rows | head -5)" '{ kind: PUT, path: /put } hitcount: 2
{ kind: GET, path: /get } hitcount: 8
{ kind: (fault) } hitcount: 1
{ kind: PUT } hitcount: 2
{ kind: GET } hitcount: 8'
    # A span has the fields of both its ends, and this table takes the short cut.
    ftrail record --span 'call=handle(common_pid) r->kind..handle%return(common_pid) $retval' -R hist:keys=kind ./kinds 2>/dev/null
    equal "$(saved_rows | cut -d' ' -f3,6 | xargs)" "(fault) 1 PUT 2 GET 8"
}

@test "ftrail's own events have tables, also those that a collector fires" {
    echo 'void *malloc(unsigned long); int main(void) { for (int i = 0; i < 7; i++) malloc(12345); }' | gcc -xc - -o leak
    ftrail record -e '!kmalloc' -R 'hist:keys=call_site.sym:vals=bytes_req if bytes_req == 12345' ./leak 2>/dev/null
    equal "$(saved_rows)" '{ call_site: main } hitcount: 7 bytes_req: 86415'
    needs_perf
    ftrail record --probe 's:lived u64 us; char[] path' -R 'hist:keys=path if us > 0' \
        -e '!sched_process_exec' -R 'hist:keys=pid:t=common_timestamp.usecs,path=filename' \
        -e '!sched_process_exit' -R 'hist:keys=pid:us=common_timestamp.usecs-$t:onmatch(sched.sched_process_exec).lived($us,$path)' \
        sh -c './leak; ./leak; :' 2>/dev/null
    matches "$(saved_rows)" 'leak } hitcount: 2'
}

@test "tables on sched_switch count each sleep, and time it from one record to the other" {
    needs_perf
    echo 'int usleep(int); int main(void) { for (int i = 0; i < 5; i++) usleep(3000); }' | gcc -xc - -o naps
    ftrail record --probe 's:off u64 us; char[] by' -R 'hist:keys=by:vals=us' \
        -e '!sched_switch' -R 'hist:keys=prev_pid:t=common_timestamp.usecs if prev_state == 1' \
        -R 'hist:keys=next_pid:us=common_timestamp.usecs-$t:onmatch(sched.sched_switch).off($us,next_comm)' ./naps 2>said
    matches "$(saved_rows | grep by:)" '^\{ by: naps } hitcount: ([0-9]+) us: ([0-9]+)$'
    local count=${BASH_REMATCH[1]} us=${BASH_REMATCH[2]}
    matches "$(saved_rows | grep prev_pid:)" "^\\{ prev_pid: [0-9]+ } hitcount: $count\$"
    ((count > 0 && us > 0))
    equal "$(texts | awk '{ sub(/us=/, ""); sum += $2 } END { print NR, sum }')" "$count $us"
}

@test "a late event shares no variable with the program's, and ends no span, whichever comes first" {
    local born=(-e sched_process_fork -R 'hist:keys=child_pid:c=child_pid:onmatch(sched.sched_process_fork).born($c)')
    local sets='hist:keys=common_pid:t=common_timestamp' reads='hist:keys=common_pid:d=common_timestamp-$t'
    refuses() {
        run -2 ftrail record --probe 's:born pid_t pid' "${@:2}" "$BATS_FILE_TMPDIR/machine"
        matches "$output" "$1"
    }
    refuses 'sched_switch is fired from outside.*wrong hit of rx.*out of order' -e sched_switch -R "$sets" -e rx -R "$reads"
    refuses 'sched_switch is fired from outside.*wrong hit of rx' -e rx -R "$sets" -e sched_switch -R "$reads"
    refuses 'born is fired from outside' "${born[@]}" -e born -R "$sets" -e rx -R "$reads"
    refuses 'born is fired from outside' -e born -R "$sets" -e rx -R "$reads" "${born[@]}"
    refuses 'cannot start or end a span' "${born[@]}" --span 'life=born(pid)..sim:exit(pid)'
    refuses 'an end of the span life' --span 'life=born(pid)..sim:exit(pid)' "${born[@]}"
    start_machine
    add rx "$sets"
    run -1 add sched/sched_switch "$reads"
    equal "$(listed sched/sched_switch)" ""
}

@test "a recording saves the snapshot of onmax's greatest value" {
    record_machine 'rx 1 5, rx 2 9, rx 1 7, rx 3 2' -e rx -R 'hist:keys=skbaddr:l=len:onmax($l).snapshot()'
    matches "$(<said)" "saved trace-worst.trail: rx had a new maximum of 9"
    equal "$(texts trace-worst.trail | xargs)" "rx: len=5 rx: len=9"
}

@test "run, attach and extract take the flags and the tables too" {
    start_machine ftrail run -e '!rx' -R hist:keys=len
    tell rx 1 5
    echo 'rx 1 5' | ftrail run -e '!rx' -R hist:keys=len ./puppet >/dev/null
    ftrail extract 2>/dev/null
    equal "$(rows rx), $(saved_rows), $(saved_rows -t default)" \
        '{ len: 5 } hitcount: 2, { len: 5 } hitcount: 2, { len: 5 } hitcount: 2'
    # A flag can read a variable that the trail has already.
    printf 'waking a 4 30, exec a 4\n' >orders.txt
    add waking 'hist:keys=pid:first=prio'
    ftrail run -e '!sim:exec' -R 'hist:keys=pid,comm:vals=$first' ./puppet <orders.txt >/dev/null
    equal "$(rows exec | tail -1)" '{ pid: 4, comm: a } hitcount: 1 first: 30'
    needs_ptrace
    ftrail rm default
    ftrail attach -e '!alloc' -R hist:keys=call_site.sym "$puppet" 2>/dev/null
    tell allocate
    equal "$(rows alloc | tail -1)" '{ call_site: copy_name } hitcount: 4'
    ftrail detach "$puppet" 2>/dev/null
    tell allocate
    equal "$(table alloc | totals)" "5 2 0"
}

@test "on a mount, > removes the tables, and poll waits for a hit" {
    needs_fuse
    start_machine
    compile gcc hist/poll_once.c poll_once
    mkdir tracing
    cat >script <<'END'
ftrail mount tracing
trap 'umount -l tracing' EXIT
rx=tracing/events/sim/rx
echo 'hist:keys=len' >$rx/trigger
./poll_once $rx/hist in 20 || echo "nothing to read"
for kind in in pri; do
    ./poll_once $rx/hist $kind 20000 read | { read -r _ && sleep 0.02 && tell rx 1 1; }
    echo "$kind ${PIPESTATUS[0]}"
done
./poll_once $rx/hist in 0 && echo "unread"
./poll_once $rx/hist pri 20 || echo "nothing new"
grep Hits $rx/hist
echo 'hist:keys=len:x=len' >>$rx/trigger
echo 'hist:keys=len:y=$x' >>tracing/events/sim/receive/trigger
echo '!hist:keys=len:x=len' 2>&1 >>$rx/trigger | grep -o 'resource busy'
: >tracing/events/sim/receive/trigger
: >$rx/trigger
cat $rx/hist $rx/trigger
END
    export -f tell
    equal "$(orders=$orders answers=$answers unshare -rm bash script | grep -v waiting)" 'nothing to read
in 0
pri 0
unread
nothing new
    Hits: 2
resource busy
# Available triggers:
# traceon traceoff snapshot stacktrace enable_event disable_event enable_hist disable_hist hist'
}

@test "a table with integer keys takes a short cut, which counts and records as the dispatcher does" {
    local trigger orders='lengths 40, receive 1 -7, lengths 40, receive 1 -7'
    for trigger in 'hist:keys=len.buckets=16:vals=len if len != 3' 'hist:keys=len.log2:vals=len,skbaddr' \
        'hist:keys=skbaddr,len.log2:vals=len' 'hist:keys=len.buckets=8,common_pid.buckets=100000000,skbaddr.hex' \
        'hist:keys=len if len > 35 || len < 0'; do
        record_machine "$orders" -e receive -R "$trigger"
        saved_rows >short
        equal "$(texts | wc -l)" 82
        # A second trigger rules the short cut out.
        record_machine "$orders" -e receive -R "$trigger" -R traceon
        equal "$(saved_rows)" "$(<short)"
    done
    equal "$(<short)" "$(printf '{ len: %s } hitcount: 2\n' -7 36 37 38 39)"
}

@test "a process does not run out of mappings, however many tables come and go" {
    start_machine
    local round tables
    tables=$(printf 'hist:keys=len:size=128 if len == %d\n' {1..50})
    for round in 1 2 3 4; do
        put rx "$tables"
        tell rx 1 "$round"
    done
    (($(grep -c "$FTRAIL_DIR" "/proc/$puppet/maps") < 70))
    equal "$(rows rx)" '{ len: 4 } hitcount: 1'
}

@test "probes count what Debian's SQLite returns" {
    needs sqlite3
    ftrail record --probe 'f:step sqlite3_step%return code=$retval:s32' -e '!step' -R 'hist:keys=code:sort=code' \
        sqlite3 -init /dev/null :memory: 'select * from generate_series(1, 500)' >/dev/null 2>&1
    # The code for a row is 100.
    equal "$(saved_rows | head -1)" '{ code: 100 } hitcount: 500'
}
