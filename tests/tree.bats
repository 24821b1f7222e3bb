#!/usr/bin/env bats
# profile --tree, and --diff of several runs. Their figures are tested in unit/tree_test.c and significance_test.c.
# shellcheck disable=SC2016,SC2030,SC2031

load helpers

GRAPH=$ROOT/tests/views/graph.txt

# rows FILTER [FLAG]...: the fields that the jq filter picks from each row.
rows() {
    ftrail profile --json "${@:2}" 2>/dev/null | jq -r "map([$1] | map(tostring) | join(\",\")) | join(\" \")"
}

# run_log SEED EXTRA [SLOWER]: a run whose times vary by up to 3%. Under "load", "parse" takes EXTRA percent longer,
# and everything takes SLOWER percent longer.
run_log() {
    awk -v seed="$1" -v extra="$2" -v slower="${3:-0}" '
        function leaf(name, us) {
            seed = (seed * 75 + 74) % 65537
            us *= (1 + seed % 31 / 1000) * (1 + slower / 100)
            printf " 0) app-7 | %.3f us | %s();\n", us, name
            return us
        }
        function begin(name) { printf " 0) app-7 | | %s() {\n", name }
        function end(us) { printf " 0) app-7 | %.3f us | }\n", us + 1 }
        BEGIN {
            begin("load"); end(leaf("parse", 1000 + 10 * extra))
            begin("serve"); us = leaf("parse", 500)
            for (i = 0; i < 20; i++) us += leaf("step" i, 100)
            end(us)
        }'
}

@test "the tree has a share for each path, and what is folded away stays in its caller's row" {
    local all='.path, .calls, .recursive_calls, .total_ns, .self_ns, .folded_ns'
    equal "$(rows "$all" --tree "$GRAPH" --function walk --min-share 5%)" \
        ",null,null,21000,null,0 walk,2,1,21000,6500,500 walk;read_page [ext4],2,0,14000,14000,0"
    equal "$(rows '.function, .depth, .share' --tree "$GRAPH")" "<all>,0,1 read_page [ext4],1,0.99108"
    equal "$(rows .path --tree "$GRAPH" -n 3)" " read_page [ext4] walk"
    equal "$(rows .path --tree "$GRAPH" --only tick)" " walk walk;tick"
    equal "$(rows .path --tree "$GRAPH" --min-share 0.1 --sort function)" \
        " begun_earlier read_page [ext4] walk walk;read_page [ext4]"
    equal "$(rows '.path, .tid' --tree --per-thread "$GRAPH" -n 4)" ",null db-11,11 db-11;read_page [ext4],11 web-10,10"
    matches "$(ftrail profile --tree "$GRAPH" --min-share 0)" $' 0.7% +21.000 us [^\n]*[a-z ]    walk\n[^\n]*       read_page'
    matches "$(ftrail profile --tree "$GRAPH" --min-share 0 --csv)" $'\nnever_ends,1,0.000661,2000,[^\n]*partly recorded,'
}

@test "a real program's tree adds up to its profile, also with --raw, under a threshold and in a flight recording" {
    build shop
    local flags raw sums='map(select(.self_ns > 0)) | group_by(.function) | map({key: .[0].function, value: map(.self_ns) | add})'
    for flags in --lossless "--thresh 0.001" "--flight -b 8"; do
        # shellcheck disable=SC2086
        ftrail record $flags ./shop
        for raw in --raw --no-pager; do
            ftrail profile --json $raw >flat
            ftrail profile --json $raw --tree --min-share 0 | jq -e --slurpfile flat flat "$sums"' | length > 2 and
                all(. as $row | $flat[0][] | select(.function == $row.key) | .self_ns - $row.value | fabs < 20)'
        done
    done
    ftrail record -p function ./shop
    run -1 ftrail profile --tree
    matches "$output" "has no timed calls"
}

@test "a deep tree keeps its names in view, and --flatten merges its cycles" {
    awk 'BEGIN { for (i = 0; i < 40; i++) printf " 0) app-7 | | %s() {\n", i % 2 ? "a;b" : "eval"
                 for (i = 1; i <= 40; i++) printf " 0) app-7 | %d.000 us | }\n", i }' >log
    run -0 ftrail profile --tree log
    matches "$output" $'  \\+32 a;b\n.*  \\+32   eval\n.*with --flatten'
    equal "$(rows '.path, .calls, .recursive_calls, .self_ns' --tree --flatten log)" \
        ',null,null,null eval,20,19,20000 eval;a\x3bb,20,0,20000'
}

