#!/usr/bin/env bash
# Traces Duktape, and shows its graph and its profile. Usage: demo.sh BUILD_DIRECTORY
set -eu

root=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
PATH=$build:$PATH

echo "Building Duktape, a JavaScript engine, with -O2 -fpatchable-function-entry=5"
make -s -f "$root/scripts/workloads.mk" ROOT="$root" OUT="$build/workloads" demo
cd "$build/workloads"

show() {
    printf '\n$ %s\n' "$1"
    bash -c "$1"
}

show "ftrail record ./duk-traced 20"
show "ftrail report --function duk_bi_json_object_parse | head -32"
show "ftrail profile | head -16"
printf '\nThe trace is %s; try: %s report %s\n' "$PWD/trace.trail" "$build/ftrail" "$PWD/trace.trail"
