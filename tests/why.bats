#!/usr/bin/env bats
# ftrail why. Other tests keep the machine busy, so a recorded program's cause is looked for among those listed.
# shellcheck disable=SC2016,SC2154

load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    SITES='' compile gcc why/shop.c shop -g
}

SHOP=$BATS_FILE_TMPDIR/shop

# log NAME=VALUE...: a trace whose times are exact. See why/log.awk.
log() {
    local setting settings=()
    for setting in calls=1000 tokens=10 "$@"; do settings+=(-v "$setting"); done
    awk "${settings[@]}" -f "$ROOT/tests/why/log.awk"
}

# answer FILTER ARGUMENT...
answer() {
    read_through jq -r "$1" -- why --json "${@:2}"
}

@test "the shares add up, each at the deepest path that explains it" {
    log every=50 more=1000 rare=3000 >log.txt
    run -0 ftrail why handle log.txt
    equal "${lines[0]}" "handle: 1,000 calls. A typical one takes 20 us; the 20 slow ones 4.0 ms. Of the extra time:"
    equal "${lines[1]}" "  75%  took a rare path to  handle > rehash > move    rare from rehash on"
    equal "${lines[2]}" "  25%  more calls of        handle > next_token    1,010 each, against 10"
    matches "$output" "does not tell running from being off the CPU"
    equal "$(answer '.causes[] | [.kind, .share, .function, .slow_calls, .path[]] | @tsv' handle log.txt | xargs)" \
        "rare-path 0.75 move 20 handle rehash move more-calls 0.25 next_token 0 handle next_token"
    # shellcheck disable=SC2046
    equal "$(ftrail $(answer .worst.command handle log.txt | cut -d' ' -f2-) | grep -c 'move()')" 1
}

@test "time that is the same in all calls is no cause, however large" {
    log tokens=500 every=50 rare=900 calls=300 >log.txt
    equal "$(answer '.causes[] | [.function, .share] | @tsv' handle log.txt | xargs)" "move 1"
}

@test "without a tail, or with too few calls, it says so, and what to do" {
    log spread=8 >log.txt
    equal "$(answer '[.verdict, (.causes | length)] | @tsv' handle log.txt | xargs)" "no-tail 0"
    matches "$(ftrail why handle log.txt | xargs -d'\n')" "no real tail.*give --slower 28us"
    equal "$(answer '.causes[0].kind' handle --slower 28us log.txt)" slower
    equal "$(answer .verdict handle --slower 1s log.txt) $(answer .verdict handle --slower 1ns log.txt)" "no-tail no-typical-calls"
    log calls=4 every=4 rare=1000 >log.txt
    matches "$(ftrail why handle log.txt)" "too few calls"
    log every=1000 rare=1000 >log.txt
    matches "$(ftrail why handle log.txt)" "the one slow one 1.0 ms.*rare path.*With so few slow calls"
}

@test "a tail that has many of the calls, and no gap before it, is still found" {
    log every=5 rare=2000 vary=1 >log.txt
    equal "$(answer '.causes[0].function' handle log.txt)" move
}

@test "a sleep that overruns is not taken for one that asked for longer" {
    needs_perf
    equal "$(answer '[.causes[] | select(.kind == "sleep")] | length' handle -- "$SHOP" oversleep 100)" 0
    matches "$(ftrail why handle --slower 1ms)" "woke late from a sleep in +handle"
}

@test "with no function, it lists those whose tails cost the most" {
    log every=50 more=1000 rare=3000 >log.txt
    equal "$(answer '.candidates[] | [.function, .slow_calls] | @tsv' log.txt | xargs)" "handle 20"
    matches "$(ftrail why log.txt)" "Ask about one: ftrail why handle log.txt$"
    log >"it's.txt"
    matches "$(ftrail why "it's.txt")" "No function has calls that stand clear.*profile 'it'\\\\''s.txt'$"
}

@test "--against explains a regression in the same terms" {
    log >old.txt
    log tokens=25 every=100 rare=500 >new.txt
    equal "$(answer '.causes[] | [.kind, .function, .share] | @tsv' handle --against old.txt new.txt | xargs)" \
        "more-calls next_token 0.75 rare-path move 0.25"
    matches "$(ftrail why handle --against old.txt new.txt)" "take 40 us on average; the 1,000 old ones took 20 us"
    matches "$(ftrail why handle --against new.txt old.txt)" "no slower than the old"
}

