#!/usr/bin/env bats
# --span and the file spans. unit/span_test.c has the table's races, and synthetic.bats has spans of generated events.
# shellcheck disable=SC2016,SC2154

load helpers
load live/helpers

BY_ID='wait=queued(id)..taken(id)'

setup_file() {
    with_events gcc "$BATS_FILE_TMPDIR/jobs" "$SITES" -g "$ROOT/tests/spans/jobs.c"
}

# spans [FLAG]... MODE COUNT
spans() {
    ftrail record "${@:1:$#-2}" "$BATS_FILE_TMPDIR/jobs" "${@: -2}" >truth 2>messages || fail "$(<messages)"
}

# field NAME [FLAG]...: that key of each span in the JSON lines.
field() {
    read_through sed -n "/\"kind\":\"span\"/s/.*\"$1\":\"\?\([^,\"}]*\).*/\1/p" -- export -F jsonl -o - "${@:2}"
}

# Each job has one span, which lies within the bounds that the program has measured itself.
agrees_with_program() {
    equal "$(paste -d' ' <(field field_id) <(field duration_ns) truth |
        awk '$1 != $3 || $2 < $4 * 0.998 - 500 || $2 > $5 * 1.002 + 500')" ""
    equal "$(count 'wait [span]')" "$(wc -l <truth)"
    lacks 'not always timed' cat messages
}

@test "a span has the true time from one event to another, across threads and processes, by number or by string" {
    spans --span "$BY_ID" thread 40
    agrees_with_program
    equal "$(qualities 'wait [span]')" "exact exact exact exact"
    spans --span 'wait = jobs:queued(name) .. marker:taken(name)' fork 40
    agrees_with_program
    [[ $(field pid | sort -u) != "$(field field_start_tgid | sort -u)" ]]
    matches "$(texts | sed -n 3p)" '^wait: duration_ns=[0-9]+ start_pid=[0-9]+ start: id=2 name=job-2 note=ccc end: id 2 name job-2$'
    # A long string takes several entries of the table.
    equal "$(field field_note | sed -n 8p)" "$(printf 'h%.0s' {1..1499})"
    equal "$(field field_cost | sed -n 8p) $(field field_start_name | sed -n 8p)" "3.5 job-7"
}

@test "an end may be a function, with more values to fetch, and a span without a key stays on its thread" {
    spans --span 'wait=submit(job)..serve(job) job->id job->is_urgent' -f 'is_urgent == 1' thread 12
    equal "$(field field_id | xargs)" "0 4 8"
    spans --span 'wait=submit(job->id) if id > 9..serve%return(job->id) result=$retval:s32' fork 12
    equal "$(field field_result | xargs)" "100 110"
    lacks 'not always timed' cat messages
    spans --span 'inside=serve..serve%return' --span 'between=serve%return..serve' --span 'apart=submit..serve' thread 12
    equal "$(count 'inside [span]') $(count 'between [span]') $(count 'apart [span]')" "12 11 0"
    matches "$(<messages)" 'the span apart was not always timed: 12 ends had no start, 11 starts were replaced .* 1 start had no end'
    # One event can end a span and start the next.
    spans --span 'period=taken..taken' thread 12
    equal "$(count 'period [span]')" 11
    spans --span 'wait=submit(job->id)..serve(+0(+0(\8)):s32)' thread 12
    matches "$(<messages)" '12 events had no readable key'
}

@test "a span has the faults and the names of its probes' values, and can have a hist trigger" {
    spans --span 'wait=submit(job->id) bad=+0(\8):s32 good=\5:u8..serve(job->id) good=\6:u8 worse=+0(\8):u8' \
        -R 'hist:keys=good,bad,worse' thread 1
    matches "$(cat truth messages)" 'good: +6, bad: +\(fault\) *, worse: +\(fault\)'
    equal "$(for name in bad start_good good worse; do field "field_$name"; done | xargs)" "(fault) 5 6 (fault)"
    spans --span 'wait=submit(job) level=job->is_urgent:u32{LOW=0,HIGH=1}..serve(job)' -f 'level == HIGH' thread 5
    equal "$(field field_level | xargs)" "HIGH HIGH"
    spans --span "$BY_ID" -R 'hist:keys=note:vals=duration_ns if start_id == 2' thread 4
    matches "$(cat truth messages)" "note: ccc +} hitcount: +1 +duration_ns: +$(field duration_ns | sed -n 3p)"
}

