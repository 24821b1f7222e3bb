#!/usr/bin/env bats
# Long reads show progress on a terminal, and stop at once. programs/stall.c makes a read last for ever.
# shellcheck disable=SC2016,SC2094

load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    SITES='' compile gcc programs/stall.c libstall.so -D_GNU_SOURCE -shared -fPIC -ldl
    build busy
    FTRAIL_DIR=$PWD ftrail record ./busy 0 200000
}

# at_terminal COMMAND ACTION: runs a shell command on a terminal, which ends up in the file "screen". What ACTION prints
# is typed there. The command's status goes to the file "status". In it, "slow" is an ftrail that stalls.
at_terminal() {
    needs script
    cp "$BATS_FILE_TMPDIR/trace.trail" .
    rm -f screen stalled stall status
    {
        echo 'trap : INT'
        echo "slow() { LD_PRELOAD=$BATS_FILE_TMPDIR/libstall.so ftrail \"\$@\"; }"
        echo "$1"
        echo 'echo $? >status'
    } >job
    {
        { eval "$2" && wait_until test -s status; } || kill -9 "$(<stalled)"
    } | TERM=xterm script -qfec 'exec env --default-signal bash job' /dev/null >screen
}

interrupt_on() {
    wait_until grep -qs "$1" screen && printf '\003'
}

@test "every reader shows progress while it has nothing to print, and Ctrl-C stops it and clears the line" {
    local reader
    export PAGER='touch paged'
    for reader in 'report --min-duration 1s' 'profile' 'export -F folded | cat' 'info --check'; do
        echo "$reader"
        at_terminal "STALL_AT=20 slow $reader" "interrupt_on 'ftrail: reading.* s)'"
        equal "$(<status)" 130
        matches "$(<screen)" $'\e\\[K\r?$'
        [[ ! -e paged ]]
    done
}

@test "the copy of a piped input shows its size so far, and Ctrl-C stops it" {
    at_terminal '{ cat trace.trail; head -c 1M /dev/zero; sleep 100; } | ftrail report -' \
        "interrupt_on 'reading, [0-9.]* [KM]B'"
    equal "$(<status)" 130
}

@test "a report stops when its pager is quit, or its pipe is closed, even with nothing to print" {
    echo 'head -c 100 >/dev/null; touch stall; timeout 0.2 cat >/dev/null; until [ -s stalled ]; do sleep 0.02; done' >pager
    PAGER='sh pager' at_terminal 'slow report' true
    equal "$(<status)" 0
    at_terminal 'STALL_AT=20 slow report --min-duration 1s 2>/dev/null | true; (exit "${PIPESTATUS[0]}")' true
    equal "$(<status)" 0
}

@test "Ctrl-C stops a read that a pager waits for, and the command waits for the pager" {
    echo 'trap "" INT; head -c 100 >/dev/null; touch stall; cat >shown; sleep 0.2; [ -e status ] || touch awaited' >pager
    PAGER='exec sh pager' at_terminal 'slow report' 'wait_until test -s stalled && printf "\003"'
    equal "$(<status) $(tail -1 shown)" "130 # interrupted: the rest of the trace was not read"
    [[ -e awaited ]]
}

@test "Ctrl-C is the pager's own while it asks for no more" {
    echo 'trap "touch got" INT; sleep 0.3; touch idle; until [ -e got ]; do sleep 0.02; done; cat >shown' >pager
    NO_COLOR=1 PAGER='sh pager' at_terminal 'ftrail report' 'wait_until test -e idle && printf "\003"'
    equal "$(<status)" 0
    ftrail report | cmp - shown
}

@test "an export that is stopped leaves no file, and puts the earlier one back" {
    at_terminal 'STALL_AT=20 slow export -F perfetto' "interrupt_on 'reading, [0-9]*%'"
    equal "$(<status) $(echo trace.pftrace*)" "130 trace.pftrace*"
    echo earlier >out.jsonl
    rm stalled
    STALL_AT=20 LD_PRELOAD=$BATS_FILE_TMPDIR/libstall.so in_background ftrail export -F jsonl -o out.jsonl
    wait_until test -s stalled
    (($(wc -c <out.jsonl) > 100))
    kill $!
    wait $! || equal $? 143
    equal "$(cat out.jsonl*)" earlier
}
