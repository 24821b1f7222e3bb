#!/usr/bin/env bash
# Makes the tables of tracers and of files in docs/control-files.md afresh, from the command's own lists.
# Usage: control_files.sh BUILD_DIRECTORY [OUTPUT]. Without an output, it rewrites the page.
set -euo pipefail

# Turns lines of a name and a description into a table's rows.
rows() {
    # shellcheck disable=SC2016
    sed -E '/^$/d; s/^([^ ]+) +(.*)/| `\1` | \2 |/'
}

tracers=$("$1/ftrail" help tracers | rows)
files=$("$1/ftrail" help files | sed '1,/cat trace_pipe/d' | rows)

page=$(dirname "$0")/../docs/control-files.md
text=$(TRACERS=$tracers FILES=$files awk '
    is_stale && /^\|/ { next }
    { is_stale = 0; print }
    $0 == "| Tracer | Records |" { print "|---|---|\n" ENVIRON["TRACERS"]; is_stale = 1 }
    $0 == "| File | Holds |" { print "|---|---|\n" ENVIRON["FILES"]; is_stale = 1 }
' "$page")
printf '%s\n' "$text" >"${2:-$page}"