@test "ftrail's own events can be ends, and an end's filter can name a function" {
    compile gcc system/story.c story
    ftrail record -e kmalloc -f 'call_site.function == allocates' ./story
    local count
    count=$(texts | wc -l)
    ftrail record --span 'block=kmalloc(ptr) if call_site.function == allocates..kfree(ptr)' ./story
    ((count > 0))
    equal "$(texts | grep -c 'duration_ns.* bytes_req=')" "$count"
}

@test "spans in signal handlers and on a small stack harm nothing, and each is timed or counted" {
    with_events gcc interrupted "$ROOT/tests/spans/interrupted.c"
    ftrail record --span 'pair=opened(id)..closed(id)' ./interrupted >pairs
    equal "$(count 'pair [span]') $(qualities 'pair [span]')" "$(<pairs) exact exact exact exact"
}

@test "the two ends may be in different programs, whichever starts first" {
    with_events gcc server "$ROOT/tests/spans/peer.c" -DSERVER
    with_events gcc client "$ROOT/tests/spans/peer.c"
    local script
    for script in './client >ids; ./server <ids' 'rm -f ready; { until [ -e ready ]; do sleep 0.01; done; ./client; } | ./server'; do
        ftrail record --span 'trip=marker:sent(id)..marker:received(id)' -f 'id != 2' sh -c "$script"
        equal "$(texts | sed 's/.* start: //')" $'id 1 user ann end: id 1\nid 3 user ann end: id 3'
        equal "$(field field_start_comm | xargs)" "client client"
    done
}

@test "ended spans free their entries, starts that never end give way, and what is missed is counted and marked" {
    spans --span "$BY_ID size=512" flood 200000
    equal "$(count 'wait [span]') $(qualities 'wait [span]')" "200000 exact exact exact exact"
    spans --span "$BY_ID size=4096" leak 100000
    equal "$(count 'wait [span]') $(qualities 'wait [span]')" "50000 at least at least exact censored"
    matches "$(<messages)" '([0-9]+) starts were dropped from a full table, ([0-9]+) starts had no end; .*size=N'
    equal $((BASH_REMATCH[1] + BASH_REMATCH[2])) 50000
    matches "$(ftrail profile 2>&1)" 'unmatched events.*not always timed'
    matches "$(ftrail profile --slowest wait --csv 2>&1 | sed -n 2p)" 'censored,unmatched events'
    matches "$(texts 2>/dev/null | tail -1)" '^wait: not timed: [0-9]+ starts had no end'
}

@test "a span is like a function to profile, also in a window, and between runs" {
    spans --span "$BY_ID" -p function_graph thread 8
    equal "$(count 'wait [span]') $(count serve)" "8 8"
    local slowest
    slowest=$(ftrail profile --slowest wait -n 1 --csv | sed 1d)
    matches "$slowest" "^wait \[span\],$(field duration_ns | sort -n | tail -1),"
    equal "$(ftrail profile --histogram wait --csv | awk -F, 'NR > 1 { sum += $3 } END { print sum }')" 8
    # A span belongs to the time in which it ends.
    local end
    end=$(ftrail report -O funcgraph-abstime -e wait -f 'id == 7' | awk '/wait:/ { print $1 }')
    equal "$(count 'wait [span]' --from "$end") $(column 'wait [span]' 3 --from "$end")" "1 $(field duration_ns | tail -1)"
    equal "$(count 'wait [span]' -e wait -f 'start_id < 3')" 3
    (($(count 'wait [span]' --min-duration 50ms) >= 1))
    cp trace.trail old.trail
    spans --span "$BY_ID" -p function_graph --thresh 1s thread 2
    equal "$(qualities 'wait [span]')" "exact exact exact exact"
    spans --span "$BY_ID" flood 30000
    matches "$(ftrail profile --diff old.trail --csv 2>/dev/null)" $'\nwait \\[span\\],30000,[0-9]+,0,29992,'
    equal "$(count 'wait [span]' old.trail trace.trail)" 30008
}

