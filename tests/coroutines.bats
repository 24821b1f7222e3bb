#!/usr/bin/env bats
# Each stack keeps its own open calls, however the program switches.
# shellcheck disable=SC2016,SC2030,SC2031

load helpers

MEANS=(ucontext longjmp boost own)

setup_file() {
    local name
    for name in turns crowd corners; do
        compile gcc "coroutines/$name.c" "$BATS_FILE_TMPDIR/$name" -g -Wl,--no-as-needed -lboost_context
    done
}

# record_turns [FLAG]...
record_turns() {
    echo "$SWITCH"
    ftrail record "$@" "$BATS_FILE_TMPDIR/turns" 2>messages
}

# figure FUNCTION KEY [FLAG]...
figure() {
    ftrail profile --json "${@:3}" 2>/dev/null | jq -er --arg name "$1" --arg key "$2" '.[] | select(.function == $name)[$key]'
}

@test "a call's own time goes to it, and the time that it was suspended is shown as such" {
    needs jq
    pin
    export SWITCH
    for SWITCH in "${MEANS[@]}"; do
        record_turns
        (($(figure handle self_ns) >= 210000000 && $(figure handle suspended_ns) >= 50000000))
        (($(figure resume suspended_ns) >= 210000000 && $(figure resume self_ns) < 100000000))
        equal "$(figure handle calls) $(figure yield calls) $(figure idle total_quality)" "10 10 exact"
        equal "$(figure handle reason)" "$([[ $SWITCH != own ]] || echo unseen switch)"
        equal "$(graph | sed -n 1,14p)" "main() {
  resume() {
/* switch to coroutine 1 */
body() {
  handle() {
    parse();
    yield() {
    /* switch to the thread's stack */
  }
  idle();
  resume() {
      /* switch to coroutine 1 */
    }
    reply();"
        matches "$(ftrail report)" 'switch to coroutine 1, suspended for [0-9.]+ ms'
        # The flame graph has each moment once.
        (($(ftrail export -F folded -o - | awk '/^main;resume / { print $2 }') < 100000000))
        (($(ftrail export -F folded -o - | awk '/^body;handle / { print $2 }') >= 210000000))
        equal "$(ftrail export -F jsonl -o - | jq -s 'map(select(.kind == "suspended" and .coroutine == 1)) | length')" 10
    done
}

@test "a switch away and back that leaves no sign is marked, if the program has shown others" {
    needs jq
    SWITCH=own ftrail record "$BATS_FILE_TMPDIR/corners" hide 2>messages
    equal "$(figure visit self_quality) $(figure visit total_quality) $(figure visit reason)" "estimated exact unseen switch"
    matches "$(<messages)" "all self times are estimates"
    SWITCH=ucontext ftrail record "$BATS_FILE_TMPDIR/corners" hide 2>messages
    equal "$(figure visit quality)" exact
    (($(figure visit suspended_ns) >= 50000000))
}

@test "a coroutine without calls suspends its resumer, also if it ends by uc_link" {
    needs jq
    ftrail record "$BATS_FILE_TMPDIR/corners" link 2>messages
    (($(figure visit suspended_ns) >= 50000000 && $(figure visit self_ns) < $(figure visit suspended_ns)))
    equal "$(figure visit reason), $(figure job quality)" "unseen switch, exact"
}

@test "-g follows a call across switches, and leaves out what runs meanwhile" {
    export SWITCH
    for SWITCH in "${MEANS[@]}"; do
        record_turns -g handle
        equal "$(calls | cut -d' ' -f2,3 | sort | uniq -c | xargs)" "10 0 handle 10 1 parse 10 1 reply 10 1 yield"
        record_turns --graph-notrace handle
        equal "$(calls | cut -d' ' -f2,3 | sort | uniq -c | xargs)" "1 0 body 1 0 main 10 1 idle 11 1 resume"
    done
}

@test "--thresh and --slower time a call across switches" {
    needs jq
    export SWITCH
    for SWITCH in "${MEANS[@]}"; do
        record_turns --thresh 25ms
        equal "$(count handle)" 10
        (($(figure handle suspended_ns) >= 50000000 && $(figure handle self_ns) >= 200000000))
        record_turns --slower handle:25ms --max-snapshots 3
        equal "$(echo trace*.trail | wc -w)" 4
        rm trace*.trail*
    done
}

@test "coroutines on small stacks side by side keep their calls from thread to thread" {
    export SWITCH
    for SWITCH in "${MEANS[@]}"; do
        echo "$SWITCH"
        harmless "$BATS_FILE_TMPDIR/crowd"
        equal "$(ftrail profile --csv | grep -c 'inferred\|partly')" 0
    done
    SITES='' compile clang coroutines/crowd.c crowd
    UNTRACED+=(-nstart_own -nswitch_places)
    SWITCH=ucontext SITES='' harmless env "$NO_RSEQ" ./crowd
}

@test "--min-duration shows a call's entry on the thread that made it, though that has ended" {
    compile gcc safety/coroutines.c program
    ftrail record ./program >/dev/null 2>messages
    entries() {
        read_through grep 'body() {' -- report -O funcgraph-proc,nofuncgraph-duration,funcgraph-abstime "$@"
    }
    equal "$(entries --min-duration 1ns)" "$(entries)"
    ftrail report --min-duration 1ns >/dev/null
}

@test "Boost.Context's own fibers are intercepted" {
    compile gcc safety/fibers.cpp fibers -lboost_context
    ftrail record ./fibers >/dev/null 2>messages
    equal "$(calls | grep -c ' yield$')" 40
    equal "$(ftrail profile --csv | grep -c 'unseen switch')" 0
}

@test "where a seccomp filter may forbid following a switch, the figures say so" {
    needs jq
    export SWITCH=ucontext CONFINE=1
    record_turns
    equal "$(figure handle calls) $(figure resume self_quality) $(figure handle total_quality)" "10 estimated at least"
    record_turns -g handle
    matches "$(<messages)" "a switch of stacks that could not be followed"
    matches "$(figure handle reason)" "unseen switch"
}

@test "a coroutine on the stack of one that was dropped does not get its calls" {
    needs jq
    export SWITCH
    for SWITCH in "${MEANS[@]}"; do
        echo "$SWITCH"
        harmless "$BATS_FILE_TMPDIR/corners" drop
        (($(figure request total_ns) < 100000000))
        ftrail record --graph-notrace request "$BATS_FILE_TMPDIR/corners" drop 2>messages
        equal "$(count job)" 3
    done
}

@test "coroutines that share a stack by copying have true durations, or marked ones" {
    needs jq
    export SWITCH
    for SWITCH in "${MEANS[@]}"; do
        echo "$SWITCH"
        ftrail record "$BATS_FILE_TMPDIR/corners" share 2>messages
        ftrail export -F jsonl >calls.jsonl
        equal "$(jq -c 'select(.name == "request" and .duration_ns < 4000000 and .quality == "exact")' calls.jsonl)" ""
        [[ $SWITCH != ucontext ]] || (($(figure request min_ns) >= 4000000))
        [[ $SWITCH == ucontext ]] || [[ $(figure request durations_quality --from 15ms --to 30ms) != exact ]]
    done
}

@test "signals lose nothing during switches, also on a signal stack that was set up past libc" {
    SWITCH=ucontext harmless "$BATS_FILE_TMPDIR/corners" interrupt
}

@test "a stack that grows past its first limit is no coroutine" {
    harmless "$BATS_FILE_TMPDIR/corners" grow
    equal "$(graph | grep -c 'switch to')" 0
}

@test "a return probe keeps its arguments across a switch" {
    SWITCH=ucontext ftrail record --probe 'r request number result=$retval' "$BATS_FILE_TMPDIR/corners" turns 2>messages
    equal "$(texts | grep -o 'number=.*' | xargs)" "number=0 result=0 number=1 result=10 number=2 result=20 number=3 result=30"
}
