#!/usr/bin/env bats
# Calls' values in the profile's tables and in the exports.
# shellcheck disable=SC2016

load helpers

keyed() {
    compile gcc values/keyed.c keyed -g -fno-optimize-sibling-calls
}

# counts FIELD [FLAG]...: "FUNCTION:VALUE:CALLS" for each row, sorted.
counts() {
    read_through jq -r 'map("\(.function):\(.value):\(.calls)") | sort | join(" ")' -- profile --json --by "$@"
}

@test "--by gives a row for each value of an argument, of a result, or of a probe's field" {
    keyed
    ftrail record -p function_graph --args handle --probe 'f handle request->kind' ./keyed
    equal "$(counts 'request->kind')" "handle:GET:27 handle:PUT:3"
    equal "$(counts '$retval')" "handle:-2:1 handle:0:29"
    equal "$(counts path)" 'handle:/:29 handle:/x\x1b,"y:1'
    equal "$(counts kind --min-duration 250ms)" "handle:PUT:1"
    ftrail profile --json --by kind | jq -e '.[0] | .value == "PUT" and .min_ns >= 2e6 and .max_ns >= 3e8'
    matches "$(ftrail profile --by kind)" $'Function +Value\n[^\n]* handle +PUT\n'
    run -1 ftrail profile --by knid
    matches "$output" "no call in .* has the field 'knid'; the fields are request, id, path, kind, retval"
}

@test "--by finds a probe's call under a threshold, and leaves out the calls that its filter rejects" {
    keyed
    ftrail record --thresh 200ms -p function_graph --probe 'f handle id' --probe 'r handle retval=$retval' ./keyed
    equal "$(counts id) $(counts retval)" "handle:20:1 handle:-2:1"
    ftrail record -p function_graph --probe 'f descend parity levels' -f 'levels == 3' ./keyed
    equal "$(counts parity)" "descend:0:4 descend:1:4"
}