@test "a tree and a flame graph show the spans where they have no calls, and else say how to" {
    local total by_id='wait=submit(job->id) job->is_urgent..serve(job->id)'
    spans --span "$by_id" thread 8
    total=$(column 'wait [span]' 3)
    equal "$(column 'wait [span]' 4 --tree) $(column 'wait [span]' 7 --tree --per-thread)" "$total 8"
    equal "$(ftrail export -F folded 2>/dev/null)" "wait [span] $total"
    equal "$(ftrail export -F folded --by is_urgent | cut -d' ' -f1-3 | xargs)" "wait [span] [0] wait [span] [1]"
    matches "$(ftrail export -F flamegraph -o -)" '<title>wait \[span\]: [^<]*100.00%, 8 calls'

    spans --span "$BY_ID" -p function_graph thread 8
    matches "$(ftrail profile --tree 2>&1)" 'main.*spans overlap the calls.*--function'
    matches "$(ftrail export -F folded 2>&1)" 'main.*spans overlap the calls.*--function'
    equal "$(ftrail export -F folded --function wait 2>&1)" "wait [span] $(column 'wait [span]' 3)"
    equal "$(ftrail export -F folded --by name | grep -c '^wait \[span\] \["job-."\]')" 8

    spans --span "$BY_ID" leak 10
    matches "$(ftrail profile --tree 2>/dev/null)" '>=5 +estimated: unmatched events +wait'
    matches "$(ftrail export -F folded --by id 2>/dev/null)" '^\[at least: unmatched events\] 0'
}

@test "--slowest has the fields of both ends, and --by gives a row for each value" {
    spans --span 'wait=submit(job->id) job->is_urgent..serve(job->id) seven=\7:u8' thread 8
    matches "$(ftrail profile --slowest wait -n 8 2>/dev/null)" '[a-z]  +--from [0-9.]+ --to [0-9.]+  wait \[span\] +id=7 seven=7 is_urgent=0'
    equal "$(ftrail profile --by is_urgent --csv 2>/dev/null | awk -F, 'NR > 1 { print $2 }' | sort | xargs)" "2 6"
    spans --span "$BY_ID" leak 10
    equal "$(ftrail profile --by note --csv 2>/dev/null | grep -c 'unmatched events')" 1
}

@test "the index gives the same spans as a plain pass" {
    needs_time
    export FTRAIL_CACHE=$PWD/cache
    spans --span "$BY_ID" leak 5000000
    local flags
    for flags in --csv --csv '--slowest wait' '--from 50ms --to 60ms' '--min-duration 100us'; do
        # shellcheck disable=SC2086
        equal "$(ftrail profile $flags 2>&1)" "$(FTRAIL_INDEX=off ftrail profile $flags 2>&1)"
    done
    [[ -n $(find cache -type f) ]]
}

@test "--slower and --worst take a span" {
    spans --slower wait:50ms --span "$BY_ID" --worst wait thread 8
    matches "$(<messages)" 'saved trace-1.trail: wait took [0-9.]+ ms'
    matches "$(field field_id trace-worst.trail | xargs)" '^0 1 2 3 4 5 6 7$'
    (($(count submit trace-1.trail) > 0))
    spans --span "$BY_ID" -R slower:1000s thread 8
    lacks 'saved trace-1' cat messages
}

@test "Perfetto has each span on a track, and a flow from the thread that started it to the one that ended it" {
    local query=$ROOT/../shared/tools/perfetto-query
    [[ -x $query && -d ${XDG_CACHE_HOME:-$HOME/.cache}/perfetto-query/ui ]] || skip "needs Perfetto's UI"
    spans --span "$BY_ID" -p function_graph fork 20
    ftrail export -F perfetto
    equal "$("$query" trace.pftrace "select count(*), max(depth) from slice where category = 'span' and dur > 0
        union all select count(distinct utid), count(*) from flow join slice on slice.id in (slice_in, slice_out)
            join thread_track on track_id = thread_track.id
        union all select count(*), count(distinct tid) from thread where tid > 0
        union all select name, value from stats where value > 0 and severity != 'info'" | xargs)" "20 0 2 40 2 2"
}

