#!/usr/bin/env bats
# The index of a large trail, on real recordings. tests/unit/index_test.c covers odd traces and damaged indexes.

load helpers

# Records five million records of three threads, and gives the test a cache of its own.
record_large() {
    export FTRAIL_CACHE=$PWD/cache
    build napping
    ftrail record "$@" ./napping 3 32 28000 2>messages
    rm -rf cache
}

as_plain() {
    FTRAIL_INDEX=off ftrail "$@" >plain 2>&1
    ftrail "$@" >indexed 2>&1
    (($(wc -l <plain) > 1))
    cmp plain indexed
}

# The bytes that a reader takes from its files, as a percentage of the trail's size.
share_read() {
    local bytes
    # shellcheck disable=SC2016
    bytes=$(sh -c 'ftrail "$@" >/dev/null 2>&1; sed -n "s/^rchar: //p" /proc/$$/io' - "$@")
    echo $((100 * bytes / $(stat -c %s trace.trail)))
}

@test "answers by the index are those of a plain pass, the first time and later" {
    record_large -p function_graph -e sched
    for _ in first later; do
        as_plain profile --csv
        as_plain profile --slowest serve
    done
    as_plain report --from 60ms --to 61ms --function serve
    as_plain profile --from 60ms --to 90ms
    as_plain export -F jsonl -o - --from 60ms --to 60100us
    as_plain report --min-duration 20ms
    as_plain info
}

@test "--slowest finds calls with their values by the index too, on all cores" {
    export FTRAIL_CACHE=$PWD/cache
    compile gcc arguments/steady.c steady -g
    ftrail record -O funcgraph-args ./steady 700000 >/dev/null 2>messages
    as_plain profile --slowest '*' -n 40
    matches "$(<indexed)" 'serve +n=700000 retval=2100000.*label +n=700 text="700" retval=2100'
    (($(share_read profile --slowest label -n 1) < $(FTRAIL_INDEX=off share_read profile --slowest label -n 1)))
}

@test "a question that uses the summary warns only of the functions that it shows" {
    build napping -s -Wl,--build-id,--export-dynamic-symbol=serve
    ftrail record ./napping 3 32 28000 2>messages
    matches "$(ftrail profile 2>&1)" 'unnamed functions'
    as_plain profile --slowest serve
}

@test "a summary is kept in the cache, also for a read-only folder, and the trail is never written" {
    record_large
    mkdir kept
    mv trace.trail kept
    ln -s kept/trace.trail .
    chmod a-w kept kept/trace.trail
    before=$(stat -c '%y %z' kept kept/trace.trail)
    as_plain profile
    chmod u+w kept
    equal "$(stat -c '%y %z' kept/trace.trail)" "${before#*$'\n'}"
    equal "$(ls kept) $(find cache -type f | wc -l)" "trace.trail 1"
    as_plain profile --min-duration 20ms
    as_plain profile --tree --min-duration 20ms
    rm trace.trail
    cp kept/trace.trail .
    (($(share_read profile) > 100))
    (($(share_read profile) < $(FTRAIL_INDEX=off share_read profile) / 2))
}

@test "the index serves standard input, a cut file, and a user without a cache" {
    record_large
    ftrail profile --csv >whole 2>/dev/null
    rm -r cache
    # shellcheck disable=SC2002
    cat trace.trail | ftrail profile --csv - 2>/dev/null | cmp - whole
    FTRAIL_CACHE='' ftrail profile --csv 2>/dev/null | cmp - whole
    equal "$(find . -name '*.analysis')" ""
    truncate -s $(($(stat -c %s trace.trail) * 19 / 20)) trace.trail
    as_plain profile --csv
    as_plain report --from 60ms --to 61ms
}
