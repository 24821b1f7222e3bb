#!/usr/bin/env bats
# report, profile and list. The columns themselves are tested in unit/text_test.c.

load helpers

record_shop() {
    build shop
    pin
    ftrail record "$@" ./shop
}

# The timestamp of the first line that has PATTERN.
stamp_of() {
    ftrail report -O funcgraph-abstime | awk -v pattern="$1" '$0 ~ pattern { print $1; exit }'
}

@test "--function shows those calls and what they call" {
    record_shop
    equal "$(graph --function 'pars?' --function nap | xargs)" \
        "parse() { tokenize(); tokenize(); } parse() { tokenize(); tokenize(); } nap();"
    equal "$(count store --function handle_request)" 2
}

@test "--thread takes an id or a name, and threads keep their names" {
    build busy
    ftrail record --lossless ./busy 3 1000
    equal "$(count leaf --thread worker1) $(count leaf --thread 'worker[02]') $(count leaf --thread busy)" "1000 2000 0"
    local tid
    tid=$(calls --thread worker2 | cut -d' ' -f1 | sort -u)
    equal "$(count work --thread "$tid" --thread worker0)" 2
    matches "$(ftrail report -O funcgraph-proc --thread "$tid")" "worker2-$tid"
}

@test "--from and --to take timestamps and offsets" {
    record_shop
    equal "$(graph --from 10ms | tail -4 | xargs)" "store(); } store(); }"
    matches "$(ftrail report --from "$(stamp_of nap)" --to "$(stamp_of nap)")" 'nap\(\);'
    local after
    after=$(awk "BEGIN { printf \"%.6f\", $(stamp_of nap) + 0.01 }")
    matches "$(ftrail report --from "$after" | sed -n 5p)" '\* [0-9.]+ us \|      \} /\* nap \*/'
    equal "$(count store --to "$after") $(count store --from "$after")" "1 2"
    (($(column nap 3 --from "$after") < $(column nap 3) - 9000000))
}

@test "--min-duration keeps the slow calls as a graph" {
    record_shop
    equal "$(graph --min-duration 19ms)" $'main() {\n  handle_request() {\n    nap();\n  }\n}'
}

@test "options given to record are the report's defaults" {
    record_shop -O funcgraph-tail,classic-format
    matches "$(ftrail report)" '\} \(parse\)'
    matches "$(ftrail report -O noclassic-format)" '\} /\* parse \*/'
}

@test "profile's times add up" {
    record_shop
    equal "$(ftrail profile --csv | cut -d, -f1,2 | LC_ALL=C sort | xargs)" \
        "function,calls handle_request,2 main,1 nap,1 parse,2 store,3 tokenize,4"
    equal "$(ftrail profile --csv | head -1)" function,calls,total_ns,self_ns,min_ns,p50_ns,p99_ns,p999_ns,max_ns,quality,reason,calls_quality,total_quality,self_quality,durations_quality
    local selves
    selves=$(ftrail profile --csv | awk -F, '{ sum += $4 } END { printf "%.0f", sum }')
    ((selves <= $(column main 3) && selves > $(column main 3) - 10))
    matches "$(ftrail profile | sed -n 2p)" '^ +1 +[0-9.]+ .s? .* main$'
}

@test "a trail is read from standard input and from a pipe" {
    record_shop
    equal "$(ftrail report - <trace.trail)" "$(read_through cat -- report)"
    equal "$(ftrail profile <(cat trace.trail))" "$(read_through cat -- profile)"
}

@test "list --functions lists what can be traced" {
    build shop
    equal "$(ftrail list --functions shop | sort | xargs)" "handle_request main nap never_called parse store tokenize"
}

@test "names stay text" {
    build names
    objcopy --redefine-sym hostile=$'=evil\e[2J\n,"x\xff' names
    ftrail record ./names
    matches "$(ftrail report)" '=evil\\x1b\[2J\\x0a,"x\\xff\(\)'
    matches "$(ftrail profile --csv)" $'\n"\'=evil\\\\x1b\\[2J\\\\x0a,""x\\\\xff",1,'
    matches "$(ftrail profile --csv)" $'\n"shop::convert<int, long>",1,'
    lacks $'\e' ftrail list --functions names
    lacks $'\e' ftrail profile
    run ftrail record -l 'evil' ./names
    [[ $output == *evil* && $output != *$'\e'* ]]
}

@test "colour and the pager appear on a terminal only" {
    needs script
    record_shop
    export PAGER='sed s/^/paged:/'
    lacks $'\e|paged:' ftrail report
    matches "$(on_terminal 'ftrail report')" $'paged: [0-9]+\\) \e\\[31m\\*'
    lacks $'\e|paged:' on_terminal 'NO_COLOR=1 ftrail report --no-pager'
    matches "$(PAGER=no-such-pager on_terminal 'ftrail profile')" tokenize
}

@test "long work shows progress on a terminal only" {
    needs script
    matches "$(on_terminal 'ftrail record sleep 1.5 >/dev/null')" 'recording: [0-9]+ calls'
    lacks recording: sh -c 'ftrail record sleep 1 2>&1'
}

@test "a reader that stops early is no error, but a full disk is" {
    build busy
    ftrail record --lossless ./busy 0 100000
    run -0 bash -o pipefail -c 'ftrail report | head -1'
    equal "$output" "# tracer: function_graph"
    run -1 bash -c 'ftrail report >/dev/full'
    matches "$output" "No space left"
}
