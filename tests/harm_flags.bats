#!/usr/bin/env bats
# What a distribution's build flags can do to the runtime. 'make test-flags' runs these against such builds.

load helpers

@test "probes and stack traces leave a function's doubles alone" {
    compile gcc safety/doubles.c program -g
    # shellcheck disable=SC2016
    run -0 --separate-stderr ftrail record --probe 'f scale name:string n' --probe 'r scale $retval n' -l scale:stacktrace -l scale ./program
    equal "$output" 7
    matches "$(texts | xargs)" "name=twice n=2 .*=> main.* n=2"
}

@test "the build refuses a runtime that imports what is not listed" {
    local list=$ROOT/src/runtime/allowed_imports.txt
    echo '#include <string.h>
        char to[8]; void copy(const char *from, size_t size) { memcpy(to, from, size); }' >copy.c
    echo 'void *memcpy(void *to, const void *from, unsigned long size) { return to; }' | gcc -c -x c - -o own.o
    gcc -O2 -U_FORTIFY_SOURCE -c copy.c
    "$ROOT/scripts/check_imports.sh" stamp "$list" copy.o own.o
    rm stamp
    gcc -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -c copy.c
    run -1 "$ROOT/scripts/check_imports.sh" stamp "$list" copy.o own.o
    matches "$output" "__memcpy_chk, in copy.o"
    [[ ! -e stamp ]]
    [[ -e $BUILD/runtime-imports.checked ]]
}

@test "the build refuses a writable variable outside the runtime's list" {
    local list=$ROOT/src/runtime/core/variables.c
    gcc -fPIC -c -x c - -o allowed.o <<<'int arch_state; const char *const names[] = {"a"};'
    "$ROOT/scripts/check_variables.sh" stamp "$list" allowed.o
    gcc -fPIC -c -x c - -o stray.o <<<'__thread int own; int count(void) { static int calls; return calls++; }'
    run -1 "$ROOT/scripts/check_variables.sh" stamp "$list" allowed.o stray.o
    matches "$output" 'calls.*, in stray.o.*own, in stray.o'
}
