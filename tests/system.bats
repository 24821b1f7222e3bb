#!/usr/bin/env bats
# What the system did to a program: the scheduler, signals, memory and locks. kernel/ has the kernel's own events.
# shellcheck disable=SC2016,SC2030,SC2031

load helpers

system() {
    compile "${COMPILER:-gcc}" "system/$1" "${1%.*}" "${@:2}"
}

# "FUNCTION TEXT" for what lies within each outermost call of one thread.
placed() {
    ftrail report -O nocontext-info "$@" | awk '/^[a-z_]+\(\) \{/ { inside = $1; sub(/\(.*/, "", inside) } /^\}/ { inside = "" }
        inside && /^(  |[<=])/ { sub(/^ +(\/\* )?/, ""); sub(/ \*\/$/, ""); print inside, $0 }'
}

# The story's main thread, in short.
plot() {
    placed -O funcgraph-sched-switch --thread "$(ftrail report -O funcgraph-proc | sed -En 's/.*story-([0-9]+) .*sleeps\(\).*/\1/p')" |
        sed -E 's/sched_switch:.*prev_state=(\S+) .*/\1/; s/ \?$/ back/; s/(contention_\w+):.*/\1/; s/(call_site=\w+)\S* ptr=\S+/\1/; s/\} \/\*.*/}/'
}

@test "a sleep, a preemption, a signal, contention and an allocation each show in their function, in order" {
    needs_perf
    for COMPILER in gcc clang; do
        system story.c
        for how in record run "record -C mono" "record env $NO_RSEQ"; do
            echo "$COMPILER $how"
            read -r -a words <<<"$how"
            traced "${words[0]}" -p function_graph -e sched,signal,kmem,lock "${words[@]:1}" ./story
            plot >plot.txt
            # Any function may be preempted too, or sleep while a page of its code is read in.
            equal "$(awk '$2 == "R+" || ($2 == "S" && $1 !~ /sleeps|contends/) { getline; next } 1' plot.txt)" "sleeps S
sleeps back
takes_signal signal_deliver: sig=10 sa_handler=handler
takes_signal ==========>
$(grep -E '^takes_signal (handler|in_handler|})' plot.txt)
takes_signal <==========
contends contention_begin
contends S
contends back
contends contention_end
allocates kmalloc: call_site=allocates bytes_req=4242
allocates kfree: call_site=allocates"
            (($(grep -c '^is_preempted R+' plot.txt) >= 4))
            equal "$(cut -d' ' -f1 plot.txt | uniq | xargs)" "sleeps is_preempted takes_signal contends allocates"
            equal "$(count handler) $(count in_handler)" "1 1"
        done
    done
}

@test "a time off the CPU is one line in the graph, also when it is narrowed or cut" {
    needs_perf
    system story.c
    ftrail record -p function_graph -e sched_switch ./story
    lacks sched_switch ftrail report
    lacks 'slept|preempted [0-9]' ftrail report -O funcgraph-sched-switch
    equal "$(texts | grep -Ec '^ */\* (slept|preempted) [0-9.]+ [um]?s \*/$')" \
        "$(ftrail export -F jsonl -o - | grep -Ec '"kind":"(sleeping|preempted)"')"
    matches "$(placed)" 'sleeps slept [0-9.]+ m?s.*is_preempted preempted [0-9.]+ [um]?s'
    matches "$(texts --function sleeps --min-duration 25ms | grep -v preempted)" $'^sleeps\\(\\) \\{\n  /\\* slept [0-9.]+ m?s \\*/\n\\}'
    lacks '(slept|preempted) [0-9.]+ us' ftrail report --min-duration 1ms
    lacks 'slept|preempted [0-9]' ftrail report --min-duration 100s

    local woke
    woke=$(ftrail report -O funcgraph-abstime --function sleeps | awk '/slept/ { print $1; exit }')
    before() { awk "BEGIN { printf \"%.6f\", $woke - $1 }"; }
    matches "$(texts --function sleeps --from "$(before 0.01)")" '  /\* slept >=(9.99|10.00). ms \*/'
    matches "$(texts --function sleeps --from "$(before 0.01)" --to "$(before 0.005)")" '  /\* slept >=(4.99|5.00). ms \*/'
    matches "$(ftrail export -F jsonl -o - --from "$(before 0.01)" | grep sleeping)" '"quality":"at least"'
}

