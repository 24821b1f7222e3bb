#!/usr/bin/env bats
# Several files as one trace, and export -F trail. Random cuts are tested in unit/files_test.c.
# shellcheck disable=SC2154

load helpers

FIXTURES=$ROOT/tests/fixtures

# save FILE [ARGUMENT]...
save() {
    ftrail export -F trail -o "$@" 2>/dev/null
}

# digest ARGUMENT...: of all that ftrail prints.
digest() {
    read_through md5sum -- "$@" 2>/dev/null
}

# stamps COUNT: that many timestamps, evenly spread over the records of trace.trail.
stamps() {
    # shellcheck disable=SC2016
    read_through awk -v count="$1" '/^ *[0-9]+\.[0-9]+ \|/ { at[n++] = $1 }
        END { for (i = 1; i <= count; i++) print at[int(n * i / (count + 1))] }' -- report -O funcgraph-abstime
}

# Cuts trace.trail into parts/0.trail and so on, which share a microsecond with their neighbours.
cut_up() {
    local number=0 from=0ms stamp
    mkdir -p parts
    for stamp in $(stamps "$(($1 - 1))"); do
        save "parts/$((number++)).trail" --from "$from" --to "$stamp"
        from=$stamp
    done
    save "parts/$number.trail" --from "$from"
}

# expect_whole FILE...: every view of them is that of trace.trail.
expect_whole() {
    local view
    for view in "report -O funcgraph-abstime,funcgraph-proc" "profile --csv" "export -F jsonl"; do
        # shellcheck disable=SC2086
        equal "$view: $(digest $view "$@")" "$view: $(digest $view)"
    done
}

@test "cuts stand alone, and together are the whole, in any order and however often they are named" {
    build busy
    run ftrail record ./busy 3 20000 kill
    cut_up 4
    expect_whole parts
    expect_whole parts/{3,1,0,2,1}.trail trace.trail - <parts/2.trail
    run -0 --separate-stderr ftrail report parts/1.trail
    equal "$stderr" ""
    [[ $output == *'leaf();'* && $output != *LOST* && $output != *killed* ]]
    matches "$(ftrail report parts/3.trail)" "was last in.*killed by signal 9"
    save again.trail parts
    expect_whole again.trail
}

@test "the index serves a directory of cuts, and a merge, as it does one file" {
    build busy
    ftrail record ./busy 2 1200000
    ftrail record -o other.trail -C mono ./busy 1 50000
    mkdir parts
    save parts/0.trail --to 5ms
    save parts/1.trail --from 5ms --to 10ms
    save parts/2.trail --from 10ms
    local question
    # shellcheck disable=SC2086
    for question in "profile --csv" "report --from 9900us --to 10100us" "report --min-duration 1ms"; do
        equal "$(digest $question parts)" "$(digest $question)"
        equal "$(digest $question parts other.trail)" "$(FTRAIL_INDEX=off digest $question parts other.trail)"
    done
    # One summary for each of the three traces.
    # shellcheck disable=SC2086
    for question in trace.trail parts "parts other.trail"; do FTRAIL_CACHE=$PWD/kept ftrail profile $question; done
    equal "$(find kept -type f | wc -l)" 3
}

@test "a missing cut is marked as a loss" {
    build busy
    ftrail record ./busy 0 20000
    cut_up 3
    run -0 --separate-stderr ftrail profile --raw --csv parts/{0,2}.trail
    matches "$stderr" "records of a recording lie between these files"
    matches "$output" $'\nleaf,[^\n]*,lost records'
    (($(lost parts/{0,2}.trail 2>/dev/null) > 10000))
    equal "$(lost parts/{1,2}.trail)" 0
}

@test "a cut by thread has only that thread, and such cuts join too" {
    build busy
    local rseq
    for rseq in 1 0; do
        GLIBC_TUNABLES=glibc.pthread.rseq=$rseq ftrail record ./busy 2 20000
        save 0.trail --thread worker0
        save others.trail --thread worker1 --thread busy
        equal "$(count leaf 0.trail) $(count main 0.trail) $(lost 0.trail)" "20000 0 0"
        expect_whole 0.trail others.trail
        expect_whole 0.trail trace.trail
    done
}

@test "calls that were only counted are in no cut, but are there again in all of them together" {
    compile gcc any/hot.c program
    ftrail record --budget 3 ./program 1 >/dev/null 2>&1
    (($(only_counted) > 0)) || skip "the budget counted nothing"
    mkdir parts
    save parts/0.trail --to 300ms
    save parts/1.trail --from 300ms
    equal "$(digest profile --csv parts)" "$(digest profile --csv)"
    lacks ',counted,' ftrail profile --csv parts/0.trail
}