@test "one step finds a lock, its holder, whom that waited for, and the argument that predicts it" {
    needs_perf
    run -0 --separate-stderr ftrail why --json handle -- "$SHOP" lock 250
    equal "$(jq -r '.causes[] | select(.kind == "lock") | [.path[], (.culprit | .thread, .path[], .state,
        (.culprit | .thread, .function, .call))] | @tsv' <<<"$output" | xargs)" \
        "handle cache_put evictor evict evict_all wait flusher write_back usleep"
    matches "$(jq -r '.predictors[0].condition' <<<"$output")" "length >= 65536$"
    lacks color jq .predictors <<<"$output"
    matches "$(ftrail why handle | xargs -d'\n')" \
        "waited for a lock in +handle > cache_put.* held by evictor-[0-9]+ in  evict > evict_all +waiting +woken by flusher"
}

@test "where perf is forbidden, it still tells waiting from running" {
    compile gcc system/deny_perf.c deny_perf
    ./deny_perf ftrail why handle -- "$SHOP" nap 150
    equal "$(answer '.causes[] | select(.function == "nap" and .share > 0.1) | .kind' handle | grep -v preempted)" sleep
    lacks 'does not tell running' ftrail why handle
}

@test "a seccomp filter that kills for reading memory costs the arguments, and not the program" {
    compile gcc system/deny_perf.c killer -DCALL=__NR_process_vm_readv -DVERDICT=SECCOMP_RET_KILL_PROCESS
    run -0 ./killer ftrail why handle -- "$SHOP" sleep 50
    matches "$output" "no arguments are recorded, since a seccomp filter"
    equal "$(count handle) $(ftrail info --json | jq .exit_status)" "50 3"
    lacks 'length=' ftrail report
}

@test "it attaches, and leaves the process running" {
    needs_ptrace
    start_program serving "$SHOP" sleep
    equal "$(answer '.causes[] | select(.kind == "sleep") | .function' handle -P "$program" -d 0.7 -o saved.trail)" write_back
    kill -0 "$program"
    matches "$(ftrail why handle saved.trail)" "The worst: ftrail report --thread $program --from .* saved.trail$"
}

@test "a signal ends the recording, and the answer still comes" {
    start_program serving ftrail why handle -- "$SHOP" sleep
    wait_until eval '(($(count write_back) > 5))'
    kill -TERM "$first"
    wait "$first"
    matches "$(<out)" "slept in +handle > write_back"
}

@test "snapshots are summed up one by one and together, also by record" {
    run -3 ftrail record -p function_graph -e wait --slower handle:49ms --max-snapshots 50 "$SHOP" sleep 75
    matches "$output" "trace-[0-9].trail: [0-9]+% slept in handle > write_back"
    run -0 ftrail why trace-*.trail
    matches "$output" "^trace-1.trail: handle took .*All of them together:.*slept in +handle > write_back"
    equal "$(answer '[.snapshots[] | select(any(.causes[]; .function == "write_back"))] | length' trace-*.trail)" 3
    # Under a threshold there is nothing to compare with, but it is still known where the time went.
    run -3 ftrail record --thresh 1ms --worst write_back --slower handle:49ms "$SHOP" sleep 25
    matches "$output" "trace-[0-9].trail: spent [0-9]+% in handle > write_back.*trace-worst.trail: spent [0-9]+% in write_back"
    matches "$(ftrail why trace-1.trail)" "--thresh has left out the typical calls"
    run -1 ftrail why handle
    matches "$output" "recorded with --thresh"
}

@test "the answer is the same with and without the index" {
    SITES='' compile gcc ../bench/tails.c tails -g
    ftrail record -p function_graph -e wait --args handle ./tails 4100
    local filter='del(.causes[] | .share, .count, .typical_count)'
    equal "$(answer "$filter" handle --slower 300us)" "$(FTRAIL_INDEX=off answer "$filter" handle --slower 300us)"
    equal "$(answer .calls handle)" 4100
}

@test "bad requests are refused, with the cause" {
    log >log.txt
    run -1 ftrail why handel log.txt
    matches "$output" "did you mean handle"
    run -1 ftrail why handle missing.trail
    matches "$output" "missing.trail"
    run -127 ftrail why handle -- ./missing
    local flags
    for flags in "--slower 5:takes a time" "--:name the program" "--budget 5:is for recording" "log.txt -- true:not both" \
        "--thresh 5 -- true:typical calls" "--against log.txt --slower 1ms:choose one"; do
        # shellcheck disable=SC2086
        run -2 ftrail why handle ${flags%:*}
        matches "$output" "${flags#*:}"
    done
}

# bats test_tags=alone
@test "a planted cause of each kind ranks first, and none is claimed where there is none" {
    needs_perf
    needs python3
    run -0 "$ROOT/tests/why/plant.py" --tries 5 0 "$(scaled 9 200)" "$(scaled 2 100)"
    matches "$output" "first: $(scaled 9 200) of .*none: $(scaled 2 100) of"
}