@test "a sleep that the trace holds only one end of still has a line" {
    needs_perf
    gcc -xc - -o reader <<<'int getchar(void); int main(void) { while (getchar() >= 0) {} }'
    mkfifo orders
    ftrail run -p function_graph -e sched_switch ./reader <orders 3>&- &
    started+=("$!")
    exec {orders}>orders
    wait_until has_event '|    /\* went to sleep \*/'
    ftrail set trace
    echo >&"$orders"
    wait_until has_event '/\* back on the CPU \*/'
}

@test "profile splits each function's time, also under --thresh and when narrowed" {
    needs_perf
    system story.c
    for flags in "/" "--thresh 1000/" "/--min-duration 1ms" "/--function sleeps --function is_preempted"; do
        # shellcheck disable=SC2086
        ftrail record -p function_graph -e sched_switch ${flags%/*} ./story
        # shellcheck disable=SC2086
        ftrail profile --csv ${flags#*/} | cut -d, -f1-4,10-12 | tee profile.csv
        equal "$(head -1 profile.csv)" function,calls,total_ns,self_ns,running_ns,sleeping_ns,preempted_ns
        awk -F, 'NR > 1 && ($5 + $6 + $7 - $3) ^ 2 > 16 { exit 1 }
            $1 == "sleeps" { found += $6 > 25e6 } $1 == "is_preempted" { found += $6 == 0 && $7 > 0 && $5 > 0 }
            END { exit found != 2 }' profile.csv
    done
    matches "$(ftrail profile | head -1)" "Running +Sleeping +Preempted"
}

@test "sched events have the kernel's fields, follow children, and filter, trigger and count" {
    needs_perf
    ftrail record -e 'sched_process_*' sh -c '/bin/sleep 0.01; :'
    matches "$(texts | xargs)" "^sched_process_exec: filename=\S*sh pid=([0-9]+) \S+ sched_process_fork: comm=sh pid=[0-9]+ child_comm=sh \
child_pid=([0-9]+) sched_process_exec: filename=\S*/sleep \S+ \S+ sched_process_exit: comm=sleep \S+ prio=1.. sched_process_exit: comm=sh "
    ftrail record -e sched_switch -f 'prev_state == 1 && prev_comm == "sleep"' nice -n 5 sleep 0.1
    matches "$(texts | tail -1)" "^sched_switch: prev_comm=sleep prev_pid=[0-9]+ prev_prio=$((120 + $(nice -n 5 nice))) prev_state=S ==> next_comm=<...> next_pid=-1"
    equal "$(ftrail stat -x, -e sched_process_fork,sched_process_exit sh -c 'for i in 1 2 3; do /bin/true; done; :' 2>&1 | xargs)" \
        "3,sched:sched_process_fork 4,sched:sched_process_exit"
    ftrail record -e sched_process_fork -R traceoff -e sched_process_exit sh -c '/bin/sleep 0.3; :'
    equal "$(texts | cut -d: -f1)" sched_process_fork
    ftrail set tracing_on 1
    equal "$(ftrail get events/sched/sched_switch/format | grep field:)" "$(grep field: "$REFERENCE/format-sched-sched_switch.txt")"
}

@test "an exec names the program, also one with an executable stack" {
    needs_perf
    gcc -xc - -z execstack -o nested <<<'int main(void) { return 0; }'
    ftrail record -e sched_process_exec ./nested
    matches "$(texts)" "filename=\S*/nested "
}

@test "switches keep their place in a time namespace" {
    needs_perf
    unshare -rT true 2>/dev/null || skip "needs time namespaces"
    system story.c
    for clock in local boot; do
        unshare -rTf --monotonic=-5 --boottime=1000 ftrail record -C $clock -p function_graph -e sched_switch ./story
        matches "$(placed)" "sleeps slept [0-9.]+ m?s"
    done
}

@test "a snapshot has the switches that led up to it" {
    needs_perf
    system story.c
    ftrail record -p function_graph -e sched_switch --slower sleeps:10ms ./story
    matches "$(placed trace-1.trail)" "sleeps slept [0-9.]+ m?s"
}

@test "where perf_event_open is forbidden, the cure is named and the rest is recorded" {
    system story.c
    system deny_perf.c
    run -0 ./deny_perf ftrail record -p function_graph -e sched,kmem ./story
    matches "${lines[0]}" "sched events are left out: .*(seccomp profile|perf_event_paranoid=2)"
    matches "$(ftrail report)" "# sched events are left out.*kmalloc"
    matches "$(./deny_perf ftrail stat -x, -e sched_switch true 2>&1)" "<not counted>,sched_switch"
}

