#!/usr/bin/env bats
# Suspends, a TSC that resets, steps of the wall clock, and time namespaces. programs/suspend_mock.c mocks the first
# three, and programs/suspended.c prints the bounds that it has measured for each of its calls.

load helpers

KINDS=(runs-on resets)

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    # A hook calls the mock where it would call the vDSO, which uses no vector register.
    SITES='' compile gcc programs/suspend_mock.c libsuspend.so -shared -fPIC -mgeneral-regs-only -Wl,-z,now
    build suspended "$PWD/libsuspend.so"
}

# mocked COMMAND...: it shares the mock with all other such commands of this test.
mocked() {
    SUSPEND_FILE=$BATS_TEST_TMPDIR/machine LD_PRELOAD=$BATS_FILE_TMPDIR/libsuspend.so "$@"
}

needs_mock() {
    ln -s "$BATS_FILE_TMPDIR/suspended" .
    TSC_WAS_RESET=1 mocked /bin/true || skip "needs a vDSO that can be patched, and PR_SET_TSC"
}

needs_tsc() {
    grep -qw tsc /sys/devices/system/clocksource/clocksource0/available_clocksource || skip "needs a TSC that the kernel trusts"
}

# within WHAT VALUE LEAST MOST [SLACK]: in nanoseconds.
within() {
    local slack=${5:-100000}
    (($2 >= $3 - slack && $2 <= $4 + slack)) || fail "$1 is $2, and should be between $3 and $4"
}

# These two check trace.trail against the file "bounds".
check_durations() {
    equal "$(wc -l <bounds)" 4
    local name least most
    while read -r name least most _; do
        within "$name" "$(column "$name" 3)" "$least" "$most" "${SLACK-}"
    done <bounds
}

check_wall_clock() {
    ftrail export -F jsonl >calls.jsonl
    local name earliest latest
    for name in before across after later; do
        read -r _ _ _ earliest latest < <(grep "^$name " bounds)
        within "the start of $name" "$(grep -oP "\"unix_ns\":\K\d+(?=.*\"name\":\"$name\")" calls.jsonl)" \
            "$earliest" "$latest" 1000000
    done
}

@test "durations leave a suspend out, the wall clock counts it, and readers say so" {
    needs_mock
    local kind mode
    for kind in "${KINDS[@]}"; do
        for mode in --lossless --flight; do
            echo "$kind $mode"
            mocked ftrail record "$mode" ./suspended "$kind" >bounds
            check_durations
            check_wall_clock
            run -0 ftrail report
            matches "$output" "the system was suspended for (0\.[3-9]|[1-9]).* s, which times and durations leave out"
            [[ $output != *TSC* ]]
        done
    done
}

@test "a live trail needs no recorder for that, nor any program at the time" {
    needs_mock
    local kind
    for kind in "${KINDS[@]}"; do
        echo "$kind"
        mocked ftrail set function_profile_enabled 1
        mocked ./suspended idle
        pin
        mocked ftrail run -p function_graph ./suspended "$kind" >bounds
        # A reader after a reset meets a counter that is far behind every record.
        [[ $kind == runs-on ]] || export TSC_WAS_RESET=1
        mocked ftrail extract
        mocked ftrail get "trace_stat/function$(first_cpu)" >trace_stat
        unset TSC_WAS_RESET
        check_durations
        check_wall_clock
        while read -r name least most _; do
            within "$name in trace_stat" "$(awk -v name="$name" '$1 == name { printf "%.0f", $3 * 1000 }' trace_stat)" "$least" "$most"
        done <bounds
        ftrail rm default
    done
}

@test "small jumps of the TSC with no suspend do not rescale a live trail's durations" {
    needs_mock
    mocked ftrail run -p function_graph ./suspended resets >bounds
    # Each reader finds the counter a few milliseconds behind where the last one left it.
    for _ in 1 2 3 4; do
        TSC_WAS_RESET=1 mocked ftrail extract
    done
    check_durations
}

@test "--thresh and --slower time a call without the suspend, before it and after it" {
    needs_mock
    local kind least most
    for kind in "${KINDS[@]}"; do
        echo "$kind"
        mocked ftrail record --thresh 15ms ./suspended "$kind" >bounds
        check_durations
        run -0 --separate-stderr mocked ftrail record --slower across:15ms ./suspended "$kind"
        read -r _ least most _ <<<"${lines[1]}"
        # shellcheck disable=SC2154
        within across "$(awk '/across took .* ms/ { printf "%.0f", $6 * 1e6 }' <<<"$stderr")" "$least" "$most"
    done
}

