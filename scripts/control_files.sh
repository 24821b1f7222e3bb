#!/usr/bin/env bash
# Prints docs/control-files.md, with its last table made afresh from the command's own. Usage: control_files.sh BUILD_DIRECTORY
set -euo pipefail

sed '/^| File | Holds |$/,$d' "$(dirname "$0")/../docs/control-files.md"
printf '| File | Holds |\n|---|---|\n'
# shellcheck disable=SC2016
"$1/ftrail" help files | sed -E '1,/cat trace_pipe/d; /^$/d; s/^([^ ]+) +(.*)/| `\1` | \2 |/'