@test "handlers get arrows and the h flag, when they nest, make a tail call or jump out" {
    pin
    local turn='==========> outer(){ ==========> inner(){ step(); } <========== step(); } <========== afterwards();'
    for COMPILER in gcc clang; do
        system handlers.c
        for flags in "" "-e signal"; do
            # shellcheck disable=SC2086
            ftrail record -p function_graph $flags ./handlers
            equal "$(texts | sed -E '/signal_deliver/d; s/ |\/\*.*//g' | xargs)" "$turn $turn ==========> jumper(); <========== afterwards();"
        done
        equal "$(texts | grep -o 'sig=.*[a-z]' | head -2 | xargs)" "sig=10 sa_handler=outer sig=12 sa_handler=inner"
        ftrail report | grep -qE '^ *[0-9]+\)   ==========> \|$'
        equal "$(graph -O nofuncgraph-irqs | grep -v signal_ | xargs)" "afterwards(); afterwards(); afterwards();"

        ftrail record -p function ./handlers
        equal "$(ftrail report -O noprint-parent | awk '!/^#/ { print $3, $5 }' | sort -u | xargs)" \
            "..... afterwards ..h.. inner ..h.. jumper ..h.. outer ..h.. step"
        run -1 grep 'step <-\(libftrail\|0x\)' <(ftrail report)

        ftrail record --thresh 0.001 ./handlers
        equal "$(ftrail report -O latency-format | grep -c '\.\.\.\.\. .*afterwards')" 3
    done
}

# "FUNCTION BLOCKS BYTES LEAKED_BYTES", as xtree.awk gives them.
by_function() {
    ftrail profile --memory --csv | awk -F, '/^by_/ { sub(/\+.*/, "", $1); blocks[$1] += $2; bytes[$1] += $3; leaked[$1] += $5 }
        END { for (name in blocks) print name, blocks[name], bytes[name], leaked[name] }' | sort
}

@test "allocations equal valgrind's, however the program is linked and whichever allocator it has" {
    needs valgrind
    system memory.cpp -std=c++17
    valgrind -q --xtree-memory=full --xtree-memory-file=xtree ./memory
    local expected
    expected=$(awk -f "$ROOT/tests/system/xtree.awk" xtree | sort)
    equal "$(wc -l <<<"$expected")" 6
    for flags in "gcc" "gcc -fno-plt -Wl,-z,now" "gcc -no-pie -fno-pie" "clang -stdlib=libc++" "gcc -fsanitize=address" "gcc -l:libjemalloc.so.2"; do
        echo "$flags"
        read -r -a words <<<"$flags"
        COMPILER=${words[0]} system memory.cpp -std=c++17 "${words[@]:1}"
        ASAN_OPTIONS=detect_leaks=0 ftrail record -e kmem ./memory
        equal "$(by_function)" "$expected"
    done
}

@test "what libc and libstdc++ allocate for the program counts, however early they are bound" {
    system memory.cpp -std=c++17
    LD_BIND_NOW=1 ftrail record -e kmem ./memory libraries
    ftrail profile --memory --csv >eager
    grep -q '^getdelim \[libc\]\|^getdelim+\|^__getdelim' eager
    ftrail record -e kmem ./memory libraries
    diff <(ftrail profile --memory --csv) eager
    run -1 grep '^operator new' eager
}

@test "what kmem cannot see is said, and so is what a stopped collector has lost" {
    needs_perf
    echo 'void *malloc(unsigned long size) { static char room[1 << 20]; static int used; return room + (used += 4096); }
        int main(void) { return !malloc(1); }' | gcc -x c - -rdynamic -o own
    matches "$(ftrail record -O nomove-code -e kmem ./own 2>&1)" "own has an allocator of its own"
    echo 'int main(void) { return 0; }' | gcc -x c - -static -o static
    matches "$(ftrail stat -e kmem,sched_switch ./static 2>&1)" "it is statically linked"
    run -2 ftrail record -e sched_switch -R stacktrace true
    matches "$(ftrail record -e sched:sched_wakeup true 2>&1 | head -1)" "for the kernel's, write kernel/sched:sched_wakeup"

    echo '#include <unistd.h>
        int main(void) { for (int i = 0; i < 15000; i++) usleep(1); }' | gcc -x c - -o sleeper
    # Nothing follows on the sleeper's CPU to bring the kernel's own notice. Its path decides how much of the full ring
    # is left over: 8, 16 or 24 bytes.
    local last directory
    last=$("$ROOT/scripts/cpus.sh" | tail -1)
    pin
    for directory in a a12345678 a1234567812345678; do
        mkdir "$directory" && cp sleeper "$directory"
        run -0 ftrail stat -e sched_switch bash -c 'collector=$(ftrail ls | sed -E "s/.*collector \(pid ([0-9]+).*/\1/")
            kill -STOP $collector; taskset -c "$0" "$1"; kill -CONT $collector' "$last" "$directory/sleeper"
        matches "$output" "the kernel dropped at least [0-9]+ records"
    done
}