@test "several runs of each side show which changes exceed the noise, by function and by path" {
    mkdir old new same
    local run flagged='select(.exceeds_noise == 1) | .path // .function'
    for run in 1 2 3 4 5; do
        run_log "$run" 0 >"old/$run.trail"
        run_log "1$run" 15 >"new/$run.trail"
        run_log "2$run" 0 >"same/$run.trail"
    done
    run -0 ftrail profile --diff old new
    matches "$output" $'^[^\n]*Spread +Exceeds noise +Function\n[^\n]*total \\+1[01]%, self \\+1[01]%  parse\n'
    matches "$output" "medians of 5 old and 5 new runs; 2 of 23 functions changed by more than the noise"
    equal "$(rows "$flagged" --diff old new --tree | xargs)" "load load;parse"
    matches "$(ftrail profile --diff old same 2>&1)" "no change exceeds the noise"

    local expected
    expected=$(ftrail profile --csv --diff old new)
    equal "$(ftrail profile --diff old/* --csv --vs new/*)" "$expected"
    equal "$(ftrail profile --csv --diff 'old/*' 'new/*')" "$expected"
    equal "$(ftrail profile --csv --diff old/1.trail --diff 'old/[2-5]*' new/*)" "$expected"
    equal "$(ftrail profile --csv --diff old/[1-4]* <(cat old/5.trail) --vs - new/[2-5]* <new/1.trail)" "$expected"

    matches "$(ftrail profile --diff old/[123]* --vs new/[123]* 2>&1)" "3 old and 3 new runs, which are too few"
    equal "$(rows '.self_p, .exceeds_noise' --diff old/[123]* --vs new/[123]* -n 1)" null,null
    equal "$(ftrail profile --csv --diff old/1.trail new/1.trail 2>&1 | head -1)" \
        function,calls,total_ns,self_ns,calls_change,total_change_ns,self_change_ns,quality,reason
}

@test "a change is found among runs of different speeds, and a change of speed blames no function for keeping its own" {
    mkdir old new slow
    local run
    for run in 1 2 3 4 5; do
        run_log "$run" 0 $((run * 12)) >"old/$run.trail"
        run_log "1$run" 15 $((run * 12 - 5)) >"new/$run.trail"
        run_log "2$run" -73 $((400 + run)) >"slow/$run.trail"
    done
    matches "$(ftrail profile --diff old new --only load 2>&1)" $'total \+1[3-7]% adjusted  load\n.*2 of 23.*against the typical'
    equal "$(rows 'select(.self_adjusted_change_ns != null or .exceeds_noise == 0) | .function' --diff old slow | xargs)" load
}

@test "a count that repeats needs fewer runs to be sure than one that varies" {
    local run
    for run in 1 2 3 4; do
        { yes steady | head -7 && yes varied | head -$((10 + run)); } | sed 's/.*/ 0) app-7 | 1.000 us | &();/' >"old$run"
        { yes steady | head -8 && yes varied | head -$((20 + run)); } | sed 's/.*/ 0) app-7 | 1.000 us | &();/' >"new$run"
    done
    equal "$(rows '.function, .calls_p' --diff old? --vs new? --sort function)" "steady,0.028571 varied,0.285714"
}

@test "two trees are compared by path, with the paths that only one of them has" {
    sed 's/0.500 us    |      tick/0.700 us    |      tock/' "$GRAPH" >after
    equal "$(rows '.path, .calls_change, .total_change_ns' --tree --diff "$GRAPH" after --function walk)" \
        ",null,0 walk,0,0 walk;tock,1,700 walk;tick,-1,-500 walk;read_page [ext4],0,0"
}

@test "unclear requests for trees and runs are refused" {
    mkdir empty runs
    cp "$GRAPH" a && cp a b && cp a c && cp a runs/1.trail && cp a runs/2.trail
    local flags message
    while IFS='|' read -r flags message; do
        # shellcheck disable=SC2086
        run -2 ftrail profile $flags
        matches "$output" "$message"
    done <<'END'
--diff a b c|which runs are old and which are new
--diff runs runs a|which runs are old and which are new
--diff a b --vs c ./a|./a is named twice
--diff a b --vs|name the new runs
--diff a --vs b --vs c|give --vs once
a --vs b|needs the old runs
--diff empty a|has no .trail files
--tree --min-share 101 a|from 0 to 100
--tree --min-share 1,5 a|from 0 to 100
--flatten a|go with --tree
--tree --callers walk a|goes only with
END
    run -1 ftrail profile --diff a missing --vs b c
    matches "$output" "missing"
}
