#!/usr/bin/env bats
# Programs that we did not write, checked against sources that ftrail has no part in.

load helpers

DUKTAPE=/usr/share/duktape
GOOGLETEST=/usr/src/googletest/googletest

build_duktape() {
    [[ -e $DUKTAPE/duktape.c ]] || skip "duktape-dev is not installed"
    "$@" ${SITES:+"$SITES"} -no-pie -I$DUKTAPE "$ROOT/examples/duktape/main.c" $DUKTAPE/duktape.c -lm -o program
}

build_googletest() {
    [[ -e $GOOGLETEST/src/gtest-all.cc ]] || skip "googletest is not installed"
    # As one file, they parse GoogleTest's headers once.
    printf '#include "%s.cc"\n' src/gtest_main samples/sample{1,1_unittest,6_unittest} >samples.cc
    "$@" ${SITES:+"$SITES"} -no-pie -I$GOOGLETEST -I$GOOGLETEST/include $GOOGLETEST/src/gtest-all.cc samples.cc -pthread -o program
}

# "ADDRESS NAME" for each function, named by binutils.
function_names() {
    nm program | awk '$2 ~ /^[tTwW]$/ { print $1, $3 }' >symbols.txt
    cut -d' ' -f2 symbols.txt | sed 's/\./ ./' | c++filt -p -i | sed 's/ \././' | paste -d' ' <(cut -d' ' -f1 symbols.txt) -
}

# Every call, in order and with its depth, must be the one that the compiler's instrumentation saw.
agrees_with_compiler() {
    ftrail record --lossless ./program "$@" >/dev/null
    function_names >names.txt
    awk 'NR == FNR { names[$1 ""] = substr($0, 18); next } { print $1, names[$2 ""] }' names.txt oracle.txt | sed -n '/^0 main$/,$p' >expected.txt
    # Compilers do not instrument the constructors that they generate, so the comparison starts at main.
    calls | cut -d' ' -f2- | sed -n '/^0 main$/,$p' >actual.txt
    (($(wc -l <expected.txt) > 20000))
    diff expected.txt actual.txt | head -20
    cmp expected.txt actual.txt
}

@test "Duktape: every call and its depth, with Clang at -O2" {
    gcc -O2 -c "$ROOT/tests/programs/oracle.c"
    build_duktape clang -O2 -fno-optimize-sibling-calls -finstrument-functions-after-inlining oracle.o
    agrees_with_compiler "$(scaled 1 2)"
}

@test "Duktape: every call and its depth, with GCC at -O0" {
    gcc -O2 -c "$ROOT/tests/programs/oracle.c"
    build_duktape gcc -O0 -Dalways_inline=unused -finstrument-functions oracle.o
    agrees_with_compiler 1
}

@test "GoogleTest: every call and its depth, with Clang" {
    gcc -O2 -c "$ROOT/tests/programs/oracle.c"
    build_googletest clang++ -O1 -fno-optimize-sibling-calls -finstrument-functions-after-inlining oracle.o
    agrees_with_compiler --gtest_repeat=30
}

@test "GoogleTest: call counts with GCC at -O2 equal uftrace's" {
    needs uftrace
    # GCC 12 needs the second flag to link C++ (docs/recording.md).
    build_googletest g++ -O2 -Wl,--noinhibit-exec 2>/dev/null
    ftrail record --lossless ./program --gtest_print_time=0 >/dev/null
    uftrace record -P . --no-libcall --no-event ./program --gtest_print_time=0 >/dev/null
    # uftrace patches fewer functions, so every one that it saw is looked up in ftrail's counts. Each
    # source file has a static initializer of the same name, and it sees only some of those.
    uftrace report --demangle=no -f call | awk '$1 ~ /^[0-9]+$/ { sub(/\./, " .", $2); print $1, $2 }' | c++filt -p -i |
        sed 's/ \././' | awk '{ count = $1; sub(/^[0-9]+ /, ""); sum[$0] += count } END { for (f in sum) print sum[f], f }' |
        grep -v __static_initialization | sort >expected.txt
    calls | cut -d' ' -f3- | sort | uniq -c | sed 's/^ *//' | sort >actual.txt
    (($(wc -l <expected.txt) > 100))
    equal "$(comm -23 expected.txt actual.txt)" ""
}
