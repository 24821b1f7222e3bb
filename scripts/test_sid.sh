#!/usr/bin/env bash
# Builds and tests with the newest compilers and libraries, in a Debian sid root that is kept for the next time.
# Usage: [FILES="NAME..."] test_sid.sh BUILD_DIRECTORY
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
mkdir -p "$1/sid"
cd "$1/sid"
in_sid=("$root/scripts/debian_root.sh" sid root)
"${in_sid[@]}" "$root/scripts/packages.sh" build test
"${in_sid[@]}" "$root/scripts/packages.sh" sid
"${in_sid[@]}" make --no-print-directory -C "$root" BUILD="$PWD/build" test
