#!/usr/bin/env bash
# Runs every test, and ends with the totals. Usage: test.sh BUILD_DIRECTORY
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
BUILD=$(realpath "$1")
# What a real kernel printed. The test that compares with it skips if it is not there.
REFERENCE=${REFERENCE:-$root/../shared/reference/kernel-6.12}
export BUILD REFERENCE

# A build directory from before cmocka was installed has no unit tests yet.
[[ -e $BUILD/tests/unit/parts_test ]] || { meson setup --reconfigure "$BUILD" "$root" >/dev/null && ninja -C "$BUILD"; }

# Runs a program that prints TAP. One that dies early must not pass for having said nothing.
run() {
    "$@" || echo "not ok - $1 ended with status $?"
}

# The safety suite takes as long as all the others, so it runs beside them.
bats=(bats --tap --timing --print-output-on-failure)
run "${bats[@]}" "$root/tests/safety.bats" </dev/null >"$BUILD/safety.log" 2>&1 &
mapfile -t others < <(find "$root/tests" -maxdepth 1 -name '*.bats' ! -name safety.bats | sort)

{
    for source in "$root"/tests/unit/*_test.c; do
        CMOCKA_MESSAGE_OUTPUT=tap run "$BUILD/tests/unit/$(basename "$source" .c)"
    done
    run "${bats[@]}" "${others[@]}"
} </dev/null 2>&1 | tee "$BUILD/tests.log"
wait
tee -a "$BUILD/tests.log" <"$BUILD/safety.log"

awk '
    /^(not )?ok [0-9].*# (skip|SKIP)/ { skipped++; next }
    /^ok [0-9]/ { passed++ }
    /^not ok [0-9]/ { failed++ }
    /^not ok - / { died++ }
    END {
        failed = failed ? failed : died
        printf "%d passed, %d failed%s\n", passed, failed, skipped ? ", " skipped " skipped" : ""
        exit failed || !passed
    }' "$BUILD/tests.log"