@test "overlapping snapshots count nothing twice" {
    with_events gcc requests "$SITES" "$ROOT/tests/stalls/requests.c"
    ftrail record -b 2048 --slower request:20ms ./requests 2 1000 21 22 2>/dev/null
    equal "$(echo trace-*.trail | wc -w)" 4
    equal "$(count slow_step trace-*.trail) $(lost trace-*.trail)" "4 0"
    equal "$(digest profile --csv .)" "$(digest profile --csv)"
}

@test "copies of a live trail join, also after some of it has been cleared" {
    build shop
    ftrail run -p function_graph ./shop
    save 1.trail -t default
    ftrail run ./shop
    save 2.trail -t default
    equal "$(count store 1.trail) $(count store 2.trail) $(count store 1.trail 2.trail)" "3 6 6"
    ftrail set trace ''
    ftrail run ./shop
    ftrail extract -o 3.trail 2>/dev/null
    equal "$(count store 3.trail) $(count store ./?.trail) $(lost ./?.trail)" "3 9 0"
    ftrail run -p function ./shop
    save 4.trail -t default
    run -1 ftrail report .
    matches "$output" "cannot be shown together"
}

@test "different recordings keep their calls, share their rows, and are in the wall clock's order" {
    build shop
    build busy
    ftrail record -o c.trail ./shop
    ftrail record -o b.trail -C mono_raw ./busy 2 3000
    run ftrail record -o a.trail -C tai ./shop 3
    equal "$(count store ./?.trail) $(count leaf ./?.trail) $(count main ./?.trail)" "6 6000 3"
    equal "$(digest report ./?.trail)" "$(digest report c.trail a.trail b.trail a.trail)"
    matches "$(ftrail report .)" ": ./shop
# [^ ]*: ./busy 2 3000
# [^ ]*: ./shop 3 \(exited with status 3\)"
    local file difference
    difference=$(($(column work 3 .) - $(column work 3 b.trail)))
    ((${difference#-} < 3000))
    # The times of one are within a microsecond of what they are alone.
    for file in ./?.trail .; do
        ftrail export -F jsonl "$file" | sed -En 's/.*"unix_ns":([0-9]+).*"name":"(nap|work)".*/\1/p' | sort
    done >both
    equal "$(wc -l <both)" 8
    paste <(head -4 both | sort) <(tail -4 both) | while read -r alone merged; do
        ((alone - merged < 1000 && merged - alone < 1000))
    done
    save all.out .
    equal "$(digest report all.out)" "$(digest report .)"
    equal "$(digest profile --csv all.out)" "$(digest profile --csv .)"
    run -1 ftrail report all.out b.trail
    matches "$output" "the same stretch of one recording"
}

@test "events and stack traces of different programs keep their names" {
    with_events gcc shop shop_main.c shop_close.c
    with_events gcc requests "$SITES" "$ROOT/tests/stalls/requests.c"
    ftrail record -o 1.trail -p nop ./requests 1 0 1
    ftrail record -o 2.trail -e all -O stacktrace ./shop
    ftrail record -o 3.trail -e all ./shop
    equal "$(texts ./?.trail)" "$(texts 1.trail && texts 2.trail && texts 3.trail)"
}

@test "names that symbolize has saved survive a cut and a merge" {
    gcc -O1 -g ${SITES:+"$SITES"} -Wl,--build-id "$ROOT/tests/symbolize/oven.c" -o oven.debug
    strip oven.debug -o oven
    ftrail record -o 1.trail ./oven 2>/dev/null
    ftrail record -o 2.trail ./oven 2>/dev/null
    ftrail symbolize 1.trail
    rm oven oven.debug
    save cut.out 1.trail --from 1ns
    equal "$(count main 2.trail) $(count main cut.out) $(count main .)" "0 1 2"
}

@test "hosts whose pids clash are kept apart, and jsonl has each one's own" {
    needs hostname
    unshare -Urpuf true 2>/dev/null || skip "no user namespaces"
    build shop
    local host
    for host in east west; do
        unshare -Urpuf --mount-proc sh -c "hostname $host && ftrail record -o $host.trail ./shop"
    done
    run -0 ftrail report -O funcgraph-proc .
    matches "$output" "# east: ./shop
# west: ./shop \(10000000 is added to its pids\)"
    matches "$(ftrail info .)" "merges +east: ./shop"
    matches "$(ftrail info --json .)" '"host": "west", "architecture": "[^"]+", "pid_offset": 10000000'
    equal "$(ftrail profile --per-thread --csv . 2>/dev/null | grep -c handle_request)" 2
    equal "$(ftrail export -F jsonl . 2>/dev/null | cut -d, -f1-3 | uniq)" \
        "$(for host in east west; do ftrail export -F jsonl $host.trail | cut -d, -f1-3 | uniq; done)"
}

@test "a recording that has ended is not stretched to the end of the selected time" {
    build busy
    build shop
    run ftrail record -o 1.trail ./busy 0 10 kill
    ftrail record -o 2.trail ./shop
    local to
    to=$(ftrail report -O funcgraph-abstime . | awk '/ nap\(\)/ { print $1 }')
    (($(column finish 3 --raw --to "$to" .) <= $(column finish 3 --raw 1.trail) + 1))
}

@test "a profile claims no running time for a recording that lacks sched_switch" {
    needs_perf
    build busy
    mkdir runs
    ftrail record -p function_graph -e sched -o runs/1.trail ./busy 0 10
    matches "$(ftrail profile runs)" 'Running +Sleeping'
    ftrail record -o runs/2.trail ./busy 0 10
    save merged.trail runs
    local input
    for input in runs merged.trail; do
        lacks Running ftrail profile "$input"
        matches "$(ftrail profile "$input" 2>&1)" 'only some of the recordings have sched_switch'
    done
}

@test "--diff says so if it takes the parts of one recording for runs" {
    build shop
    ftrail record ./shop
    cut_up 2
    matches "$(ftrail profile --diff parts trace.trail 2>&1)" 'parts/0.trail and parts/1.trail are parts of one recording'
    matches "$(ftrail profile --diff trace.trail parts 2>&1)" 'parts/0.trail and parts/1.trail are parts of one recording'
    [[ $(ftrail profile --diff parts/0.trail parts/1.trail 2>&1) != *'of one recording'* ]]
}

@test "files of version 1 join with their own cuts, and merge with each other" {
    cp "$FIXTURES/format-1-coroutines.trail" trace.trail
    cut_up 3
    expect_whole parts "$FIXTURES/format-1-coroutines.trail"
    local files=("$FIXTURES"/format-1-{budget,coroutines,graph}.trail) file calls=0
    for file in "${files[@]}"; do calls=$((calls + $(count main "$file"))); done
    ((calls >= 3))
    equal "$(count main "${files[@]}")" "$calls"
}

@test "saved cuts of a merge still join" {
    equal "$(digest report -O funcgraph-abstime "$FIXTURES"/format-2-*-cut.trail)" \
        "$(digest report -O funcgraph-abstime "$FIXTURES"/format-{1-coroutines,2-untimed}.trail)"
}

@test "an imported log can be cut and joined, but has no wall clock to be merged by" {
    save trace.trail "$FIXTURES/kernel-6.12/graph-proc-abstime-tail.txt"
    cut_up 3
    expect_whole parts
    run -1 ftrail report parts "$FIXTURES/format-1-graph.trail"
    matches "$output" "parts/0.trail cannot be lined up with other recordings, since it has no wall clock"
}

@test "recordings that cannot be shown together are refused" {
    build shop
    ftrail record ./shop
    ftrail record -o list.trail -p function ./shop
    ftrail record -o counter.trail -C counter ./shop
    run -1 ftrail report trace.trail list.trail
    matches "$output" "trace.trail has the tracer function_graph and list.trail has function"
    run -1 ftrail profile trace.trail counter.trail
    matches "$output" "counter.trail cannot be lined up .* gives no times"
    run -1 ftrail profile trace.trail absent.trail
    matches "$output" "cannot open absent.trail"
}

@test "a damaged or unfinished file among several is named" {
    build busy
    ftrail record -o a.trail ./busy 0 200000
    ftrail record -o b.trail ./busy 0 200000
    truncate -s -1000 b.trail
    run -0 ftrail profile .
    matches "$output" "./b.trail is cut short"
    printf 'scribble' | dd of=a.trail bs=1 seek=$(($(stat -c %s a.trail) / 2)) conv=notrunc status=none
    run -0 ftrail profile .
    matches "$output" "./a.trail is damaged"
}

@test "export -F trail replaces no input, and refuses flags that choose calls" {
    build shop
    ftrail record ./shop
    cp trace.trail kept
    cp trace.trail other.trail.old
    echo text >other.trail
    ln -s trace.trail link
    local words
    for words in "trace.trail" "trace.trail ." "link trace.trail" "other.trail other.trail.old" "trace.trail -"; do
        # shellcheck disable=SC2086
        run -2 ftrail export -F trail -o $words <trace.trail
        matches "$output" "is the input"
    done
    cmp kept trace.trail
    cmp kept other.trail.old
    for words in "--function nap" "--min-duration 1ms" "-e all"; do
        # shellcheck disable=SC2086
        run -2 ftrail export -F trail $words
        matches "$output" "cuts only by --from, --to and --thread; give ${words% *} to"
    done
    run -1 ftrail export -F trail -o /dev/full
    matches "$output" "No space left"
    equal "$(ftrail export -F trail -o - | digest report -)" "$(digest report)"
}

@test "more files than the soft limit on descriptors are read, and the hard limit is explained" {
    build shop
    ftrail record ./shop
    mkdir copies
    tee copies/{1..100}.trail <trace.trail >/dev/null
    equal "$(ulimit -Sn 32 && count store copies)" 3
    run -1 bash -c 'ulimit -n 32 && ftrail report copies'
    matches "$output" "cannot read 100 files at once, since at most 32 can be open"
}