@test "the exports keep overlapping spans apart, and have their fields" {
    needs protoc
    spans --span "$BY_ID" flood 300
    ftrail export -F perfetto
    protoc --decode_raw <trace.pftrace >packets
    # 101 spans are open at once, and each has three steps of a flow.
    equal "$(grep -c '^    2: "wait"' packets) $(grep -c '^    47: ' packets) $(grep -c '^    48: ' packets)" "101 600 300"
    needs trace-cmd
    ftrail export -F trace-cmd
    matches "$(trace-cmd report | tail -1)" 'wait: +duration_ns=[0-9]+ start_pid=[0-9]+ start: id=299 name= note= end: id 299 name'
}

@test "the file spans defines, lists and removes spans in a running program" {
    start_puppet
    ftrail set spans 'naps=nap..vfs_write'
    ftrail set -a spans 'same=queue_wakeup(child_pid)..queue_switch(prev_pid) size=20'
    ftrail set events/span/enable 1
    tell nap 20
    tell wakeups 3
    tell switch 1
    tell switch 9
    equal "$(ftrail get spans)" 'naps=span_ends:naps_start..span_ends:naps_end
# 0 open
same=queue_wakeup(child_pid)..queue_switch(prev_pid) size=32
# 2 open; 1 end had no start'
    matches "$(ftrail get trace)" 'naps: duration_ns=[0-9]{8,} .*same: .* start: child_pid=1 end: prev_pid=1.*same: not timed: 1 end had no start'
    run ! ftrail set -a spans '!naps'
    matches "$output" 'the span naps is in use'
    run ! ftrail set dynamic_events
    matches "$output" 'any trigger or span that names it'
    run ! ftrail set trace_clock counter
    ftrail set events/span/enable 0
    ftrail set -a spans '!naps'
    equal "$(ftrail get dynamic_events)$(ftrail get events/span | xargs)" "enable filter same"
    # A new definition has a new table, and a listing can be written back.
    ftrail set spans "$(ftrail get spans)"
    equal "$(ftrail get spans | tail -1)" '# 0 open'
    ftrail reset
    equal "$(ftrail get spans)$(ftrail get enabled_functions)" ""
}

@test "a start from an earlier attach is not taken for that of a later end" {
    needs_ptrace
    start_puppet env
    local span='same=queue_wakeup(child_pid)..queue_switch(prev_pid)'
    ftrail attach --span "$span" "$puppet"
    tell wakeups 2
    tell switch 0
    ftrail detach "$puppet"
    ftrail attach --span "$span" "$puppet"
    tell switch 1
    equal "$(ftrail get trace | grep -c duration_ns)" 1
    equal "$(ftrail get spans | tail -1)" '# 0 open; 1 end had no start; 1 start had no end'
}

@test "an end that names a method without its class or its template arguments is told the full name" {
    echo 'template <class T> struct Queue { static void push(T) {} }; int main() { Queue<int *>::push(0); }' |
        g++ -g -xc++ - -o queue
    local name
    for name in push Queue::push; do
        run -2 ftrail record --span "wait=$name(item)..main(item)" ./queue
        matches "$output" 'did you mean Queue<int[*]>::push'
    done
}

@test "a bad span is refused with its cause" {
    local text reason
    while IFS='|' read -r text reason; do
        run -2 ftrail record --span "$text" "$BATS_FILE_TMPDIR/jobs" thread 1
        matches "$output" "$reason"
    done <<'END'
queued(id)..taken(id)|No '=' after
wait=queued(id)|No '\.\.' between
wait=queued(id)..taken(id|No '\)' after
wait=queued(id)..taken|same number of keys
wait=queued(ib)..taken(id)|has the fields id, name, note, cost.*Field not found
wait=queued(cost)..taken(id)|must be an integer, a pointer or a string
wait=queued(name)..taken(id)|A string never equals a number
wait=queued(id) if size > 1..taken(id)|Field not found
wait=queued(id)..taken(id) size=0|The size must be
wait=sched_switch(next_pid)..taken(id)|cannot start or end a span
wait=later(id)..taken(id)|function 'later'.*write SYSTEM:NAME
wait=submit(jab)..serve(job)|the names there are: job
END
    spans --span 'wait=jobs:qeued(id)..taken(id)' thread 1
    matches "$(<messages)" "the span wait has no start: no event matches 'jobs:qeued'.*jobs:queued"
}