@test "a program under a seccomp filter makes no system call to learn of a suspend" {
    needs_mock
    mocked ftrail run -p function_graph ./suspended runs-on confined >bounds
    mocked ftrail extract
    # It has only the coarse clocks.
    SLACK=20000000 check_durations
}

@test "the clock mono leaves a suspend out too, and boot counts it" {
    needs_mock
    mocked ftrail record -C mono ./suspended runs-on >bounds
    check_durations
    check_wall_clock
    matches "$(ftrail report 2>&1)" "was suspended for"
    matches "$(ftrail info)" " suspended for [0-9.]+ .?s, until 2"
    mocked ftrail record -C boot ./suspended runs-on >bounds
    (($(column across 3) >= 220000000))
    check_wall_clock
    run -0 ftrail report
    [[ $output != *"was suspended for"* ]]
}

@test "a step of the wall clock moves only the wall clock" {
    needs_mock
    local clock
    for clock in local mono; do
        mocked ftrail record -C "$clock" ./suspended wall >bounds
        check_durations
        check_wall_clock
        run -0 ftrail report
        [[ $output != *"was suspended for"* ]]
        matches "$(ftrail info)" "set (back|forward) by [0-9.]+ .?s, to 2"
    done
}

@test "a time namespace is not taken for a suspend" {
    needs_mock
    unshare -rT --monotonic 1 true 2>/dev/null || skip "needs time namespaces"
    local shift
    for shift in "--monotonic 86400" "--monotonic -5 --boottime 600"; do
        # shellcheck disable=SC2086
        mocked ftrail record unshare -cT $shift --fork ./suspended runs-on >bounds
        check_durations
        check_wall_clock
    done
}

@test "a jump that only the recorder saw rescales no call, and marks those near it" {
    needs jq
    needs_tsc
    needs_mock
    cat >still.c <<'C'
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* For the recorder, CLOCK_MONOTONIC loses half a second, starting a tenth after the first look at it. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    static long start;
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    long ns = time->tv_sec * 1000000000 + time->tv_nsec;
    if (clock != CLOCK_MONOTONIC || strcmp(program_invocation_short_name, "ftrail") != 0)
        return result;
    if (!start)
        start = ns + 100000000;
    if (ns > start)
        ns = ns - start > 500000000 ? ns - 500000000 : start;
    *time = (struct timespec){ns / 1000000000, ns % 1000000000};
    return result;
}
C
    gcc -D_GNU_SOURCE -shared -fPIC still.c -o still.so
    echo 'TRACED void nap(void) { usleep(700000); WORK(); } int main(void) { nap(); }' |
        gcc -O2 -fpatchable-function-entry=5 -include unistd.h -include "$ROOT/tests/programs/program.h" -xc - -o sleeper
    pin
    SUSPEND_FILE=machine LD_PRELOAD=./still.so ftrail record sh -c "./suspended none; ./sleeper" >bounds
    check_durations
    matches "$(ftrail profile 2>&1)" "the TSC and the system's clock parted by 0\.[45].* s"
    matches "$(ftrail profile --csv 2>/dev/null | grep ^nap,)" ',estimated,clock jump,exact,estimated,estimated,estimated$'
    matches "$(ftrail profile --slowest nap 2>/dev/null)" '~[0-9.]+ ms .*estimated: clock jump'
    matches "$(ftrail report 2>/dev/null | grep nap)" '\) ~ [0-9.]+ us +\| +nap'
    equal "$(ftrail export -F jsonl 2>/dev/null | jq -r 'select(.name == "nap") | "\(.exact) \(.reason)"')" "false clock jump"
    matches "$(ftrail export -F folded 2>/dev/null)" 'nap;\[estimated: clock jump\]'
}

@test "--slower sees the end of a call that leaves by longjmp" {
    cat >jumps.c <<'C'
#include "program.h"

#include <setjmp.h>
#include <unistd.h>

static jmp_buf failure;

TRACED void request(void)
{
    usleep(20000);
    longjmp(failure, 1);
}

int main(void)
{
    if (!setjmp(failure))
        request();
    return 0;
}
C
    local flags
    for flags in "gcc -O2" "clang -O2 -D_FORTIFY_SOURCE=2"; do
        $flags -I"$ROOT/tests/programs" jumps.c -o jumps
        run -0 ftrail record --slower request:5ms ./jumps
        equal "$(grep -c 'saved trace-1.trail: request took' <<<"$output") $(echo trace-*.trail)" "1 trace-1.trail"
        (($(column request 3 trace-1.trail) >= 20000000))
        rm trace-1.trail
    done
}
