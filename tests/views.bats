#!/usr/bin/env bats
# The profile's tables, the exports, and top.
# shellcheck disable=SC2016,SC2030,SC2031

load helpers

GRAPH=$ROOT/tests/views/graph.txt

# rows COLUMNS [FLAG]...
rows() {
    read_through sed 1d -- profile --csv "${@:2}" 2>/dev/null | cut -d, -f"$1" | xargs -d'\n'
}

# A function whose calls take 1, 2, ... 1000 microseconds, out of order.
thousand_calls() {
    seq 0 999 | awk '{ printf "%.6f | 0) app-7 | %d.000 us | step();\n", 5 + $1 / 500, $1 * 7 % 1000 + 1 }' >"$1"
}

# Names that are markup, a formula and a terminal's command.
hostile_log() {
    printf '%s\n' ' 0) app-7 | | evil<script>alert(1)</script>&amp;"]]>() {' $' 0) app-7 | | /* note: "quoted" \\ \a\xff */' \
        $' 0) app-7 | 2.000 us | _\ec\xef\xbf\xbf;x();' ' 0) app-7 | 5.000 us | }' >"$1"
}

@test "percentiles are within 1%, and the least and most are exact" {
    thousand_calls log
    ftrail profile --json log | jq -e '.[0] | .min_ns == 1000 and .max_ns == 1000000 and
        ([.p50_ns / 500000, .p99_ns / 990000, .p999_ns / 999000] | all(. > 0.99 and . < 1.01))'
    equal "$(rows 1-3 --histogram step log | cut -d' ' -f1-3)" "512,1024,1 1024,2048,1 2048,4096,2"
    equal "$(ftrail profile --json --histogram step log | jq 'map(.calls) | add')" 1000
    equal "$(rows 2 --slowest step -n 3 log)" "1000000 999000 998000"
}

@test "--slowest gives flags with which report shows that very call" {
    build shop
    ftrail record ./shop
    read -r -a flags <<<"$(ftrail profile --slowest nap -n 1 | grep -o -- '--thread.*--to \S*')"
    matches "$(ftrail report "${flags[@]}" -O funcgraph-tail)" '\* [0-9.]+ us \| +(nap\(\);|\} /\* nap)'
}

@test "the profile sorts and filters, splits by thread, and shows callers, callees and changes" {
    equal "$(rows 1 "$GRAPH" --sort function -n 2)" "begun_earlier never_ends"
    equal "$(rows 1 "$GRAPH" --sort calls --only 'wa*')" "walk warm"
    equal "$(rows 1,2,10,11 "$GRAPH" --per-thread --only read_page)" "read_page [ext4],2,10,web read_page [ext4],1,11,db"
    equal "$(rows 1-3 "$GRAPH" --callers read_page)" "<unknown>,1,3000000 walk,2,14000"
    equal "$(rows 1-3 "$GRAPH" --callees walk)" "read_page [ext4],2,14000 walk,1,5000 tick,1,500"
    sed 's/0.500 us    |      tick/0.700 us    |      tock/' "$GRAPH" >after
    equal "$(rows 1,5,7 --diff "$GRAPH" after -n 3)" "tock,1,700 tick,-1,-500 walk,0,-200"
    run -2 ftrail profile "$GRAPH" --sort speed
    matches "$output" "choose one of function, calls, total, self, min, p50"
    run -1 ftrail profile "$GRAPH" --callers wlak
    run -2 ftrail profile "$GRAPH" --per-thread --memory
}

# Each of stdin's "NAME SLICES NANOSECONDS" must equal the profile's row, but for a nanosecond of rounding a call.
equals_profile() {
    sort >slices
    ftrail profile --csv "$@" | awk -F, 'NR > 1 { print $1, $2, $3 }' | sort >figures
    paste slices figures | tee /dev/stderr | awk '$1 != $4 || $2 != $5 || ($3 - $6) ^ 2 > ($2 + 1) ^ 2 { exit 1 } END { exit !NR }'
}

