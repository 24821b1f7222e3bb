#!/usr/bin/env bats
# Synthetic events: their definitions, their files, and their records.
# shellcheck disable=SC2016,SC2154

load helpers
load live/helpers
load hist/helpers

# refuses FILE TEXT REASON: TEXT has a ^ before the place that the caret must point at.
refuses() {
    local before=${2%%^*} command=${2/^/}
    run ! ftrail set -a "$1" "$command"
    equal "$(ftrail get error_log | tail -3 | sed 's/^\[[^]]*\] //')" "synthetic_events: error: $3
  Command: $command
           ${before//?/ }^"
}

@test "definitions are listed as the kernel lists them, in both files, and have a directory in each instance" {
    ftrail set synthetic_events 'wake u64 lat pid_t pid ;char comm[16];'
    ftrail set -a dynamic_events 's:synthetic/all unsigned char a; s16 b; bool c; gfp_t d; char[] text; long stack[]'
    equal "$(ftrail get synthetic_events)" $'wake\tu64 lat; pid_t pid; char[16] comm
all\tunsigned char a; s16 b; bool c; gfp_t d; char[] text; long[] stack'
    equal "$(ftrail get dynamic_events)" "$(ftrail get synthetic_events | sed 's|^|s:synthetic/|')"
    equal "$(ftrail get events/synthetic/all | xargs)" "enable filter format hist id trigger"
    equal "$(ftrail get events/synthetic/all/format | sed -n '/common_pid/,$p' | tail -n +3 | tr '\t' ' ')" \
        ' field:unsigned char a; offset:8; size:1; signed:0;
 field:s16 b; offset:10; size:2; signed:1;
 field:bool c; offset:12; size:1; signed:1;
 field:gfp_t d; offset:16; size:4; signed:0;
 field:__data_loc char[] text; offset:20; size:4; signed:0;
 field:__data_loc long[] stack; offset:24; size:4; signed:1;

print fmt: "a=%u b=%d c=%d d=%x text=%s stack=%s", REC->a, REC->b, REC->c, REC->d, __get_str(text), __get_stacktrace(stack)'
    ftrail set instances second
    ftrail set instances/second/events/synthetic/wake/filter 'lat > 5 && comm ~ "a*"'
    run ! ftrail set events/synthetic/wake/filter 'missing > 5'
    # A listing can be written back.
    local listed
    listed=$(ftrail get dynamic_events)
    ftrail set dynamic_events "$listed"
    equal "$(ftrail get dynamic_events)" "$listed"
}

@test "a synthetic event cannot be removed while it is in use" {
    ftrail set synthetic_events $'one u64 a\ntwo u64 b\nthree u64 c'
    ftrail set instances second
    local use
    for use in events/synthetic/one/enable=1=0 instances/second/events/synthetic/one/enable=1=0 \
        'events/synthetic/one/trigger=traceoff=!traceoff' \
        'events/synthetic/two/trigger=disable_event:synthetic:one=!disable_event:synthetic:one'; do
        IFS='=' read -r file on off <<<"$use"
        ftrail set -a "$file" "$on"
        run ! ftrail set -a synthetic_events '!one'
        matches "$output" 'synthetic event one is in use'
        run ! ftrail set -a dynamic_events '-:one'
        run ! ftrail set synthetic_events
        ftrail set -a "$file" "$off"
    done
    ftrail set -a synthetic_events '!one u64 a'
    ftrail set -a dynamic_events '-:synthetic/two'
    equal "$(ftrail get events/synthetic | xargs)" "enable filter three"
    run ! ftrail set -a synthetic_events '!one'
    matches "$output" "there is no synthetic event 'one'"
    ftrail set dynamic_events
    lacks synthetic ftrail get available_events
}

@test "a bad definition has the kernel's message and caret in error_log" {
    ftrail set synthetic_events 'taken u8 a'
    local form='Command must be of the form: <name> field[;field] ...'
    refuses synthetic_events 'e ^float a' 'Invalid type'
    refuses synthetic_events 'e ^unsigned a' 'Incomplete type'
    refuses synthetic_events '^e-f u8 a' 'Illegal name'
    refuses synthetic_events 'e u8 a; u8 ^a' 'Illegal name'
    refuses synthetic_events 'e u8 a;^[]' 'Invalid field'
    refuses synthetic_events 'e char ^a[257]' 'Invalid array specification'
    refuses synthetic_events 'e int ^a[4]' 'Invalid array specification'
    refuses synthetic_events '^e ; u8 a' "$form"
    refuses synthetic_events '^taken u8 b' 'Event already exists'
    refuses dynamic_events 's:e char ^a[' 'Invalid array specification'
    refuses dynamic_events '^s:mine/e u8 a' 'Command must be of the form: s or -:[synthetic/]<name> field[;field] ...'
    run ! ftrail set -a synthetic_events "e $(printf 'u8 f%d;' {0..64})"
    matches "$output" 'Too many fields'
    run ! ftrail set -a synthetic_events "e $(printf 'char f%d[];' {0..15})"
    matches "$output" 'a record has 3,968 bytes'
    equal "$(ftrail get synthetic_events)" $'taken\tu8 a'
}

@test "a generated event has its values cut to its fields, is filtered, and reaches every instance" {
    start_machine
    ftrail set synthetic_events 'made u8 small; s16 half; char[4] short; char[] whole'
    ftrail set instances second
    ftrail set instances/second/set_event made
    ftrail set set_event made
    ftrail set events/synthetic/made/filter 'small != 1'
    add marker/note 'hist:keys=number:n=number:onmatch(marker.note).made($n,$n,word,word)'
    tell mark first 257, mark abcdefgh 65535
    equal "$(taken)" 'made: small=255 half=-1 short=abcd whole=abcdefgh'
    equal "$(taken instances/second/ | head -1)" 'made: small=1 half=257 short=firs whole=first'
    ftrail set set_event
    ftrail set instances '!second'
    run ! ftrail set -a synthetic_events '!made'
}

@test "generated events lead to each other four deep, and the fifth is counted as lost" {
    start_machine
    ftrail set synthetic_events "$(printf 'step%d u64 n\n' {1..5})"
    add waking 'hist:keys=pid:n=pid:onmatch(sim.waking).step1($n)'
    local step
    for step in {1..4}; do
        add "synthetic/step$step" "hist:keys=n:n$step=n+1:onmatch(synthetic.step$step).step$((step + 1))(\$n$step)"
    done
    ftrail set set_event synthetic
    tell waking a 10
    ftrail extract
    equal "$(texts 2>/dev/null | xargs)" "step1: n=10 step2: n=11 step3: n=12 step4: n=13 CPU:? [LOST 1 EVENTS]"
}

@test "a collector generates an event from the scheduler's, and a span can end in a generated one" {
    needs_perf
    ftrail record --probe 's:born pid_t child; char[] by' -f 'by == "sh"' -e '!sched_process_fork' \
        -R 'hist:keys=child_pid:c=child_pid:onmatch(sched.sched_process_fork).born($c,parent_comm)' \
        sh -c 'sleep 0.01 & echo $!; wait' >child 2>messages
    equal "$(texts)" "born: child=$(grep -x '[0-9]*' child | head -1) by=sh"
    start_machine ftrail run --probe 's:made pid_t pid' -e '!exit' -R 'hist:keys=pid:p=pid:onmatch(sim.exit).made($p)' \
        --span 'life=waking(pid)..made(pid)'
    tell waking a 3, exit a 3
    matches "$(ftrail get trace)" 'life: duration_ns=[0-9]+ .* end: pid=3'
}
