#!/usr/bin/env bash
# Measures ftrail against its targets (docs/benchmarks.md). Run nothing else meanwhile.
# Usage: bench/run.sh BUILD_DIRECTORY [SECTION]...
# Quoted dollar signs here are for awk and for an inner shell:
# shellcheck disable=SC2016
set -Eeuo pipefail
shopt -s inherit_errexit
export LC_ALL=C

root=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
shift
ftrail=$build/ftrail
# shellcheck source=bench/lib.sh
source "$root/bench/lib.sh"
# shellcheck source=bench/events.sh
source "$root/bench/events.sh"
# shellcheck source=bench/live.sh
source "$root/bench/live.sh"
# shellcheck source=bench/stalls.sh
source "$root/bench/stalls.sh"
# shellcheck source=bench/system.sh
source "$root/bench/system.sh"
# shellcheck source=bench/unprepared.sh
source "$root/bench/unprepared.sh"

mapfile -t cpus < <("$root/scripts/cpus.sh")
if ((${#cpus[@]} < 2)); then
    echo "the benchmarks need two CPUs" >&2
    exit 1
fi
one_core=(taskset -c "${cpus[1]}")
two_cores=(taskset -c "${cpus[0]},${cpus[1]}")
# uftrace at its cheapest: no library calls, no scheduler events.
uftrace_record=(uftrace record -P . --no-libcall --no-event)

make -s -j2 -f "$root/scripts/workloads.mk" ROOT="$root" BUILD="$build" OUT="$build/workloads" bench
cd "$build/workloads"
trap 'rm -rf ./*.trail ./*.trail.old uftrace.data uftrace.data.old troubles' EXIT
rm -f troubles
trap 'note_trouble "${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND ended with status $?"; ((BASH_SUBSHELL)) || stop_on_trouble' ERR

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

"$ftrail" record --lossless ./duk-traced 100 >/dev/null 2>messages
expect_recorded calls 100
calls_a_round=$(($(recorded calls) / 100))

# call_times WORKLOAD CALLS PREFIX...: nanoseconds of a plain call, of the floor, and of a traced call.
call_times() {
    echo "$(calc "$("$1" plain "$2" "${one_core[@]}") / $2") $(floor) $(calc "$("$1" traced "$2" "${@:3}") / $2")"
}

# added NAME [LIMIT]: reports rows that start as call_times prints them.
added() {
    local ns
    ns=$(calc "$(best 3) - $(best 1)" 1)
    local figure=("$1: added to a call" "$(calc "$ns / $(best 2)")" "x floor")
    local detail
    detail="$ns ns; floor $(calc "$(best 2)" 1) ns; median round $(calc "$(median '($3 - $1) / $2')" 2) x"
    if (($# > 1)); then judge "${figure[@]}" "<=" "$2" "$detail"; else show "${figure[@]}" "$detail"; fi
}

# flight WORKLOAD [FLAG]...
flight() {
    call_times "$1" 20000000 "${two_cores[@]}" "$ftrail" record --flight "${@:2}" "${one_core[@]}"
    # Under a threshold, only main is sure to be there.
    expect_recorded calls "$([[ $* == *--thresh* ]] && echo 1 || echo 1000)"
}

section_flight() {
    local workload
    for workload in leaf duktape; do
        ROUNDS=$((ROUNDS * 2)) rounds flight "$workload"
        added "--flight, $workload" 1.15
    done
}

streamed() {
    local times
    times=$(call_times "$1" 100000000 "${two_cores[@]}" "$ftrail" record)
    expect_recorded calls 1000000
    echo "$times $(recorded "records? lost")" \
        "$(calc "$(stat -c %s trace.trail) / $(recorded calls)")" \
        "$(calc "$("$1" traced 10000000 "${two_cores[@]}" "${uftrace_record[@]}") / 10000000")"
    # Its data must not be written out during the next round.
    rm -rf uftrace.data
}

section_streaming() {
    local workload peer
    for workload in leaf duktape; do
        rounds streamed "$workload"
        added "streaming, $workload" 1.35
        judge "  lost in $ROUNDS runs of 100 M calls" "$(awk '{ sum += $4 } END { print sum }' rows)" records "<=" 0
        peer=$(calc "$(best 6) - $(best 1)" 1)
        judge "  cheaper than uftrace" "$(calc "$peer / ($(best 3) - $(best 1))")" x ">=" 4 "uftrace $peer ns"
        judge "  a call on disk" "$(median '$5')" bytes "<=" 3
    done
    "${one_core[@]}" "$ftrail" record --flight -b 16384 ./duk-traced 100 >/dev/null 2>messages
    judge "a call in the ring, with all framing" "$(calc "16384 * 1024 / $(recorded calls)")" bytes "<=" 16
}

tails() {
    echo "$(floor) $("${one_core[@]}" ./loop-plain tail)" \
        "$("${two_cores[@]}" "$ftrail" record -O prefault "${one_core[@]}" ./loop-traced tail 2>messages)"
    expect_recorded calls 1000
}

section_tail() {
    rounds tails
    local names=("p99.9" "p99.99" "first call, median" "first call, worst of 500") i plain traced
    for i in 0 1 2 3; do
        plain=$(median "\$$((i + 2))")
        traced=$(median "\$$((i + 6))")
        local figure=("prefault, added: ${names[i]}" "$(calc "($traced - $plain) / $(best 1)")" "x floor")
        local detail="$traced ns; untraced $plain ns"
        if ((i == 0)); then judge "${figure[@]}" "<" 10 "$detail"; else show "${figure[@]}" "$detail"; fi
    done
}

threads() {
    local count
    for count in 1 2; do
        "${two_cores[@]}" "$ftrail" record --flight ./loop-traced leaf 30000000 "$count" 2>messages
        expect_recorded calls 1000
    done | paste -sd' '
}

section_threads() {
    ROUNDS=$((ROUNDS * 2)) rounds threads
    judge "two busy threads, a call" "$(calc "$(best 2) / $(best 1)")" "x one" "<=" 1.1 "$(best 2) ns; one thread $(best 1) ns"
}

joined() {
    echo "$(duktape plain 10000000 "${one_core[@]}")" \
        "$(duktape traced 10000000 "${two_cores[@]}" "$ftrail" record -p nop "${one_core[@]}")"
}

section_nop() {
    ROUNDS=$((ROUNDS * 10)) rounds joined
    judge "joined with nop, duktape: slower by" "$(calc "100 * ($(best 2) / $(best 1) - 1)")" % "<=" 3 \
        "plain build $(calc "$(best 1) / 1e6" 1) ms; median round $(calc "$(median '100 * ($2 / $1 - 1)')" 1) %"
}

start_ups() {
    rm -rf uftrace.data uftrace.data.old
    : >messages
    echo "$(seconds "$ftrail" record "$@") $(seconds "${uftrace_record[@]}" "$@")"
    expect_recorded calls 1
}

section_start() {
    ROUNDS=$((ROUNDS * 3)) rounds start_ups ./duk-traced 0
    judge "start-up and end, duktape" "$(median '$1 / $2')" "x uftrace" "<=" 1 "$(median '$1') s; uftrace $(median '$2') s"
    rounds start_ups ./many-functions
    judge "start-up and end, 100,000 functions" "$(median '$1')" s "<" 0.3 "uftrace $(median '$2') s"
}

readings() {
    echo "$(seconds "${one_core[@]}" "$ftrail" "$1") $(seconds "${one_core[@]}" uftrace "$2" --no-pager)"
}

# faster OWN_COMMAND PEER_COMMAND LIMIT
faster() {
    rounds readings "$1" "$2"
    judge "$1: faster than uftrace $2" "$(calc "$(best 2) / $(best 1)")" x ">=" "$3" "$(best 1) s; uftrace $(best 2) s"
}

exports() {
    rm -f trace.pftrace chrome.json
    echo "$(seconds "${one_core[@]}" "$ftrail" export -F perfetto)" \
        "$(seconds "${one_core[@]}" sh -c 'uftrace dump --chrome >chrome.json')"
}

section_reading() {
    local size=$((5000000 / calls_a_round))
    "${uftrace_record[@]}" ./duk-traced "$size" >/dev/null
    "$ftrail" record --lossless ./duk-traced "$size" >/dev/null 2>messages
    expect_recorded calls 4000000
    faster profile report 7
    faster report replay 5
    ROUNDS=3 rounds exports
    judge "perfetto: faster than uftrace dump --chrome" "$(calc "$(best 2) / $(best 1)")" x ">=" 5 "$(best 1) s; uftrace $(best 2) s"
    local ours theirs
    ours=$(stat -c %s trace.pftrace)
    theirs=$(stat -c %s chrome.json)
    judge "  smaller" "$(calc "$theirs / $ours")" x ">=" 4 "$((ours >> 20)) MB; uftrace $((theirs >> 20)) MB"
    rm trace.pftrace chrome.json
}

# The peak kilobytes of the recorder (without the trail's pages), of profile, of report and of export.
memory() {
    "$ftrail" record --lossless sh -c './duk-traced "$1" >/dev/null; cat /proc/$PPID/status' - \
        $(($1 / calls_a_round)) 2>messages |
        awk '/^VmHWM/ { peak = $2 } /^RssShmem/ { shared = $2 } END { print peak - shared }'
    expect_recorded calls $(($1 / 2))
    local command
    for command in profile report "export -F perfetto -o -"; do
        # shellcheck disable=SC2086
        /usr/bin/time -f %M -o peak "$ftrail" $command >/dev/null 2>>messages
        cat peak
    done
}

memories() {
    { memory 10000000 && memory 100000000; } | paste -sd' '
}

section_memory() {
    local names=(record profile report export) i small large
    ROUNDS=3 rounds memories
    for i in 0 1 2 3; do
        small=$(calc "$(median "\$$((i + 1))") / 1024" 2)
        large=$(calc "$(median "\$$((i + 5))") / 1024" 2)
        judge "memory of ${names[i]}, 100 M calls" "$large" MB "<" 100
        judge "  against 10 M calls" "$(calc "$large / $small")" x "<=" 1.1 "$small MB"
    done
}

section_others() {
    local flags
    for flags in "--thresh 1000" "-p function" "-C mono"; do
        # shellcheck disable=SC2086
        ROUNDS=3 rounds flight duktape $flags
        added "$flags, duktape"
    done
    GLIBC_TUNABLES=glibc.pthread.rseq=0 ROUNDS=3 rounds flight duktape
    added "without rseq, duktape"
}

echo "$(awk -F': ' '/^model name/ { print $2; exit }' /proc/cpuinfo), $(nproc) CPUs, Linux $(uname -r | cut -d- -f1)," \
    "$(uftrace --version | cut -d' ' -f1,2); $ROUNDS rounds"
(($#)) || set -- flight streaming tail threads nop events live stalls system moved attach budget start reading memory others
for section in "$@"; do
    mind_the_host "section_$section"
done
echo "$missed targets missed"
((missed == 0)) || exit 1
