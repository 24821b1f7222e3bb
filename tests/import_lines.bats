#!/usr/bin/env bats
# The lines of the kernel's logs: their columns, what stands before them, and what they say is missing.
# shellcheck disable=SC2016,SC2154

load helpers
load logs/helpers

# lines TEXT...: a line of the function tracer's layout for each.
lines() {
    printf '            pump-41      [000] .....     9.000090: %s\n' "$@"
}

# Each function's calls, counted from the text.
calls_in() {
    awk '/ <-/ { name = $0; sub(/ <-.*/, "", name); sub(/.* /, "", name); n = $0
                 calls[name] += sub(/.*\(repeats: /, "", n) ? n + 0 : 1 }
         END { for (name in calls) print name "," calls[name] ",," }' "$1" | sort | xargs
}

@test "repeats count as calls in every output" {
    lines 'kfree <-drain' 'kfree <-drain (repeats: 49, last_ts:     9.000088)' 'unlock <-drain' >log
    equal "$(figures log)" "kfree,50,, unlock,1,,"
    equal "$(figures --callers kfree log) $(figures --function kfree log)" "drain,50,, kfree,50,,"
    equal "$(reported log)" "$(cat log)"
    equal "$(objects '.repeats // 1' log)" "1 49 1"
    equal "$(reported -O noprint-parent log | figures -)" "kfree,50,, unlock,1,,"
    ftrail export -F perfetto log
    grep -qa repeats trace.pftrace
    ftrail export -F trace-cmd log
    equal "$(reported trace.dat)" "$(cat log)"

    needs trace-cmd
    equal "$(trace-cmd report | figures -) $(trace-cmd report -N | figures -)" "kfree,50,, unlock,1,, kfree,50,, unlock,1,,"
}

@test "a real kernel's repeats agree in its text, its trace.dat and its dump" {
    local expected
    expected=$(calls_in "$REAL_TIME/repeats.txt")
    matches "$expected" 'kmem_cache_free,[0-9]{2}'
    equal "$(figures --sort function "$REAL_TIME/repeats.txt")" "$expected"
    equal "$(figures --sort function "$REAL_TIME/repeats.dat")" "$expected"
    matches "$(ftrail profile "$REAL_TIME/repeats.txt" 2>&1)" "repeats that may be another thread's"
    equal "$(figures --sort function "$REAL_TIME/dmesg-function.txt")" "$(calls_in "$REAL_TIME/dmesg-function.txt")"
    # There, last_ts is on another clock than the line.
    matches "$(reported "$REAL_TIME/dmesg-function.txt")" '\(repeats: 8\)'
}

@test "repeats are never expanded, and have a limit" {
    yes "$(lines 'kfree <-drain (repeats: 4294967295, last_ts: 9.000088)')" | head -1000 >log
    equal "$(figures log)" "kfree,4294967295000,,"
    ftrail export -F trace-cmd log
    equal "$(figures trace.dat)" "kfree,4294967295000,,"
    for count in 4294967296 99999999999999999999999; do
        run -1 ftrail profile <(lines "kfree <-drain (repeats: $count, last_ts: 9.000088)")
        matches "$output" "line 1 has more than 4294967295 repeats"
    done
}

@test "each kernel's columns of flags give the same context" {
    while read -r columns expected; do
        for line in "a-1 [002] $columns 1.000000: f <-g" "a-1 2$columns 5us : f <-g"; do
            equal "$(reported - <<<"$line" | awk '{ print $3 }')" "$expected"
        done
        matches "$(reported -O latency-format - <<<" 2) a-1 | $columns | 1.000 us | f();")" " $expected \|"
    done <<'FLAGS'
d.h d.h..
dNs2 dNs2.
dlh12 dlh12
d..h1.. d.h1.
...s2.. ..s2.
d.L.1.. dl.1.
dNLh311 dBh31
b....12 b...2
....a.. ...a.
d.Lh2. dlh2.
d..h2. d.h2.
d.h21. d.h21
d..21. d..21
FLAGS
    equal "$(ftrail profile "$REAL_TIME/repeats.txt" 2>&1 | grep -c skipped)" 0
}