@test "failed allocations and bad_alloc leave the counts right" {
    system memory.cpp -std=c++17
    ftrail record -e kmem ./memory fail
    matches "$(by_function)" "by_calloc 2 154 0"
    equal "$(texts | grep -c 'call_site=fails.* ptr=(nil)')" 2
    equal "$(ftrail profile --memory --csv | awk -F, '/^fails/ { bytes += $3; leaked += $4 } END { print bytes, leaked }')" "5 0"
    ftrail record -e kmalloc ./memory
    matches "$(ftrail profile --memory | grep by_leaking)" "^ +3 +3000 +- +-  by_leaking"
    ftrail record ./memory
    run -1 ftrail profile --memory
    matches "$output" "has no allocations; record them with -e kmem"
}

@test "stat counts allocations across a whole build, and kmalloc filters and triggers" {
    system memory.cpp -std=c++17
    printf 'all:\n\t@./memory\n\t@./memory\n\t@$(CC) -c $(ROOT)/tests/programs/library.c -DNAME=a -I$(ROOT)/tests/programs\n' >Makefile
    equal "$(ftrail stat -x, -e kmem:kmalloc -f 'bytes_req == 100000' make -s ROOT="$ROOT" 2>&1)" "2,kmem:kmalloc"
    (($(ftrail stat -x, -e kmem:kmalloc make -s ROOT="$ROOT" 2>&1 | cut -d, -f1) > 5000))
    ftrail record -e kmalloc -f 'bytes_req == 640' -R 'stacktrace if bytes_req == 640' ./memory
    matches "$(texts | xargs)" "^kmalloc: call_site=by_alignment\S+ ptr=\S+ bytes_req=640 <stack trace> => by_alignment => main"
}

@test "contention on mutexes and rwlocks is recorded with its wait, and failing calls fail as before" {
    system locks.c
    ftrail record -e lock ./locks contend
    equal "$(texts | sed -E 's/0x\w+ //; s/\+0x.*//; s/ wait_ns=[0-9]{7,}$//' | xargs)" "contention_begin: (flags=MUTEX) call_site=times_out \
contention_end: (ret=110) contention_begin: (flags=READ) call_site=times_out contention_end: (ret=110) \
contention_begin: (flags=WRITE) call_site=times_out contention_end: (ret=0)"
    ./locks corners
    ftrail record -e lock ./locks corners
    equal "$(texts)" ""
    ftrail record -p lockhold -e lock ./locks corners
    system locks.c -DOLD_CONDITIONS
    ftrail record -p lockhold ./locks corners
}

check_longest_hold() {
    matches "$1" "latency: ([0-9]+) us, #4/4.*task: locks-[0-9]+ \(uid:$EUID .*started at: holds_longest.*ended at:   holds_longest"
    ((BASH_REMATCH[1] >= 300000 && BASH_REMATCH[1] < 600000))
    equal "$(sed -E '/^#/d; s/.*us.: //; s/\(0x.*\)//' <<<"$1" | xargs)" \
        "pthread_mutex_lock <-holds_longest first_step <-holds_longest last_step <-holds_longest pthread_mutex_unlock <-holds_longest"
}

@test "lockhold keeps the longest hold, under record and in a live trail" {
    system locks.c
    run -0 ftrail record -p lockhold ./locks hold
    matches "$output" "the longest hold of a lock took [0-9]{6} us, in locks-"
    check_longest_hold "$(ftrail report)"

    ftrail run -p lockhold ./locks hold
    check_longest_hold "$(ftrail get trace)"
    matches "$(ftrail get trace)" "latency: $(ftrail get tracing_max_latency) us"
    ftrail run ./locks corners
    check_longest_hold "$(ftrail get trace)"
    ftrail set tracing_max_latency 0
    ftrail run ./locks contend
    matches "$(ftrail get trace)" "started at: (contend|main)"

    run -1 ftrail set snapshot 1
    matches "$output" "lockhold has the snapshot buffer"
    run -2 ftrail record -p lockhold --slower main:1ms ./locks hold
    run -2 ftrail record -p lockhold -C counter ./locks hold
}