@test "--by counts a recursive call's time once in its row" {
    keyed
    for flags in --args=descend '--probe=f descend parity'; do
        ftrail record -p function_graph "$flags" ./keyed
        equal "$(counts parity)" "descend:0:64 descend:1:63"
        whole=$(column descend 3 --raw)
        # The calls of parity 1 that are in no other such call are the first callees of the last spine.
        odd=$(ftrail export -F jsonl | jq -s 'map(select(.name == "descend")) |
            [.[62, 93, 108, 115, 118, 119].duration_ns] | add')
        ftrail profile --json --raw --by parity | jq -e --argjson whole "$whole" --argjson odd "$odd" \
            '.[0].total_ns == $whole and (.[1].total_ns - $odd | fabs) <= 6'
    done
}

@test "--by bounds its rows, and says what to record when there are no values" {
    keyed
    ftrail record --args tick --args late ./keyed 50100
    run -0 ftrail profile --by serial --sort calls -n 1
    matches "$output" ' 100 .* tick +\(other values\).*only the first 50000 values'
    equal "$(counts serial --only late 2>/dev/null)" late:7:1
    ftrail record ./keyed
    run -1 ftrail profile --by id
    matches "$output" "record it with --args FUNCTION"
    ftrail record --probe 'f handle id' ./keyed
    run -1 ftrail profile --by id
    matches "$output" "record it with -p function_graph"
}

@test "--by does not call a count exact if some calls have no values" {
    keyed
    ftrail record -O funcgraph-args ./keyed
    local during query='map("\(.function):\(.calls_quality)") | unique | join(" ")'
    equal "$(ftrail profile --json --by retval --only handle 2>/dev/null | jq -r "$query")" handle:exact
    during=$(ftrail profile --json --slowest handle 2>/dev/null | jq -r '.[] | select(.values | test("id=20")).from + 0.1')
    equal "$(ftrail profile --json --by retval --to "$(printf %.6f "$during")" 2>/dev/null | jq -r "$query")" "handle:at least"
    # Calls before a function is made untimed have values, and later ones have none.
    compile gcc arguments/steady.c steady -g
    start_program ready ftrail run -p function_graph -O funcgraph-args -l step ./steady 0
    wait_until sh -c 'ftrail get trace | grep -q twice='
    ftrail set set_ftrace_untimed step
    wait_until sh -c 'ftrail get trace | grep -qF "step();"'
    ftrail set tracing_on 0
    equal "$(ftrail profile -t default --json --by same 2>/dev/null | jq -r "$query")" "step:at least"
}

@test "--slowest shows each call's values" {
    keyed
    ftrail record -p function_graph --args handle --probe 'f handle request->kind' ./keyed
    matches "$(ftrail profile --slowest handle -n 1)" 'handle +request=0x\w+ id=20 path="/x\\x1b,"y" kind=PUT retval=-2 \[may be stale: path\]$'
    matches "$(ftrail profile --json --slowest handle -n 1 --min-duration 100ms | jq -r '.[0].values')" 'id=20 .* kind=PUT'
    lacks values ftrail profile --json --slowest descend
}

# values FUNCTION: those of its calls, as --slowest has them.
values() {
    read_through jq -r 'map(.values) | sort | .[]' -- profile --json --slowest "$1" 2>/dev/null
}

@test "a value reads the same in the graph, in a probe's event, in --slowest and in --by" {
    needs protoc
    compile gcc arguments/calls.c calls -g -lm -O0
    ftrail record -O funcgraph-args --probe 'f sum letter=\97:char bits=f:x16 place=%ip:symbol bad=+0(f):u8' ./calls 2>/dev/null
    equal "$(values allows)" "method=PUT is_owner=true mark=0x10 retval=true"
    equal "$(values mirror)" "point_x=1 point_y=-2 retval_x=-2 retval_y=1"
    equal "$(values handle | head -2)" $'id=1 path=NULL retval=0\nid=2 path=(fault) retval=0'
    equal "$(values name_of | cut -d' ' -f1,2)" 'method=PUT retval="put"'
    local fetched
    fetched=$(texts 2>/dev/null | grep -o 'letter=.*(fault)')
    matches "$fetched" "^letter='a' bits=0x6 place=sum\+0x0/0x\w+ bad"
    equal "$(values sum)" "a=-1 b=65535 c=-3 d=4000000000 e=-5000000000 f=6 $fetched retval=-999934463"
    equal "$(counts mark) $(counts letter)" "allows:0x10:1 sum:'a':1"
    matches "$(ftrail profile --by path --only handle)" 'handle +"/x"'
    matches "$(ftrail export -F folded --by path)" 'handle \["/x"\]'
    # Nothing that a program says can pass for a formula, and a number stays one.
    equal "$(ftrail profile --csv --by retval --only handle | sed '1d; s/.*,//' | sort | xargs)" "-2 0"
    ftrail export -F perfetto --function allows 2>/dev/null
    matches "$(protoc --decode_raw <trace.pftrace | xargs -d'\n' | tr -s ' ')" '10: "mark" 7: 16'
}

@test "a parameter named text has a key like any other, and stays text in CSV" {
    echo '__attribute__((noipa)) int put(const char *text) { return *text; } int main(void) { return !put("-1+A1"); }' >put.c
    gcc -g put.c -o put
    ftrail record --args put ./put 2>/dev/null
    equal "$(ftrail export -F jsonl --function put | jq -r 'select(.kind == "call").field_text')" -1+A1
    matches "$(ftrail profile --csv --by text)" ",'-1\+A1$"
}

@test "arguments and results reach every export" {
    needs protoc
    needs trace-cmd
    keyed
    ftrail record --args handle -O funcgraph-retaddr ./keyed
    for narrowing in --function=handle --min-duration=250ms; do
        ftrail export -F jsonl "$narrowing" | jq -se 'map(select(.field_id == 20)) | length == 1 and (.[0] |
            .field_path == "/x\u001b,\"y" and .field_retval == -2 and (.caller | startswith("main+0x")))'
    done
    ftrail export -F perfetto
    matches "$(protoc --decode_raw <trace.pftrace | xargs -d'\n' | tr -s ' ')" '10: "id" 4: 20 .*10: "path" 6: "/x'
    ftrail export -F trace-cmd
    matches "$(trace-cmd report)" 'id=20, path="/x\\x1b[^'$'\n'']*'$'\n''[^'$'\n'']*returns -2'
    equal "$(ftrail export -F folded --by retval | grep -o '^main;handle.*]' | xargs -d'\n')" "main;handle [-2] main;handle [0]"
    equal "$(ftrail export -F folded --by retval | grep -c descend)" 7
    ftrail export -F flamegraph --by id
    matches "$(<trace.svg)" 'data-name="handle \[20\]"'
    run -2 ftrail export -F jsonl --by id
    ftrail export -F trail
    equal "$(counts retval export.trail)" "handle:-2:1 handle:0:29"
}
