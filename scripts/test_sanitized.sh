#!/usr/bin/env bash
# Tests the tools under AddressSanitizer and UBSan. The runtime is a guest in other programs, and is built as usual.
# Usage: test_sanitized.sh BUILD_DIRECTORY
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")/sanitized
[[ -e $build/build.ninja ]] ||
    meson setup "$build" "$root" -Db_sanitize=address,undefined -Doptimization=1 -Dc_args=-g1 -Ddebug=false >/dev/null
ninja -C "$build" >/dev/null

# Into files, because a test may expect a failure, or not look at the status.
rm -f "$build"/finding.*
# libtracecmd asks for whatever size a damaged file names, and copes with being refused.
export ASAN_OPTIONS=log_path=$build/finding:verify_asan_link_order=0:allocator_may_return_null=1
export UBSAN_OPTIONS=log_path=$build/finding:print_stacktrace=1
# A mount's session is left to the end of the process (src/fuse/server.c).
suppressions=$(mktemp)
trap 'rm "$suppressions"' EXIT
echo leak:libfuse3 >"$suppressions"
chmod a+r "$suppressions"
export LSAN_OPTIONS=suppressions=$suppressions:print_suppressions=0
status=0
SANITIZED=1 FILES=${FILES:-attach bad_input budget coroutines events faults fetch hist import info live mount narrowing probes quality read record spans synthetic system triggers views waits why} \
    "$root/scripts/test.sh" "$build" || status=$?
for finding in "$build"/finding.*; do
    # libtracecmd can crash as it opens a damaged file, which is why it runs in a child (src/read/input.c).
    if grep -sq '^SUMMARY: AddressSanitizer: SEGV .*libtracecmd' "$finding" && grep -q ' in tracecmd_open_fd ' "$finding"; then
        continue
    fi
    ! grep -sqv 'WARNING: AddressSanitizer failed to allocate' "$finding" || { head -40 "$finding" && status=1; }
done
exit "$status"