@test "a call with func-args keeps its name and its arguments" {
    lines 'needs_cpu() <-next' 'lock(lock=0xff, class=1) <-next' 'lock(0xff, 0x1) <-next' 'lock(lock=0x1)' 'lock+0x0/0x40(lock=0x2) <-next+0x9/0x80' \
        'lock <ffffffff81000000>(lock=0x3) <-next <ffffffff81000100>' 'map [ext4](flags=0x3 [A|B]) <-next' 'sys_getpid()' 'sys_read(fd: 3, count: 1)' \
        'Less::operator() <-sort' >log
    equal "$(figures log)" "lock,5,, Less::operator(),1,, map [ext4],1,, needs_cpu,1,,"
    equal "$(objects '.arguments // empty' log)" "lock=0xff, class=1 0xff, 0x1 lock=0x1 lock=0x2 lock=0x3 flags=0x3 [A|B]"
    equal "$(reported log | sed -n '2p; 7p')" "$(sed -n '2p; 7p' log)"

    printf '%s\n' ' 0) | read(fd=3) { /* <-entry+0x1/0x9 */' ' 0) 1.000 us | check(mask=0x4); /* ret=-13 */' ' 0) 3.000 us | } /* read ret=0x0 */' \
        'a-1 [001] 2.0: funcgraph_entry: | read(fd=3) /* <-entry */ {' 'a-1 [001] 2.0: funcgraph_entry: 1.000 us | check(); (ret=-13)' \
        'a-1 [001] 2.0: funcgraph_exit: 3.000 us | } (ret=0x0)' 'a-1 [001] d..1. 2.1:  1)   1.000 us | check();' >graph
    equal "$(figures graph)" "read,2,6000,4000 check,3,3000,3000"
    equal "$(objects '.result // empty' graph)" "0xfffffffffffffff3 0x0 0xfffffffffffffff3 0x0"
    matches "$(ftrail profile graph 2>&1)" "arguments are not kept: 3"
}

@test "trace-cmd's stack traces are stacks" {
    local stack='.field_stack // empty'
    printf '%s\n' 'a-1 [000] 1.0: kernel_stack:         <stack trace >' '=> 7fffffff' '=> wait (ffffffff81000010)' '=> run (ffffffff81000020)' \
        'a-1 [000] 1.1: kernel_stack:         <stack trace>' '=> run (ffffffff81000020)' \
        $'a-1 [000] 1.2: user_stack:           \t=> 0x461189' $'\t=> 0x4000aa' $'\t=> 0x0' >log
    equal "$(objects "$stack" log)" "[FTRACE TRAMPOLINE] <- wait <- run run 0x461189 <- 0x4000aa"
    run -0 --separate-stderr ftrail report log
    equal "$stderr" ""

    needs trace-cmd
    for file in "$REAL_TIME"/stacks.{txt,dat} <(trace-cmd report -i "$REAL_TIME/stacks.dat"); do
        matches "$(objects "$stack" "$file")" "do_nanosleep <- hrtimer_nanosleep <- common_nsleep <- .* <- entry_SYSCALL_64_after_hwframe$"
    done
}

@test "a log is the same behind the prefixes of dmesg, the journal and mail" {
    { lines 'note: the kernel: says [1.0] > 0' '<stack trace>' && printf '%s\n' ' => run' 'CPU:1 [LOST 5 EVENTS]' '  <idle>-0  1d.h1. 9000100us : tick <-irq' \
        '<812>-812 [000] 9.1: lock <-write' '[tick] 2-9 [000] 9.2: lock <-write'; } >plain
    for log in plain "$ROOT/tests/views/graph.txt"; do
        ftrail report -O funcgraph-proc "$log" >clean 2>&1
        while IFS= read -r prefix; do
            echo "$prefix"
            while IFS= read -r line; do echo "${prefix%$}$line"; done <"$log" >variant
            ftrail report -O funcgraph-proc variant 2>&1 | diff clean -
        done <<'PREFIXES'
[  412.100010] $
<0>[12345.100010][ T812] $
[Tue Mar  3 10:00:00 2026] $
[  +0.000012] $
[  412.100010 <    0.000012>] $
kern  :emerg : [  412.100010] $
2026-03-03T10:00:00,100010+00:00 $
0,1021,412100010,-;$
Mar 03 10:00:00 build-7 kernel: $
Mar  3 10:00:00 build-7 kernel: [  412.100010] $
2026-03-03T10:00:00+0000 build-7 kernel: $
[  412.100010] build-7 kernel: $
> $
>$
> >> [  412.100010] $
PREFIXES
    done
}

