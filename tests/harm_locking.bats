#!/usr/bin/env bats
# Programs that lock their memory.

load helpers

# Builds ./program, and gives it a limit that has room for its plugin, and for little else.
build_locker() {
    compile gcc safety/memory_lock.c program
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

@test "mlockall still does nothing under a sanitizer" {
    printf '%s\n' '#include <sys/mman.h>' \
        'int main(void) { static _Alignas(4096) char page[4096]; return mlockall(MCL_CURRENT | MCL_ONFAULT) || madvise(page, 4096, MADV_DONTNEED); }' |
        gcc -fsanitize=address -xc - -o program
    ./program
    ftrail record ./program
}
