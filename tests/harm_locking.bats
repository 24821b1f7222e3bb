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
