#!/usr/bin/env bats
# Waits and their wakers, page faults, and a thread's usage.
# shellcheck disable=SC2154

load helpers

list_waits() {
    "$BUILD/tests/unit/list_waits" "$@"
}

# has_its_waits FILE: the first wait of each case in trace.trail is as the program has said in FILE.
has_its_waits() {
    (($(grep -c '^waits ' "$1") > 30))
    list_waits >found
    equal "$(awk 'NR == FNR { if (!first[$1, $2]) first[$1, $2] = $0; next } $1 == "waits" { print "waits", first[$2, $3] }' found "$1")" \
        "$(grep '^waits ' "$1")"
    lacks 'decoy|out of order' grep -v '^decoy \|^waker pthread_join ' found
}

@test "each kind of wait has the right waker, and its call returns as it does untraced" {
    local flags
    for flags in "record -U_FORTIFY_SOURCE" "run -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64 -fno-plt"; do
        # shellcheck disable=SC2086
        compile gcc system/waits.c waits -D_GNU_SOURCE ${flags#* }
        ./waits >plain.out 2>/dev/null
        traced "${flags%% *}" -e lock,wait ./waits >traced.out 2>messages
        diff plain.out traced.out
        has_its_waits messages
    done
}

@test "waits have their wakers in a program that made its descriptors before it was attached to" {
    needs_ptrace
    compile gcc system/waits.c waits -D_GNU_SOURCE
    start_program ready ./waits go
    ftrail attach -p function_graph -b 4096 -e wait "$program"
    touch go
    wait "$program"
    ftrail extract
    has_its_waits messages
    lacks '^ftrail' list_waits
}

@test "a wait that began before the replay comes out when it ends" {
    compile gcc system/waits.c waits -D_GNU_SOURCE
    ftrail record -e wait ./waits >/dev/null 2>&1
    equal "$(list_waits trace.trail disturb | grep '^mutex ')" "mutex pthread_mutex_lock waker waker"
}

@test "among several waiters, a wait is ended only by a thread that gave to its object" {
    compile gcc system/wait_crowd.c crowd
    ftrail record --lossless -e wait ./crowd
    equal "$(list_waits | awk '$1 ~ /take/ && $2 !~ /mutex/ && $3 != "-" { print $1, $2, $3 }' | sort -u | xargs)" \
        "atake pthread_cond_wait agive btake sem_wait bgive ctake read cgive"
}

@test "calls that nobody waits for leave no wake, and ask the kernel nothing more" {
    compile gcc system/wait_crowd.c crowd
    ftrail record -e wait ./crowd 2000
    equal "$(texts | grep -o 'wake: action=[a-z]*')" "wake: action=exit"
    # Only a call that was preempted lasts long enough for a record.
    equal "$(texts | grep -cE 'wait_ns=1?[0-9]{1,4} ')" 0
    needs strace
    local rounds counts=()
    for rounds in 10 1010; do
        ftrail run -e wait strace -o calls ./crowd "$rounds"
        counts+=("$(grep -cE '^(read|write|statx|fcntl|ioctl)\(' calls)")
    done
    equal "$((counts[1] - counts[0]))" 2000
}

@test "cancellation, jumps, bad arguments, vfork, old symbols and seccomp are as they are untraced" {
    local flags
    for flags in "record -fexceptions" "run -Wl,-z,now"; do
        compile gcc system/wait_safety.c safety -D_GNU_SOURCE "${flags#* }"
        ./safety >plain.out
        traced "${flags%% *}" -e lock,wait -l confined:usage ./safety >traced.out
        diff plain.out traced.out
        matches "$(list_waits)" "safety usleep - -"
    done
}

@test "page faults come with their function, and those of the hooks are left out" {
    needs_perf
    compile gcc system/usage.c usage
    local how
    for how in record run; do
        traced "$how" -p function_graph -e page_fault_user,sched ./usage 300
        equal "$(texts --function touches | grep -c 'page_fault_user: address=0x[0-9a-f]*000 ip=touches+')" 300
        # Its many calls fill new pages of the ring.
        lacks 'page_fault_user.* ip=0x' ftrail report --function computes
        (($(list_waits | grep -c '^usage fault') > 300))
        matches "$(ftrail report --function sleeps)" 'slept [0-9]'
    done
}

@test "page faults that perf had no room for are counted as lost" {
    needs_perf
    compile gcc system/usage.c usage
    ftrail run -b 8192 -e page_fault_user true
    local collector
    collector=$(ftrail ls | sed -E 's/.*collector \(pid ([0-9]+).*/\1/')
    # shellcheck disable=SC2016
    ftrail run taskset -c "$(first_cpu)" sh -c 'kill -STOP "$0"; ./usage 15000; kill -CONT "$0"' "$collector"
    ftrail run taskset -c "$(first_cpu)" true
    ftrail extract
    (($(lost) > 0))
}

@test "usage tells running from waiting where perf is forbidden, and narrows nothing" {
    compile gcc system/usage.c usage
    compile gcc system/deny_perf.c deny_perf
    local flags
    for flags in "-p function_graph" "-p nop" "-p function_graph --thresh 1s"; do
        # shellcheck disable=SC2086
        ./deny_perf ftrail record $flags -l touches:usage -l sleeps:usage -l computes:usage ./usage
        equal "$(list_waits | awk 'NR % 2 { cpu = $3; sleeps = $4; faults = $6; next }
            NR == 2 { print ($6 - faults >= 100) } NR == 4 { print ($4 - sleeps >= 3) } NR == 6 { print ($3 - cpu >= 1e7) }
            END { print NR }' | xargs)" "1 1 1 6"
        [[ $flags != *thresh* ]] || equal "$(count sleeps)" 0
    done
    ftrail record -l sleeps:usage -n cpu_ns ./usage
    equal "$(graph --function sleeps | sed 's/:.*//' | xargs) $(count touches)" "sleeps() { /* usage at entry /* usage at exit } 1"
    run -2 ftrail record -l sleeps:usage:3 ./usage
    matches "$output" "usage takes no count"
}

@test "Perfetto has a slice for each wait, and a flow from its waker" {
    needs protoc
    compile gcc system/waits.c waits -D_GNU_SOURCE
    ftrail record -e wait ./waits >/dev/null 2>&1
    ftrail export -F perfetto
    protoc --decode_raw <trace.pftrace >packets
    local arrows
    arrows=$(list_waits | awk '{ sum += ($3 != "-") + ($4 != "-" && $4 != $3) } END { print sum }')
    equal "$(grep -c '22: "waiting"' packets) $(grep -c '^    47: ' packets) $(grep -c '^    48: ' packets)" \
        "$(list_waits | wc -l) $arrows $arrows"
}