@test "a dump's threads have their own names, and the rest of the file is counted" {
    printf '%s\n' '[  4.1] Dumping ftrace buffer:' '[  4.1] ------------' '[  4.2]   <idle>-0         1d.h1. 3900001us : enter <-irq' \
        '[  4.2] eth0: link up' '[snip 20 lines]' '[  4.3]   worker-812       0..... 3900005us : lock' '<-write' \
        'trace-2.txt:          worker-812     [000] .....     3.900009: lock <-write' 'wifi:           worker-812   [000]     3.900010: function: lock <-- write' >log
    equal "$(objects '"\(.thread):\(.name):\(.caller)"' log)" "<idle>:enter:irq worker:lock:write worker:lock:write worker:lock:write"
    matches "$(ftrail profile log 2>&1)" "2 lines were skipped; the first is line 4: eth0: link up"
    # A patch in the same mail is no part of the graph.
    equal "$({ cat "$ROOT/tests/views/graph.txt" && printf '%s\n' '> if (x) {' '>   unlock();'; } | figures -)" "$(figures "$ROOT/tests/views/graph.txt")"
}

@test "whatever a log says it lacks is counted as lost, once" {
    local header='# entries-in-buffer/entries-written'
    while IFS='|' read -r expected before between; do
        echo "$before|$between"
        { echo "$before" && lines 'f <-g' && echo "$between" && lines 'f <-g'; } >log
        equal "$(lost_records log) $(ftrail report log | lost_records -)" "$expected $expected"
        ftrail export -F trace-cmd log
        equal "$(lost_records trace.dat)" "$expected"
        equal "$(ftrail profile --csv log 2>/dev/null | grep -c 'lost records')" $((expected > 0))
    done <<LOSSES
0|$header: 2/2   #P:2|
972|$header: 2/974   #P:2|
972|$header: 2/974   #P:2|##### CPU 1 buffer started ####
5|$header: 7/7   #P:2|
30|# latency: 34 us, #2/32, CPU#0|
1||##### CPU 1 buffer started ####
1||CPU:1 [EVENTS DROPPED]
60||CPU:1 [LOST 60 EVENTS]
12||[  4.1] ** 12 printk messages dropped **
40||Mar 03 10:00:00 host systemd-journald[3]: Missed 40 kernel messages
1|#          MAY BE MISSING FUNCTION EVENTS|
LOSSES
    matches "$(ftrail profile log 2>&1)" "losses of unknown size, each counted as one record: 1"
    equal "$({ echo 'CPU:1 [LOST 6000000000 EVENTS]' && lines 'f <-g'; } | lost_records -)" 6000000000
    # Each thread's count only grows, and a call is two records.
    equal "$(printf ' 0) 1.000 us | f();\n (Overruns: %d)\n' 0 3 3 4 | lost_records -)" 8
}

@test "a graph of exits alone is marked as having a threshold" {
    printf '%s\n' ' 0) ! 150.000 us |    } /* wait_io */' ' 0) ! 400.000 us |  } /* sys_read */' >log
    equal "$(figures log)" "sys_read,1,400000,250000 wait_io,1,150000,150000"
    matches "$(ftrail profile --csv log 2>&1)" "threshold.*may lack any call shorter than 150us"
    # A graph that only starts in mid-call has none.
    run -0 ftrail profile --csv <(printf '%s\n' ' 0) |    leaf();' '1.0 | 0) |  } /* sys_read */')
    [[ $output != *threshold* ]] || fail "$output"
}
