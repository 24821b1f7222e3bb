# shellcheck shell=bash
# What the tests of hist triggers share.

setup_file() {
    with_events gcc "$BATS_FILE_TMPDIR/machine" "$SITES" "$ROOT/tests/hist/machine.c"
}

# start_machine [COMMAND]...: starts hist/machine.c as the puppet.
start_machine() {
    cp "$BATS_FILE_TMPDIR/machine" puppet
    start_puppet "$@"
}

# The directory of an event of that program, or of SYSTEM/EVENT.
directory_of() {
    [[ $1 == */* ]] && echo "events/$1" || echo "events/sim/$1"
}

# put EVENT TEXT and add EVENT TEXT write the event's triggers with > and with >>.
put() {
    ftrail set "$(directory_of "$1")/trigger" "${@:2}"
}

add() {
    ftrail set -a "$(directory_of "$1")/trigger" "${@:2}"
}

listed() {
    read_through sed '/^#/d' -- get "$(directory_of "$1")/trigger"
}

table() {
    ftrail get "$(directory_of "$1")/hist"
}

# Keeps the rows of tables, with single spaces, and without addresses, offsets and thread ids.
squeeze() {
    sed -E '/^#|^$|^Totals:|^    (Hits|Entries|Dropped): /d; s/\[[0-9a-f]{6,}\] //; s/\+0x[0-9a-f]+\/0x[0-9a-f]+/+OFFSET/
        s/(common_pid: [a-z]+) *\[ *[0-9]+\]/\1/; s/[[:blank:]]+/ /g; s/^ | $//g'
}

rows() {
    read_through squeeze -- get "$(directory_of "$1")/hist"
}

# "HITS ENTRIES DROPPED", for each table on standard input.
totals() {
    awk '/^    (Hits|Entries): / { printf "%s ", $2 } /^    Dropped: / { print $2 }'
}

# Each stack of a table on one line, up to main.
stacks() {
    squeeze | sed 's/+OFFSET//' | awk '/^\{/ { line = $0; is_past_main = 0; next } /^\}/ { print line, $0; next }
        !is_past_main { line = line " " $0 } $0 == "main" { is_past_main = 1 }'
}
