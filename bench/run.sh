#!/usr/bin/env bash
# Measures ftrail against its targets (docs/benchmarks.md). Run nothing else meanwhile.
# Usage: bench/run.sh BUILD_DIRECTORY [SECTION]...
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

root=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
shift
ftrail=$build/ftrail
# shellcheck source=bench/lib.sh
source "$root/bench/lib.sh"

mapfile -t cpus < <("$root/scripts/cpus.sh")
if ((${#cpus[@]} < 2)); then
    echo "the benchmarks need two CPUs" >&2
    exit 1
fi
one_core=(taskset -c "${cpus[1]}")
two_cores=(taskset -c "${cpus[0]},${cpus[1]}")
# uftrace at its cheapest: no library calls, no scheduler events.
uftrace_record=(uftrace record -P . --no-libcall --no-event)

make -s -j2 -f "$root/scripts/workloads.mk" ROOT="$root" OUT="$build/workloads" bench
cd "$build/workloads"
trap 'rm -rf ./*.trail ./*.trail.old uftrace.data uftrace.data.old' EXIT

floor() {
    "${one_core[@]}" ./loop-plain floor
}

# Each workload prints the nanoseconds that CALLS calls took, without start-up: WORKLOAD BUILD CALLS [PREFIX]...
leaf() {
    calc "$("${@:3}" "./loop-$1" leaf "$2" 2>messages) * $2"
}

duktape() {
    "${@:3}" "./duk-$1" $(($2 / calls_a_round + 1)) 2>messages | awk '{ print $4 }'
}

# The number before WORD in the last recording's closing line.
recorded() {
    grep -oP "\d+(?= $1)" messages | tail -1
}

"$ftrail" record --lossless ./duk-traced 100 >/dev/null 2>messages
calls_a_round=$(($(recorded calls) / 100))

# added WORKLOAD CALLS PREFIX...: prints the nanoseconds added to a call, the floor, and their ratio.
added() {
    local plain traced least
    plain=$("$1" plain "$2" "${one_core[@]}")
    least=$(floor)
    traced=$("$1" traced "$2" "${@:3}")
    echo "$(calc "($traced - $plain) / $2") $least $(calc "($traced - $plain) / $2 / $least")"
}

section_flight() {
    local workload ns least ratio
    for workload in leaf duktape; do
        read -r ns least ratio < <(rounds added "$workload" 30000000 "${one_core[@]}" "$ftrail" record --flight)
        judge "--flight, $workload: added to a call" "$ratio" "x floor" "<=" 1.15 "$ns ns; floor $least ns"
    done
}

streamed() {
    added "$1" 100000000 "${two_cores[@]}" "$ftrail" record | tr '\n' ' '
    recorded "records lost" >>losses
    calc "$(stat -c %s trace.trail) / $(recorded calls)"
    echo " $(added "$1" 20000000 "${two_cores[@]}" "${uftrace_record[@]}" | cut -d' ' -f1)"
}

section_streaming() {
    local workload ns least ratio bytes peer
    for workload in leaf duktape; do
        : >losses
        read -r ns least ratio bytes peer < <(rounds streamed "$workload")
        judge "streaming, $workload: added to a call" "$ratio" "x floor" "<=" 1.35 "$ns ns; floor $least ns"
        judge "  lost in $ROUNDS runs of 100 M calls" "$(awk '{ sum += $1 } END { print sum }' losses)" records "<=" 0
        judge "  cheaper than uftrace" "$(calc "$peer / $ns")" x ">=" 4 "uftrace $peer ns"
        judge "  a call on disk" "$bytes" bytes "<=" 3
    done
    "${one_core[@]}" "$ftrail" record --flight -b 16384 ./duk-traced 100 >/dev/null 2>messages
    judge "a call in the ring, with all framing" "$(calc "16384 * 1024 / $(recorded calls)")" bytes "<=" 16
}

tails() {
    echo "$("${one_core[@]}" ./loop-plain tail) $(floor)" \
        "$("${two_cores[@]}" "$ftrail" record -O prefault "${one_core[@]}" ./loop-traced tail 2>messages)"
}

section_tail() {
    local row
    read -ra row < <(rounds tails)
    local least=${row[4]} names=("p99.9" "p99.99" "first call, median" "first call, worst of 500") i
    for i in 0 1 2 3; do
        local figure=("prefault, added: ${names[i]}" "$(calc "(${row[i + 5]} - ${row[i]}) / $least")" "x floor")
        local detail="${row[i + 5]} ns; untraced ${row[i]} ns"
        if ((i == 0)); then judge "${figure[@]}" "<" 10 "$detail"; else show "${figure[@]}" "$detail"; fi
    done
}

threads() {
    local one two
    one=$("${two_cores[@]}" "$ftrail" record --flight ./loop-traced leaf 30000000 1 2>messages)
    two=$("${two_cores[@]}" "$ftrail" record --flight ./loop-traced leaf 30000000 2 2>messages)
    echo "$one $two $(calc "$two / $one")"
}

section_threads() {
    local one two ratio
    read -r one two ratio < <(rounds threads)
    judge "two busy threads, a call" "$ratio" "x one" "<=" 1.1 "$two ns; one thread $one ns"
}

joined() {
    local plain traced
    plain=$(duktape plain 30000000 "${one_core[@]}")
    traced=$(duktape traced 30000000 "${two_cores[@]}" "$ftrail" record -p nop "${one_core[@]}")
    echo "$(calc "$plain / 1e6") $(calc "100 * ($traced / $plain - 1)")"
}

section_nop() {
    local plain percent
    read -r plain percent < <(ROUNDS=$((ROUNDS * 5)) rounds joined)
    judge "joined with nop, duktape: slower by" "$percent" % "<=" 3 "plain build $plain ms"
}

start_ups() {
    rm -rf uftrace.data uftrace.data.old
    echo "$(seconds "$ftrail" record "$@") $(seconds "${uftrace_record[@]}" "$@")"
}

section_start() {
    local own peer
    read -r own peer < <(ROUNDS=$((ROUNDS * 3)) rounds start_ups ./duk-traced 0)
    judge "start-up and end, duktape" "$(calc "$own / $peer")" "x uftrace" "<=" 1 "$own s; uftrace $peer s"
    read -r own peer < <(rounds start_ups ./many-functions)
    judge "start-up and end, 100,000 functions" "$own" s "<" 0.3 "uftrace $peer s"
}

readings() {
    local own peer
    own=$(seconds "${one_core[@]}" "$ftrail" "$1")
    peer=$(seconds "${one_core[@]}" uftrace "$2" --no-pager)
    echo "$own $peer $(calc "$peer / $own")"
}

section_reading() {
    local size=$((10000000 / calls_a_round)) own peer ratio
    "${uftrace_record[@]}" ./duk-traced "$size" >/dev/null
    "$ftrail" record --lossless ./duk-traced "$size" >/dev/null 2>messages
    read -r own peer ratio < <(rounds readings profile report)
    judge "profile, 10 M calls: faster than uftrace report" "$ratio" x ">=" 7 "$own s; uftrace $peer s"
    read -r own peer ratio < <(rounds readings report replay)
    judge "report, 10 M calls: faster than uftrace replay" "$ratio" x ">=" 5 "$own s; uftrace $peer s"
}

# Prints the peak megabytes of the recorder (without the trail's pages), of profile and of report.
memory() {
    # shellcheck disable=SC2016
    "$ftrail" record --lossless sh -c './duk-traced "$1" >/dev/null; cat /proc/$PPID/status' - \
        $(($1 / calls_a_round)) 2>messages |
        awk '/^VmHWM/ { peak = $2 } /^RssShmem/ { shared = $2 } END { printf "%.2f ", (peak - shared) / 1024 }'
    local command
    for command in profile report; do
        /usr/bin/time -f %M -o peak "$ftrail" "$command" >/dev/null
        printf '%.2f ' "$(calc "$(<peak) / 1024")"
    done
    echo
}

section_memory() {
    local small large names=(record profile report) i
    read -ra small < <(ROUNDS=3 rounds memory 10000000)
    read -ra large < <(ROUNDS=3 rounds memory 100000000)
    for i in 0 1 2; do
        judge "memory of ${names[i]}, 100 M calls" "${large[i]}" MB "<" 100
        judge "  against 10 M calls" "$(calc "${large[i]} / ${small[i]}")" x "<=" 1.1 "${small[i]} MB"
    done
}

# shellcheck disable=SC2086
section_others() {
    local flags ns least ratio
    for flags in "--thresh 1000" "-p function" "-C mono"; do
        read -r ns least ratio < <(rounds added duktape 30000000 "${one_core[@]}" "$ftrail" record --flight $flags)
        show "$flags, duktape: added to a call" "$ratio" "x floor" "$ns ns"
    done
    read -r ns least ratio < <(GLIBC_TUNABLES=glibc.pthread.rseq=0 \
        rounds added duktape 30000000 "${one_core[@]}" "$ftrail" record --flight)
    show "without rseq, duktape: added to a call" "$ratio" "x floor" "$ns ns"
}

echo "$(awk -F': ' '/^model name/ { print $2; exit }' /proc/cpuinfo), $(nproc) CPUs, Linux $(uname -r | cut -d- -f1)," \
    "$(uftrace --version | cut -d' ' -f1,2); medians of $ROUNDS rounds"
(($#)) || set -- flight streaming tail threads nop start reading memory others
for section in "$@"; do
    "section_$section"
done
echo "$missed targets missed"
((missed == 0))
