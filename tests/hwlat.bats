#!/usr/bin/env bats
# The hardware latency detector, as a tracer and as a command. tests/unit/gaps_test.c has its logic.
# shellcheck disable=SC2016,SC2154

load helpers
load live/helpers

sampled_cpu() {
    "$ROOT/scripts/cpus.sh" | tail -1
}

# configure WIDTH WINDOW
configure() {
    ftrail set hwlat_detector/cpumask "$(printf %x $((1 << $(sampled_cpu))))"
    ftrail set hwlat_detector/width 0
    ftrail set hwlat_detector/window "$2"
    ftrail set hwlat_detector/width "$1"
}

collector_pid() {
    ftrail ls | grep -oP 'hwlat \(pid \K\d+'
}

# sampler_of PID: the id of its sampling thread, once that has sampled for a few ticks.
sampler_of() {
    has_sampled() { cat "/proc/$1"/task/*/stat | awk '$2 == "(hwlatd)" && $14 + $15 > 1 { print $1 }' | grep .; }
    wait_until has_sampled "$1"
}

has_ended() {
    [[ $(ps -o stat= -p "$1") != [^Z]* ]]
}

traces() {
    ftrail get "${2-trace}" | grep -qP "$1"
}

# Without the test for interrupts, and with the lowest threshold, any machine has gaps to show.
start_with_gaps() {
    configure 20000 30000
    ftrail set hwlat_detector/method counters
    ftrail set tracing_thresh 1
    ftrail set current_tracer "$1"
}

# stall HOW TARGET WORD: a stall that falls while the sampler writes a record is not seen, so 27 of the 30 must be.
# Other delays can only add to one, so none may be too short, and three must be sized well.
stall() {
    compile gcc stalls/staller.c staller
    ./staller "$1" "$2" >stalls
    ftrail set tracing_on 0
    ftrail get trace >text
    awk -v word="$3" 'NR == FNR { length_us[NR] = $1; start[NR] = $2; next }
        /_noise:/ { for (i in start) {
            from = $(NF - 5 + !/thread_/) * 1e9; ns = $(NF - 3 + !/thread_/); middle = start[i] + length_us[i] * 500
            if (from < middle && from + ns > middle && /thread_noise/ && $NF == word) {
                found++; short += ns < length_us[i] * 900; sized += ns < length_us[i] * 1100
            } } }
        END { printf "%d found, %d short, %d sized\n", found, short, sized; exit !(found >= 27 && !short && sized >= 3) }' stalls text
}

# bats test_tags=alone
@test "a competing thread's 5 ms are found, sized, and put down to preemption" {
    configure 10000000 10000000
    ftrail set current_tracer hwlat
    sampler_of "$(collector_pid)"
    chrt -a -i -p 0 "$(collector_pid)"
    stall spin "$(sampled_cpu)" preempted
}

# bats test_tags=alone
@test "a stop signal's 5 ms are too, also by counters alone" {
    local method
    configure 10000000 10000000
    for method in auto counters; do
        ftrail set hwlat_detector/method "$method"
        ftrail set tracing_on 1
        ftrail set current_tracer hwlat
        stall stop "$(sampler_of "$(collector_pid)")" stopped
        ftrail set current_tracer nop
    done
}

@test "a stall is not blamed on hardware, so it passes the hard limit" {
    in_background ftrail hwlat -d 60 --width 60s --window 60s -c "$(sampled_cpu)" --threshold 1ms --hardlimit 400ms --json=out -q
    local pid=$! sampler
    sampler=$(sampler_of "$pid")
    # Twice, since one may fall while the sampler writes a record.
    for _ in 1 2; do
        sleep 0.1
        kill -STOP "$pid"
        wait_until grep -q 'State:.T' "/proc/$sampler/status"
        sleep 0.5
        kill -CONT "$pid"
    done
    kill -TERM "$pid"
    wait "$pid"
    jq -e '.causes.preemption.max_us > 450000 and .max_latency_us < 400000 and .passed and .duration_s < 50' out
}

@test "records have the kernel's line, or the older one, and the header says what is unexplained" {
    start_with_gaps hwlat
    wait_until traces 'hwlatd-\d+ +\[\d+\] \.{5} +[\d.]+: #2     inner/outer\(us\): [ \d]{4,}/[ \d]{5,} ts:\d+\.\d{9} count:\d+'
    ftrail set tracing_on 0
    ftrail get trace >text
    equal "$(sed -n 3p text | cut -c1-39)" "# the gaps that remain are unexplained:"
    equal "$(ftrail get tracing_max_latency)" "$(grep -oP 'us\): +\K\d+/\d+' text | tr / '\n' | sort -n | tail -1)"
    local age=$((EPOCHSECONDS - $(grep -m1 -oP ' ts:\K\d+' text)))
    ((age >= 0 && age < 200))
    ftrail extract 2>/dev/null
    equal "$(ftrail report | sed 's/^[^:]*\] [^:]*://')" "$(sed 's/^[^:]*\] [^:]*://' text)"
    ftrail set tracing_on 1
    start_with_gaps hwlat_detector
    wait_until traces ': cnt:1\tts:\d{10}\.0\d{9}\tinner:\d+\touter:\d+$'
    ftrail rm default
}

@test "its process ends with the tracer, the trail or the recording, also when stopped" {
    local ending pid
    for ending in "ftrail set current_tracer function" "ftrail reset" "ftrail rm default" "rm $FTRAIL_DIR/default" \
        'kill -STOP $pid; ftrail set current_tracer nop'; do
        configure 1000 100000
        ftrail set current_tracer hwlat
        pid=$(collector_pid)
        equal "$(ps -o sid= -p "$pid" | grep -cw "$(ps -o sid= -p $$ | xargs)") $(readlink "/proc/$pid/cwd")" "0 /"
        eval "$ending"
        [[ $ending != rm* ]] || wait_until has_ended "$pid"
        has_ended "$pid"
    done
    ftrail rm default
    local flags=(-p hwlat --thresh 1 --set hwlat_detector/method=counters --set hwlat_detector/window=20000
        --set hwlat_detector/width=10000 --set "hwlat_detector/cpumask=$(printf %x $((1 << $(sampled_cpu))))")
    run -0 --separate-stderr ftrail record "${flags[@]}" sh -c 'ftrail ls; sleep 0.5'
    has_ended "$(grep -oP 'pid \K\d+' <<<"$output")"
    matches "$(ftrail report)" "unexplained.* #1 +inner/outer"
    run ftrail record "${flags[@]}" sh -c 'ftrail ls; kill -9 $PPID'
    wait_until has_ended "$(grep -oP 'pid \K\d+' <<<"$output")"
}

@test "it rests while tracing is off, and its death is told and mended" {
    start_with_gaps hwlat
    local pid before
    pid=$(collector_pid)
    ftrail set tracing_on 0
    sleep 0.2
    before=$(cut -d' ' -f14,15 "/proc/$pid/stat")
    sleep 0.5
    (($(cut -d' ' -f14,15 "/proc/$pid/stat" | tr ' ' +) - (${before/ /+}) < 3))
    kill -9 "$pid"
    wait_until traces '^# the process of hwlat has died'
    ftrail set current_tracer hwlat
    ftrail set trace
    ftrail set tracing_on 1
    wait_until traces inner/outer
    ftrail rm default
}

@test "the modes place their threads, and real time is only on request" {
    local mask=0 cpu pid
    for cpu in $("$ROOT/scripts/cpus.sh" | head -2); do mask=$((mask | 1 << cpu)); done
    start_with_gaps hwlat
    ftrail set hwlat_detector/cpumask "$(printf %x "$mask")"
    for cpu in $("$ROOT/scripts/cpus.sh" | head -2); do
        wait_until traces "hwlatd-\\d+ +\\[0*$cpu\\].*inner/"
    done
    ftrail set hwlat_detector/mode per-cpu
    for cpu in $("$ROOT/scripts/cpus.sh" | head -2); do
        wait_until traces "hwlatd/$cpu-\\d+ +\\[0*$cpu\\].*inner/"
    done
    equal "$(ps -Lo cls= -p "$(collector_pid)" | sort -u | xargs)" TS
    ftrail set hwlat_detector/mode none
    ftrail set trace
    wait_until traces 'hwlatd-\d+ .*inner/'
    if chrt -f 1 true 2>/dev/null; then
        ftrail set hwlat_detector/width 1000
        ftrail set hwlat_detector/priority 3
        pid=$(collector_pid)
        wait_until sh -c "ps -Lo cls=,rtprio= -p $pid | grep -q 'FF  *3'"
    fi
    ftrail rm default
}

@test "osnoise events filter, trigger and switch like any other, also from the C API" {
    equal "$(ftrail list | grep osnoise | xargs)" "osnoise:irq_noise osnoise:thread_noise"
    configure 1000000 1000000
    ftrail set current_tracer hwlat
    equal "$(ftrail get set_event | xargs)" "osnoise:irq_noise osnoise:thread_noise"
    ftrail set events/osnoise/irq_noise/enable 0
    ftrail set events/osnoise/thread_noise/filter 'stopped == 1'
    ftrail set events/osnoise/thread_noise/trigger 'traceoff if stopped == 1 && duration > 150000000'
    ftrail set trace
    stops_once() { kill -STOP "$1" && sleep 0.2 && kill -CONT "$1" && sleep 0.05 && [[ $(ftrail get tracing_on) == 0 ]]; }
    wait_until stops_once "$(collector_pid)"
    equal "$(read_through sed '/_noise/!d; /thread_noise.* stopped$/d' -- get trace)" ""
    matches "$(ftrail get trace | tail -1)" "duration [0-9]{9,} ns"
    ftrail set current_tracer nop
    echo '#include <ftrail/control.h>
        int main(void) { return -ftrail_set(0, "current_tracer", "hwlat", 0); }' |
        gcc -I"$ROOT/include" -xc - -o starter -L"$BUILD" -Wl,-rpath,"$BUILD" -lftrail-control
    ./starter
    collector_pid
    ftrail rm default
}

@test "bad settings are refused with the cause, and the old ones stay" {
    configure 2000 100000
    ftrail set current_tracer hwlat
    local pid before file value cause
    pid=$(collector_pid)
    settings() { for file in width window cpumask mode priority; do ftrail get "hwlat_detector/$file"; done; }
    before=$(settings)
    while IFS='|' read -r file value cause; do
        run -1 ftrail set "hwlat_detector/$file" "$value"
        matches "$output" "$cause"
    done <<'CASES'
width|100001|a width of 100001 us is above the window of 100000 us
window|1999|a width of 2000 us is above the window of 1999 us
width|5ms|width takes a whole number of microseconds
window|4294967296|below 2\^32
cpumask|0|the mask has no CPU to sample; give at least one
cpumask||a mask of CPUs in hexadecimal
cpumask|80000000,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,00000000|cannot be sampled: it is offline
mode|fast|unknown mode 'fast'; choose one of none, round-robin, per-cpu
priority|100|up to 99
CASES
    equal "$(settings) $(collector_pid)" "$before $pid"
    ftrail rm default
    while IFS='|' read -r value cause; do
        # shellcheck disable=SC2086
        run -2 ftrail hwlat $value
        matches "$output" "$cause"
    done <<'CASES'
--width 2s|a width of 2000000 us is above the window of 1000000 us
--width 0|would sample nothing
--cpu-list 1023|CPU 1023 cannot be sampled
--cpu-list=|no CPU|--cpu-list takes
--cpu-list 3-1|--cpu-list takes
--duration 0|--duration takes
--duration 3x|--duration takes
--threshold -1|--threshold takes
--mode all|unknown mode
10|flags alone
CASES
    run -1 ftrail hwlat --report nosuch/report
    matches "$output" "cannot write nosuch/report"
}

@test "ftrail hwlat takes hwlatdetect's flags, as an ordinary user" {
    local user=(env)
    open_directory=$(mktemp -d)
    cp "$BUILD/ftrail" "$open_directory"
    ((EUID)) || { user=(as_nobody) && chown nobody "$open_directory"; }
    cd "$open_directory"
    local flags=(--duration=1 --threshold=1us --window=100ms --width=50ms --cpu-list="$(sampled_cpu)" --method counters)
    run -0 "${user[@]}" ./ftrail hwlat "${flags[@]}" --report=report --watch
    matches "$output" "^CPU $(sampled_cpu) \\(round-robin\\): 50000 us of each 100000 us, for gaps over 1 us.*ts: [0-9.]+, inner:"
    matches "$output" "cause +gaps +max us +total us.*unexplained +[1-9].*interrupt.*preemption.*histogram.*#.*Max Latency: [0-9]+us"
    equal "Samples recorded: $(wc -l <report)" "$(grep 'Samples recorded' <<<"$output")"
    run -1 "${user[@]}" ./ftrail hwlat "${flags[@]}" --hardlimit=1 --quiet
    equal "$output" ""
    run -0 --separate-stderr "${user[@]}" ./ftrail hwlat "${flags[@]}" --hardlimit 10s --json
    jq -e '.passed and .windows >= 2 and .causes.unexplained.gaps == ([.histogram[].unexplained] | add) and
        .max_latency_us == .cpus[0].max_latency_us and .max_latency_us == .causes.unexplained.max_us' <<<"$output"
    run -2 "${user[@]}" prlimit --rtprio=0 ./ftrail hwlat --priority 5
    matches "$output" "real-time priority 5 is not allowed"
    matches "$(on_terminal './ftrail hwlat -d 2 --window 100ms')" "50000 us of each.*1 of 2 s: [0-9]+ [a-z]+ gaps"
}
