#!/usr/bin/env bash
# Runs every test, and ends with the failures and the totals. Usage: [THOROUGH=1] [JOBS=N] [FILES="NAME..."] test.sh BUILD_DIRECTORY
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
BUILD=$(realpath "$1")
export BUILD

# A build directory from before cmocka was installed has no unit tests yet.
[[ -e $BUILD/tests/unit/parts_test ]] || { meson setup --reconfigure "$BUILD" "$root" >/dev/null && ninja -C "$BUILD"; }

# run NAME COMMAND...: runs a program that prints TAP, and shows all of that at once.
run() {
    local output status=0
    output=$(mktemp)
    "${@:2}" </dev/null >"$output" 2>&1 || status=$?
    # One that dies early must not pass for having said nothing.
    if ((status)) && ! grep -aqP '^not ok \d(?!.*# SKIP)' "$output"; then
        printf 'not ok - it ended with status %d\n%s\n' "$status" "$(tail "$output" | sed 's/^/# /')" >>"$output"
    fi
    { echo "== $1" && cat "$output"; } | flock "$BUILD/tests.log" tee -a "$BUILD/tests.log"
    rm "$output"
}

# run_bats TAGS FILE
run_bats() {
    run "${2##*/}" bats --tap --timing --print-output-on-failure --filter-tags "$@"
}
export -f run run_bats

# The slowest go first, so that no CPU is idle at the end.
queue() {
    local name
    for name in ${FILES-}; do
        echo "$root/tests/$name.bats"
    done
    [[ -z ${FILES-} ]] || return 0
    { printf '%s\n' "$root"/tests/{safety,real_programs}.bats && ls -S "$root"/tests/*.bats; } | awk '!seen[$0]++'
}

: >"$BUILD/tests.log"
for source in "$root"/tests/unit/*_test.c; do
    name=$(basename "$source" .c)
    CMOCKA_MESSAGE_OUTPUT=tap run "$name" "$BUILD/tests/unit/$name"
done
# One more than there are CPUs, because tests also sleep.
queue | xargs -d'\n' -n1 -P "${JOBS:-$(($(nproc) + 1))}" bash -c 'run_bats "$@"' - '!alone'
queue | while read -r file; do
    ! grep -q '^# bats .*tags=.*alone' "$file" || run_bats alone "$file"
done

awk -f "$root/scripts/totals.awk" "$BUILD/tests.log"
