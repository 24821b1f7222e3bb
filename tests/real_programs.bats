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
    needs_time
    gcc -O2 -c "$ROOT/tests/programs/oracle.c"
    build_duktape clang -O2 -fno-optimize-sibling-calls -finstrument-functions-after-inlining oracle.o
    agrees_with_compiler 2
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

# "NAME CALLS" for each function that can be traced in ./program.
all_counts() {
    ftrail record --lossless ./program "$@" >/dev/null
    ftrail profile --json | jq -r '.[] | "\(.function)\t\(.calls)"' >called.txt
    ftrail list --functions ./program | grep -v '^#' | sort -u |
        awk -F'\t' 'NR == FNR { calls[$1] = $2; next } { print $0 "\t" calls[$0] + 0 }' called.txt -
}

# same_every_way [FLAG]... COMMAND...: stubs, exits in place and untimed calls give the same calls at the same depths,
# and see the end of each. Without ASLR, what a program hashes by address is the same in each run.
same_every_way() {
    local way
    for way in -Onopatch-exits -Opatch-exits '--untimed=*'; do
        setarch -R ftrail record --lossless "$way" "$@" >/dev/null
        lacks 'inferred end' ftrail profile
        calls | cut -d' ' -f2- >this_way.txt
        [[ $way != -Onopatch-exits ]] || cp this_way.txt with_stubs.txt
        cmp with_stubs.txt this_way.txt
    done
    (($(wc -l <with_stubs.txt) > 1000))
}

# as_if_prepared BUILDER COMPILER ARGUMENT [FLAG]...: a plain build has 97% of its functions traced, with the same counts.
as_if_prepared() {
    needs jq
    mkdir plain prepared
    local flags=(-O2 "${@:4}")
    (cd plain && SITES='' "$1" "$2" "${flags[@]}") &
    cd prepared || return
    # GCC 12 needs that flag to link C++ (docs/recording.md).
    "$1" "$2" "${flags[@]}" -Wl,--noinhibit-exec 2>/dev/null
    all_counts "$3" >../prepared.txt
    same_every_way ./program "$3"
    wait $!
    cd ../plain || return
    all_counts "$3" >../plain.txt
    same_every_way ./program "$3"
    local all traced
    all=$(nm -S --defined-only program | awk 'NF == 4 && $3 ~ /^[tTwW]$/ && $4 !~ /\.cold$/ { print $1 }' | sort -u | wc -l)
    traced=$(ftrail list --functions ./program | grep -vc '^#')
    echo "# $2: $traced of $all functions" >&3
    ((traced * 100 >= all * 97))
    awk -F'\t' 'NR == FNR { calls[$1] = $2; next } $1 in calls { print calls[$1], $2, $1 }' ../prepared.txt ../plain.txt >both.txt
    (($(awk '$1' both.txt | wc -l) > 150))
    equal "$(awk '$1 != $2' both.txt)" ""
}

plain_duktape() {
    [[ -e $DUKTAPE/duktape.c ]] || skip "duktape-dev is not installed"
    # Its sort takes random pivots.
    sed 's/^#undef \(DUK_USE_GET_RANDOM_DOUBLE\)/#define \1(data) 0.5/' $DUKTAPE/duk_config.h >steady.h
    as_if_prepared build_duktape "$1" 2 -DDUK_{COMPILING_DUKTAPE,SINGLE_FILE}= -include ../steady.h
}

@test "plain Duktape by GCC" {
    plain_duktape gcc
}

@test "plain Duktape by Clang" {
    needs_time
    plain_duktape clang
}

@test "GoogleTest's counts equal uftrace's, with GCC" {
    needs uftrace
    build_googletest g++ "$(scaled -O1 -O2)" -Wl,--noinhibit-exec 2>/dev/null
    ftrail record --lossless ./program --gtest_print_time=0 >/dev/null
    uftrace record -P . --no-libcall --no-event ./program --gtest_print_time=0 >/dev/null
    # uftrace patches fewer functions, so every one that it saw is looked up in ftrail's counts. Of
    # static functions that share a name, it sees only some.
    function_names | cut -d' ' -f2- | sort | uniq -d >shared.txt
    uftrace report --demangle=no -f call | awk '$1 ~ /^[0-9]+$/ { sub(/\./, " .", $2); print $1, $2 }' | c++filt -p -i |
        sed 's/ \././' | awk '{ count = $1; sub(/^[0-9]+ /, ""); sum[$0] += count } END { for (f in sum) print sum[f], f }' |
        grep -vFf <(sed 's/^/ /' shared.txt) | sort >expected.txt
    calls | cut -d' ' -f3- | sort | uniq -c | sed 's/^ *//' | sort >actual.txt
    (($(wc -l <expected.txt) > 100))
    equal "$(comm -23 expected.txt actual.txt)" ""
    same_every_way -l ':mod:*' ./program --gtest_print_time=0
}

@test "plain GoogleTest by GCC" {
    needs_time
    as_if_prepared build_googletest g++ --gtest_print_time=0
}

@test "plain GoogleTest by Clang" {
    needs_time
    as_if_prepared build_googletest clang++ --gtest_print_time=0
}

@test "SQLite's graph is the same with stubs, in place and untimed" {
    needs sqlite3
    same_every_way -l ':mod:*' sqlite3 :memory: "CREATE TABLE t(id INTEGER PRIMARY KEY, text TEXT);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50)
            INSERT INTO t SELECT i, printf('row %d', i * 7919 % 11) FROM n;
        SELECT text, json_group_array(id) FROM t WHERE text LIKE '%1%' GROUP BY text;"
}

@test "so is a Rust program's" {
    needs rustc
    rustc -O "$ROOT/tests/programs/sorts.rs"
    # With stubs, a call ends when the unwinder passes it, so the unwinder's own calls are then less deep.
    same_every_way -n rust_eh_personality ./sorts
}
