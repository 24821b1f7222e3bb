#!/usr/bin/env bash
# Prints docs/control-files.md, with its tables of tracers and of files made afresh from the command's own lists.
# Usage: control_files.sh BUILD_DIRECTORY
set -euo pipefail

# Turns lines of a name and a description into a table's rows.
rows() {
    # shellcheck disable=SC2016
    sed -E '/^$/d; s/^([^ ]+) +(.*)/| `\1` | \2 |/'
}

tracers=$("$1/ftrail" help tracers | rows)
files=$("$1/ftrail" help files | sed '1,/cat trace_pipe/d' | rows)

TRACERS=$tracers FILES=$files awk '
    is_stale && /^\|/ { next }
    { is_stale = 0; print }
    $0 == "| Tracer | Records |" { print "|---|---|\n" ENVIRON["TRACERS"]; is_stale = 1 }
    $0 == "| File | Holds |" { print "|---|---|\n" ENVIRON["FILES"]; is_stale = 1 }
' "$(dirname "$0")/../docs/control-files.md"