start_churn() {
    gcc -shared -fPIC "$ROOT/tests/system/pvalloc.c" -o libpvalloc.so
    system churn.c ./libpvalloc.so
    mkfifo orders answers
    ftrail run "$@" ./churn <orders >answers 3>&- &
    churn=$!
    started+=("$churn")
    exec {orders}>orders {answers}<answers
    allocator_is_called_by churn
}

allocator_is_called_by() {
    local answer
    echo >&"$orders"
    read -r -t 20 -u "$answers" answer
    equal "${answer%%.so*}" "$1"
}

has_event() {
    ftrail get trace | grep -q "$1"
}

@test "a running program gets each of them through the files, and is as before when they are off" {
    needs_perf
    start_churn -p function_graph
    for event in kmem/kmalloc lock/contention_end signal/signal_deliver; do
        ftrail set "events/$event/enable" 1
        wait_until has_event "|    /\* ${event#*/}: "
    done
    ftrail set events/sched/sched_switch/enable 1
    wait_until has_event '|    /\* slept '
    ftrail set trace
    matches "$(timeout 10 ftrail get trace_pipe | head -200)" '\|    /\* slept [0-9.]+ [um]?s \*/'
    ftrail set options/funcgraph-sched-switch 1
    wait_until has_event '|    /\* sched_switch: '
    allocator_is_called_by libftrail
    matches "$(ftrail ls)" 'collector \(pid [0-9]+\)'
    equal "$(ftrail get trace | grep -o '[a-z]*_comm=[a-z]*' | sort -u | xargs)" "next_comm= next_comm=churn prev_comm= prev_comm=churn"
    ftrail set trace
    matches "$(timeout 10 ftrail get trace_pipe | head -200)" '\|    /\* sched_switch'

    for change in "buffer_size_kb 256" "trace_clock mono" "snapshot 1" "current_tracer lockhold" "current_tracer nop"; do
        # shellcheck disable=SC2086
        ftrail set $change
        ftrail set trace
        [[ $change == *lockhold ]] || wait_until has_event sched_switch
    done
    for ((turn = 0; turn < 100; turn++)); do
        ftrail set events/enable $((turn % 2 == 0))
    done
    allocator_is_called_by churn
    lacks collector ftrail ls
    ftrail set trace
    allocator_is_called_by churn
    run -1 has_event '^[^#]'
}

@test "the switches just before tracing_on goes to 0 are kept, and a dead collector is reported and revived" {
    needs_perf
    start_churn -e sched_switch
    local collector
    collector=$(ftrail ls | sed -E 's/.*collector \(pid ([0-9]+).*/\1/')
    ftrail set trace
    kill -STOP "$collector"
    wait_until grep -q 'State:.T' "/proc/$collector/status"
    # It sleeps until the next question.
    allocator_is_called_by churn
    wait_until grep -q 'State:.S' "/proc/$churn/status"
    ftrail set tracing_on 0
    kill -CONT "$collector"
    has_event sched_switch
    kill -9 "$collector"
    wait_until has_event 'has died'
    ftrail set tracing_on 1
    ftrail set trace
    wait_until has_event sched_switch
}

@test "a program that did not wait for a stalled collector is followed once the collector goes on" {
    needs_perf
    ftrail run -e sched_switch true
    local collector
    collector=$(ftrail ls | sed -E 's/.*collector \(pid ([0-9]+).*/\1/')
    kill -STOP "$collector"
    wait_until grep -q 'State:.T' "/proc/$collector/status"
    ftrail run bash -c 'kill -CONT "$0"; until ftrail get trace | grep "prev_pid=$$ "; do ((SECONDS < 10)) || exit 1; done' "$collector"
}

@test "all means the program's own events, and ftrail's are listed" {
    system story.c
    run -0 ftrail record -e all ./story
    equal "$(texts)" ""
    equal "$(ftrail list | grep -v osnoise | xargs)" "exceptions:page_fault_user kmem:kfree kmem:kmalloc \
lock:contention_begin lock:contention_end \
sched:sched_process_exec sched:sched_process_exit sched:sched_process_fork sched:sched_switch signal:signal_deliver \
wait:wait_end wait:wake"
    run -2 ftrail record -e kmalloc -f 'bytes > 1' ./story
    matches "$output" "whose fields are call_site, ptr, bytes_req"
    run -2 ftrail record -a ./story
    run -2 ftrail record -p function --kernel-graph ./story
}
