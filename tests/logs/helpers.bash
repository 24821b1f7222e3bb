# shellcheck shell=bash
# What the tests of imported logs share.

# shellcheck disable=SC2034
REAL_TIME=$ROOT/tests/fixtures/kernel-6.1-rt

# Each function's calls, total and self time, on one line.
figures() {
    read_through sed -E '1d; s/^(("([^"]|"")*"|[^,]*)(,[^,]*){3}).*/\1/' -- profile --csv "$@" 2>/dev/null | xargs -d'\n'
}

# A report without its header.
reported() {
    read_through sed '/^#/d' -- report "$@" 2>/dev/null
}

# objects FILTER ARGUMENT...: what jq makes of each line of the JSON export, on one line.
objects() {
    read_through jq -r "$1" -- export -F jsonl "${@:2}" 2>/dev/null | xargs -d'\n'
}

lost_records() {
    read_through jq -s 'map(select(.kind == "lost").records) | add // 0' -- export -F jsonl "$@" 2>/dev/null
}

# markers TID@MICROSECONDS:TEXT...: a log in which those threads of the process 70 write those markers.
markers() {
    local marker
    for marker; do
        [[ $marker =~ ^([0-9]+)@([0-9]+):(.*) ]] || { echo "$marker" && continue; }
        printf '%16s-%-5d (   70) [001] ...1     5.%06d: tracing_mark_write: %s\n' app "${BASH_REMATCH[@]:1}"
    done
}