@test "Perfetto's slices equal the profile, whole and narrowed, and with entries missing" {
    needs protoc
    build busy
    for flags in "/" "/--min-duration 200ns" "/--function work" "--thresh 0.001/" "--flight -b 8/"; do
        echo "$flags"
        # shellcheck disable=SC2086
        ftrail record ${flags%/*} ./busy 2 3000
        # shellcheck disable=SC2086
        ftrail export -F perfetto ${flags#*/}
        # shellcheck disable=SC2086
        protoc --decode_raw <trace.pftrace | awk -f "$ROOT/tests/views/slices.awk" | equals_profile ${flags#*/}
    done
    matches "$(protoc --decode_raw <trace.pftrace)" '"[0-9]+ records lost"'
}

@test "the real Perfetto reads slices, fields, time off the CPU and hwlat's gaps, with no error" {
    local query=$ROOT/../shared/tools/perfetto-query
    [[ -x $query && -d ${XDG_CACHE_HOME:-$HOME/.cache}/perfetto-query/ui ]] || skip "needs Perfetto's UI"
    compile gcc system/story.c story
    ftrail record -p function_graph -e sched,kmem ./story
    ftrail export -F perfetto
    "$query" trace.pftrace "select name, count(*), sum(dur) from slice where category is null group by 1
        union all select '#', name, value from stats where value > 0 and severity != 'info'
        union all select '#', key, int_value from args where key = 'debug.bytes_req' and int_value = 4242
        union all select distinct '#', name, 0 from slice where category = 'off-cpu' and dur > 0" >rows
    grep -v '^#' rows | equals_profile
    equal "$(grep '^#' rows | cut -f2 | LC_ALL=C sort | xargs)" "Preempted Sleeping debug.bytes_req"
    echo '<...>-9 [001] dn... 52.5: #1 inner/outer(us): 54/4065 ts:1.2 count:12' | ftrail export -F perfetto -
    equal "$("$query" trace.pftrace 'select value from counter')" 4065
}

@test "an export that Perfetto cannot hold comes with a suggestion that works" {
    build busy
    ftrail record --lossless ./busy 0 11000000
    run -0 ftrail export -F perfetto -o /dev/null
    matches "$output" "million slices are more than Perfetto's UI can hold; (--min-duration [0-9]+.?s) leaves"
    # shellcheck disable=SC2086
    run -0 ftrail export -F perfetto -o /dev/null ${BASH_REMATCH[1]}
    [[ $output != *million* ]]
}

@test "trace-cmd report agrees with ftrail report, and ftrail reads the file back" {
    needs trace-cmd
    pin
    with_events gcc shop "$SITES" shop_main.c shop_close.c
    ftrail record -p function_graph -e all ./shop
    ftrail export -F trace-cmd
    trace-cmd dump --summary | grep -q '7.*Version'
    diff <(ftrail report -O funcgraph-abstime | sed -E '/^#/d; s/ +\|[^|]*\| +/ /; s/^ +//; s,/\* (.*) \*/,\1,') \
        <(trace-cmd report -t | sed -E '1d; s/^.*\] +([0-9]+\.[0-9]{6})[0-9]*: +/\1 /; s/funcgraph_\w+:.*\| +//; s/print: +\w+: //; s/: +/: /')
    equal "$(rows 1,2 trace.dat --sort function)" "$(rows 1,2 --sort function)"

    build busy
    ftrail record -p function ./busy 2 2000
    ftrail export -F trace-cmd
    equal "$(trace-cmd report -N | grep -c ' leaf <-- work')" "$(count leaf)"
    equal "$(rows 1,2 trace.dat)" "$(rows 1,2)"
}

@test "folded stacks add up to the profile, also where entries are missing" {
    equal "$(ftrail export -F folded "$GRAPH" | xargs -d'\n')" "[at least: partly recorded] 0 \
begun_earlier 3000 begun_earlier;[estimated: partly recorded] 0 begun_earlier;warm 1000 \
never_ends 1000 never_ends;[estimated: partly recorded] 0 never_ends;warm 1000 \
read_page [ext4] 3000000 walk 3500 walk;read_page [ext4] 12000 walk;tick 500 walk;walk 3000 walk;walk;read_page [ext4] 2000"
    build shop
    ftrail record --thresh 0.001 ./shop
    ftrail export -F folded >stacks
    grep -q '^main;handle_request;parse;tokenize ' stacks
    (($(awk -v total="$(column main 3)" '{ sum += $NF } END { print (sum - total) ^ 2 < 100 }' stacks)))
    ftrail record -p function ./shop
    run -1 ftrail export -F flamegraph
    [[ ! -e trace.svg ]]
}

@test "names and strings stay text in SVG, JSON, CSV and folded stacks" {
    hostile_log log
    ftrail export -F flamegraph log
    xmllint --noout trace.svg
    equal "$(xmllint --xpath 'count(//*[local-name() = "script"])' trace.svg)" 1
    equal "$(xmllint --xpath 'string(//*[@data-depth = 1]/@data-name)' trace.svg)" 'evil<script>alert(1)</script>&amp;"]]>'
    equal "$(ftrail export -F jsonl log | jq -r '.text // empty')" $'"quoted" \\ \a\\xff'
    equal "$(ftrail profile --json log | jq -r '.[0].function')" 'evil<script>alert(1)</script>&amp;"]]>'
    equal "$(ftrail export -F folded log | awk -F';' '{ print NF }' | xargs)" "1 2"
    run -1 grep $'[\e\a]' <(ftrail report log && ftrail profile --slowest '*' log && ftrail export -F folded log && cat trace.svg)
}

@test "in Chromium, the flame graph zooms and searches" {
    needs chromium
    ftrail export -F flamegraph "$GRAPH"
    sed '$i <script>const walk = frames.find(frame => frame.name == "walk"); walk.node.dispatchEvent(new Event("click"));\
        search.value = "^read"; search.dispatchEvent(new Event("input"));\
        say("details", `width ${walk.rect.getAttribute("width")}, ${document.querySelectorAll(".found").length} found`)</script>' trace.svg >driven.svg
    local flags=(--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --user-data-dir=profile)
    ((EUID != 0)) || flags+=(--no-sandbox)
    matches "$(timeout 60 chromium "${flags[@]}" --dump-dom driven.svg 2>/dev/null)" ">matched 99.57%<.*>width 1180, 3 found<"
}

@test "jsonl has a flat record for each call and event, with its host and process" {
    with_events gcc shop "$SITES" shop_main.c shop_close.c
    ftrail record -p function_graph -e all ./shop
    ftrail export -F jsonl -o out.jsonl
    jq -es --arg host "$(uname -n)" --argjson now "$(date +%s)" \
        'all(.host == $host and .pid > 0 and (.unix_ns / 1e9 - $now | fabs < 300) and all(.[]; type != "object" and type != "array"))' out.jsonl
    equal "$(jq -s 'map(select(.kind == "call" and .name == "main")) | length' out.jsonl)" 1
    equal "$(jq -r 'select(.name == "shop_order") | "shop_order: \(.text)"' out.jsonl)" "$(texts | grep -o 'shop_order: .*[^ */]')"
    jq -es 'any(.field_id == 7)' out.jsonl
}

@test "export refuses bad requests, and loses nothing" {
    cp "$GRAPH" log
    run -2 ftrail export log
    run -2 ftrail export -F svg log
    run -2 ftrail export -F folded -o log log
    run -1 ftrail export -F perfetto -o /dev/full log
    matches "$output" "No space left"
    cmp log "$GRAPH"
}

screen_shows() {
    tmux -S tmux capture-pane -p | tee screen | grep -Eq "$1"
}

@test "top shows the hottest functions and event rates in a real terminal, and takes nothing from the trace" {
    needs tmux
    build_server
    start_busy_server
    matches "$(ftrail top -n 1 -d 50ms)" "nothing is being traced"
    ftrail set current_tracer function_graph
    ftrail set set_event server
    tmux -S tmux -f /dev/null new-session -d -x 60 -y 16 'ftrail top -d 0.2; echo "ended with $?"; sleep 60' 3>&-
    started+=("$(tmux -S tmux display-message -p '#{pid}')")
    wait_until screen_shows '[0-9]+  server:server_reply'
    matches "$(<screen)" "^default: function_graph, 1 process.*Self/s +Calls/s +Average +Max +Function"
    tmux -S tmux send-keys c
    wait_until screen_shows 'by calls'
    tmux -S tmux resize-window -x 100 -y 40
    wait_until screen_shows ' handle_request$'
    tmux -S tmux send-keys q
    wait_until screen_shows 'ended with 0'
    matches "$(ftrail get per_cpu/cpu0/stats)" "read events: 0"
    server_is_well
}

@test "a call that began before --from keeps its callees" {
    equal "$(rows 1,2 "$GRAPH" --from 100.000017 --callees walk)" "read_page [ext4],1 tick,1"
    equal "$(rows 1 "$GRAPH" --from 100.000017 --function walk)" "walk read_page [ext4] tick"
    equal "$(rows 1 "$GRAPH" --function tick --callers tick)" walk
    matches "$(ftrail export -F trace-cmd --thread web --from 100.0000305 --to 100.0000306 --function tick "$GRAPH" 2>&1)" "has no records"
    run -2 ftrail profile "$GRAPH" --slowest '*' --only tick
}
