#!/usr/bin/env bats
# Programs that lock their memory.

load helpers

# build_locker [FLAG]...: builds ./program, and gives it a limit that has room for its plugin, and for little else.
build_locker() {
    compile gcc safety/memory_lock.c program "$@"
    printf '#include "program.h"\nLEAF(plugged)\n' |
        gcc -O2 ${SITES:+"$SITES"} -I"$ROOT/tests/programs" -shared -fPIC -xc - -o libplugin.so
    LIMIT_KB=$(($(./program size) + 256))
    export LIMIT_KB
}

@test "mlockall locks the program alone, within a limit that just suffices untraced" {
    build_locker
    harmless ./program plain
    harmless ./program on-fault
    harmless ./program by-number
    # The stack's size varies by a page.
    LIMIT_KB=$(($(./program size) + 4)) harmless ./program exact
}

@test "mlockall knows the runtime's memory where an unlimited stack moves all mappings" {
    ulimit -s unlimited || skip "the stack has a hard limit"
    build_locker
    harmless ./program plain
}

@test "mlockall passes over a guard region" {
    build_locker
    harmless ./program guard
}

@test "mlockall fails as it does untraced, and keeps earlier locks" {
    build_locker
    harmless ./program too-small
}

@test "mlockall with no limit does not fill the runtime's memory" {
    needs_root
    build_locker
    harmless ./program privileged
}

@test "mlockall locks the program alone under a filter that kills for opening a file" {
    build_locker
    local name
    for name in plain on-fault too-small; do
        CONFINE=filter harmless ./program "$name"
    done
}

@test "mlockall locks the program alone without /proc" {
    needs_root
    build_locker
    local name
    for name in plain too-small privileged; do
        CONFINE=root harmless ./program "$name"
    done
    CONFINE=root LIMIT_KB=$(($(./program size) + 4)) harmless ./program exact
}

@test "a program that calls mlockall without libc runs untraced, with the reason" {
    build_locker -DPAST_LIBC
    run ./program plain
    ((status != 77)) || skip "this system lacks: $output"
    run -0 ftrail record ./program plain
    matches "$output" "program was not traced: it calls mlockall without libc"
    run -0 ftrail record sh -c './program plain; exit'
    matches "$output" "program was not traced: it calls mlockall without libc"
    run -0 ftrail run ./program plain
    matches "$output" "program runs untraced: it calls mlockall without libc"
}

@test "mlockall leaves the trail out in a static program that has the runtime" {
    cat >program.c <<'END'
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
static _Alignas(4096) char page[4096];
int main(void)
{
    if (mlockall(MCL_CURRENT) < 0)
        return 77;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; fgets(line, sizeof line, status);)
        if (sscanf(line, "VmLck: %s", line + 128) == 1)
            puts(line + 128);
    return madvise(page, sizeof page, MADV_DONTNEED) == 0;
}
END
    gcc -static -fpatchable-function-entry=5 program.c -Wl,-u,ftrail_join "$BUILD/libftrail.a" -o program
    ./program >plain || skip "needs a larger limit on locked memory"
    ftrail record ./program >traced
    equal "$(count main)" 1
    (($(<traced) < $(<plain) + 256))
}

@test "mlockall still does nothing under a sanitizer" {
    printf '%s\n' '#include <sys/mman.h>' \
        'int main(void) { static _Alignas(4096) char page[4096]; return mlockall(MCL_CURRENT | MCL_ONFAULT) || madvise(page, 4096, MADV_DONTNEED); }' |
        gcc -fsanitize=address -xc - -o program
    ./program
    ftrail record ./program
}

# start_locker [COMMAND]...: runs that, as $pid, until it is ready to be attached to.
start_locker() {
    needs_ptrace
    rm -f ready go locked stop
    in_background "$@"
    pid=$!
    wait_until test -e ready
}

# The files of ftrail's that the process has locked mappings of.
locked_of_ftrail() {
    awk '/^[0-9a-f]+-/ { name = $6 } /^VmFlags:.* lo/ { print name }' "/proc/$pid/smaps" |
        grep -E "libftrail|^$FTRAIL_DIR|/dev/zero" | sort -u
}

ends_locked() {
    touch go
    wait_until test -e locked
    grep -q '^VmFlags:.* lo' "/proc/$pid/smaps"
    equal "$(locked_of_ftrail)" ""
    touch stop
    wait "$pid"
}

@test "mlockall leaves ftrail's memory out before an attach, during it and after it" {
    needs_root
    SITES='' compile gcc any/locks_later.c program
    local when
    for when in before after; do
        start_locker ./program "$when"
        ftrail attach -p function -b 64 "$pid"
        ends_locked
    done
    start_locker ./program after
    ftrail record -P "$pid" -d 1ms -b 64
    ends_locked
}

@test "attaching is refused where it would use up a limit on locked memory" {
    local limited=(prlimit --memlock=$((8 << 20)))
    "${limited[@]}" true || skip "needs a larger limit on locked memory"
    ((EUID != 0)) || limited+=(setpriv --bounding-set -ipc_lock)
    SITES='' compile gcc any/locks_later.c program
    start_locker "${limited[@]}" ./program after
    run -1 ftrail attach "$pid"
    matches "$output" "can call mlockall, .* limit on locked memory .*--force"
    ends_locked

    SITES='' compile gcc any/locks_later.c by_number -DBY_NUMBER
    start_locker "${limited[@]}" ./by_number before
    local before
    before=$(grep VmLck "/proc/$pid/status")
    run -1 ftrail attach "$pid"
    matches "$output" "locks all its new memory, .*--force"
    equal "$(grep VmLck "/proc/$pid/status")" "$before"
    touch go stop
    wait "$pid"
}

@test "attaching is refused if a library calls mlockall without libc" {
    SITES='' compile gcc safety/memory_lock.c liblocker.so -DPAST_LIBC -Dmain=lock -shared -fPIC
    SITES='' compile gcc any/locks_later.c program -Wl,--no-as-needed "$PWD/liblocker.so"
    start_locker prlimit --memlock=0 ./program never
    run -1 ftrail attach "$pid"
    matches "$output" "liblocker.so calls mlockall without libc, .*--force"
    ftrail record --force -P "$pid" -d 1ms -b 64
    touch go stop
    wait "$pid"
}
