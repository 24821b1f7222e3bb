#!/usr/bin/env bats
# Attaching and detaching change no system call's result.
# shellcheck disable=SC2030,SC2031 # each test has its own list of pids

load helpers

TRANSFERS=(writes writes_vectors writes_terminal sends sends_message sends_messages sends_file splices receives
    receives_message receives_messages receives_to_the_end peeks reads_to_low_water reads_terminal is_signalled)
TIMEOUTS=(times_epoll times_epoll_pwait2 times_signal times_semaphore times_read times_receive times_send
    times_connect times_between_keys)

setup_file() {
    SITES='' compile gcc any/blocked.c "$BATS_FILE_TMPDIR/blocked" -fexceptions
    # Only the kernel's timers tell the deadline of a wait that began before the attach.
    grep -qs 'now at' /proc/timer_list || export NO_TIMEOUT=1
}

is_blocked() {
    [[ ! -e /proc/$1 ]] || { [[ -e ready.$1 ]] && ! grep -qv ') S ' "/proc/$1"/task/*/stat; }
}

# block WAY...: starts the program, as $pid, and adds it to $pids.
block() {
    in_background "$BATS_FILE_TMPDIR/blocked" "$@"
    pid=$!
    pids+=("$pid")
}

await_blocked() {
    needs_ptrace
    local each
    for each in "${pids[@]}"; do
        wait_until is_blocked "$each"
        [[ -e /proc/$each ]] || all_end_well
    done
}

all_end_well() {
    touch go stop
    local each status=0
    for each in "${pids[@]}"; do
        wait "$each" || status=$?
    done
    ((status != 77)) || skip "this system lacks one of the calls"
    equal "$status" 0
}

# record_all [FLAG]...: records all of them at once.
record_all() {
    local each recorders=()
    for each in "${pids[@]}"; do
        in_background "${POWERLESS[@]}" ftrail record "$@" -P "$each" -d 1ms -b 64 -o "$each.trail"
        recorders+=($!)
    done
    for each in "${recorders[@]}"; do
        wait "$each"
    done
}

# From here on, ftrail has an ordinary user's powers: it cannot read the kernel's timers, or raise its priority.
drop_powers() {
    export NO_TIMEOUT=1
    ulimit -r 0
    ((EUID == 0)) || return 0
    unshare -m true 2>/dev/null || skip "needs a mount namespace"
    # shellcheck disable=SC2016 # for the inner shell
    POWERLESS=(unshare -m sh -c 'mount --bind /dev/null /proc/timer_list && exec "$@"' sh
        setpriv --bounding-set -sys_nice)
}

@test "a transfer that a stop cuts short is finished, on the borrowed thread and on others" {
    local way
    for way in "${TRANSFERS[@]}" is_cancelled; do
        block "$way"
    done
    block "${TRANSFERS[@]}" is_cancelled
    # The first thread that is tried cannot be borrowed.
    block writes writes_in_handler
    await_blocked
    record_all
    all_end_well
}

@test "a timeout keeps its deadline" {
    block times_epoll
    block times_receive
    block "${TIMEOUTS[@]}"
    block times_rivals
    await_blocked
    # Without --force, some of those would be waited out, as these have to be.
    local forced=("${pids[@]}")
    pids=()
    block times_accept
    block times_terminal
    block times_epoll times_terminal
    await_blocked
    sleep 2
    local patient=("${pids[@]}")
    pids=("${forced[@]}")
    record_all --force
    touch go
    pids=("${patient[@]}")
    record_all
    pids+=("${forced[@]}")
    all_end_well
}

@test "a transfer that has made progress keeps its deadline" {
    block times_slow_receive
    await_blocked
    wait_until test -e woken
    record_all
    all_end_well
}

@test "an epoll_wait that has woken in vain keeps its deadline" {
    grep -qs 'now at' /proc/timer_list || skip "only root can read the kernel's timers"
    block times_woken_epoll
    await_blocked
    wait_until test -e woken
    record_all
    all_end_well
}

@test "without the kernel's timers, a wait that may have woken in vain is waited out, or else left alone" {
    drop_powers
    block times_woken_epoll
    block serves
    await_blocked
    wait_until test -e woken
    "${POWERLESS[@]}" ftrail attach "$pid"
    ftrail detach "$pid"
    local finite=("${pids[@]}")
    block polls_patiently
    wait_until is_blocked "$pid"
    in_background "${POWERLESS[@]}" ftrail attach "$pid" 2>refusal
    local refused=$! idle=$pid status=0
    pids=("${finite[0]}")
    record_all
    pids=("${finite[@]}")
    all_end_well
    wait "$refused" || status=$?
    equal "$status" 1
    matches "$(<refusal)" "thread $idle of .* whose timeout a stop might start again or prolong .*--force"
    "${POWERLESS[@]}" ftrail attach --force "$idle"
    ftrail detach "$idle"
    kill -0 "$idle"
}

@test "a timeout that a stop might start again is left alone, unless the attach is forced" {
    block accepts_patiently
    await_blocked
    sleep 0.1
    run -1 ftrail attach "$pid"
    matches "$output" "thread $pid of .* whose timeout a stop might start again .*--force"
    ftrail attach --force "$pid"
    ftrail detach "$pid"
    kill -0 "$pid"
}

@test "a wait for asynchronous input and output keeps its deadline and its count" {
    block times_aio times_ring
    await_blocked
    sleep 2
    record_all --force
    all_end_well
}

stack_pointer() {
    cut -d' ' -f8 "/proc/$pid/syscall"
}

@test "calls outlast many stops, and commands that are killed during them" {
    block "${TRANSFERS[@]}"
    await_blocked
    record_all
    wait_until is_blocked "$pid"
    local round before
    before=$(stack_pointer)
    for ((round = 0; round < $(scaled 30 600); round++)); do
        # It kills the command's whole process group.
        timeout -s KILL "$((2 + round * 7 % 60))e-3" ftrail attach -p function_graph -b 64 "$pid" 2>/dev/null || true
        ftrail detach "$pid" 2>/dev/null || true
    done
    wait_until is_blocked "$pid"
    equal "$(stack_pointer)" "$before"
    all_end_well
}

@test "a signal that the program ignores interrupts nothing, though a tracee is not spared it" {
    block receives waits_for_event idles
    await_blocked
    in_background bash -c "while kill -WINCH $pid; do read -rt 0.0002 <> <(:); done"
    for _ in 1 2 3 4 5 6; do
        record_all
    done
    all_end_well
}

@test "nor does it when every thread has children, or when the borrowed one waits for a lock" {
    needs_ptrace
    chrt --fifo 1 true || skip "so dense a stream of signals needs real-time priority to outrun"
    GETS_SIGCHLD=1 block is_pestered is_pestered
    await_blocked
    GETS_SIGCHLD=1 block is_pestered waits_for_event allocates
    wait_until test -e "ready.$pid"
    for _ in 1 2 3 4; do
        record_all
    done
    all_end_well
}

@test "without a real-time priority, attaching is refused only where a SIGCHLD could end a call" {
    drop_powers
    GETS_SIGCHLD=1 block waits_for_event waits_for_event
    await_blocked
    in_background "${POWERLESS[@]}" ftrail attach "$pid" 2>refusal
    local refused=$! exposed=$pid status=0
    pids=()
    GETS_SIGCHLD=1 block waits_for_event reads_and_is_pestered
    wait_until test -e "ready.$pid"
    for _ in 1 2 3 4; do
        record_all
    done
    wait "$refused" || status=$?
    equal "$status" 1
    matches "$(<refusal)" "thread [0-9]+ of process $exposed .* has children, whose SIGCHLD .*--force"
    pids=("$exposed")
    record_all --force
    pids+=("$pid")
    all_end_well
}

@test "a long call that never sleeps is not cut short" {
    needs_ptrace
    block reads_zeros
    wait_until test -e "ready.$pid"
    for _ in 1 2 3 4; do
        record_all
    done
    all_end_well
}

@test "a call that cannot be finished is left alone, and named" {
    block receives_with_descriptors
    await_blocked
    run -1 ftrail attach "$pid"
    matches "$output" "thread $pid of .* stays in a system call .* whose result a stop would change"
    all_end_well
}
