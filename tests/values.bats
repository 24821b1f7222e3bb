#!/usr/bin/env bats
# A probe prints the right value, or refuses, or says what it leaves out.
# shellcheck disable=SC2016,SC2154

load helpers

# marked DEFINITION...: the arguments of each record. What ftrail said is left in traced.err.
marked() {
    ftrail record "${@/#/--probe=}" ./program >traced.out 2>traced.err || fail "$(<traced.err)" || return
    ./program | cmp - traced.out || return
    texts | sed -E 's/^[^ ]*: \([^)]*\) *//'
}

# probed DEFINITION...: the same, without the list of those that may be stale.
probed() {
    marked "$@" | sed 's/ \[may be stale: .*//'
}

# refuses: for each line "DEFINITION|CAUSE" of standard input.
refuses() {
    local definition cause
    while IFS='|' read -r definition cause; do
        run -2 ftrail record --probe "$definition" ./program
        matches "$output" "$cause"
    done
}

check_prices() {
    equal "$(probed 'f cost $arg*' 'r cost $retval price' 'f halve $arg*' 'r halve $retval bits=$retval:x32' | sort)" \
        $'arg1=0.125 bits=0x3e000000\narg1=4.5 price=1.5\nprice=1.5 count=3\nwhole=0.25'
    equal "$(probed 'f describe order->path:string order->price who:string note' 'r describe $retval')" \
        'path="/a/path/too/long/to/lie/within/the/string" price=1.5 who="me" note="to "
arg1="to me/a/path/too/long/to/lie/within/the/string"
path=(fault) price=(fault) who="you" note="for "
arg1="for you"'
}

@test "doubles, floats and libstdc++'s strings" {
    compile gcc values/prices.cpp program -g
    check_prices
    ftrail record --probe 'r cost $retval' -f 'arg1 > 4.4' --probe 'r halve $retval' -f 'arg1 > 1' ./program
    equal "$(ftrail export -F jsonl -o - | grep -o '"field_arg1":[^,]*')" '"field_arg1":4.5'
    refuses <<'CASES'
f describe order:string|Only characters and std::string are text
f describe order->count:string|Only characters and std::string are text
f describe order->count:f32|not a floating-point value
r cost $retval:s64|This is a floating-point value
CASES
    SITES='' compile clang values/prices.cpp program -g -O0 -D_GLIBCXX_USE_CXX11_ABI=0
    check_prices
}

@test "libc++'s strings, short and long" {
    echo 'int main() {}' | clang++ -stdlib=libc++ -x c++ - -o empty 2>/dev/null || skip "libc++ is not installed"
    compile clang values/prices.cpp program -g -O0 -stdlib=libc++
    check_prices
}

@test "without debug information, reals are fetched by register, and the width of a bare \$retval is not vouched for" {
    local flags
    for flags in -g0 -g1; do
        compile gcc values/kinds.c program "$flags"
        equal "$(probed 'r real $retval:f64' 'f mixed %xmm0 $arg1:s32' 'r mixed $farg1')" $'arg1=0.25\narg1=0.5 arg2=3\narg1=0.5'
        run ! grep 'debug information' traced.err
        equal "$(probed 'r natural $retval')" arg1=0xffffffea
        matches "$(<traced.err)" 'no debug information says how wide the result of natural is'
    done
    equal "$(probed 'f overwrites $arg8:string')" 'arg1="text"'
    refuses <<'CASES'
f mixed $arg1:f64|the Nth floating-point one is \$fargN
f mixed %xmm8|Invalid register name
f mixed $farg0|Invalid argument number
f mixed %xmm0:f16|Unknown type
f mixed +0(%xmm0)|can not be dereferenced
r overwrites $arg15|first 8 words
CASES
}

@test "results and parameters that are not one whole register" {
    local flags
    for flags in "gcc -O0" "gcc -O2" "clang -O2"; do
        echo "$flags"
        compile "${flags% *}" values/kinds.c program -g "${flags#* }"
        equal "$(probed 'r large $retval.last +24($retval):u8' 'r narrow $retval wide=$retval:s64' 'r natural $retval')" \
            $'last=7 arg2=7\narg1=-22 wide=-22\narg1=4294967274'
        matches "$(probed 'f mixed $arg*')" '^weight=0.5 count=3 pair=\{low=1, high=1\} large=0x[0-9a-f]+$'
        matches "$(<traced.err)" 'out extended of mixed.*out the further arguments'
        equal "$(probed 'r overwrites g $arg7:s32 text:string')" 'g=7 arg2=7 text="text"'
        [[ $flags == clang* ]] || equal "$(probed 'f windows $arg*')" "first=5 second=2"
    done
    refuses <<'CASES'
r nothing $retval|returns 'void'
r extended $retval|only float and double
r huge $retval|more than 64 bits
r point $retval:f64|struct in registers
f large $arg1|write 'n' for that parameter.*passed elsewhere
f mixed $arg1|write 'weight' for that parameter
f real $arg2|fewer parameters
f windows $arg1|does not put parameter 1 of windows there
CASES
}

@test "\$fargN has the width of its parameter, and needs one" {
    compile gcc values/prices.cpp program -g
    equal "$(probed 'f halve $farg1' 'r halve kept=$farg1:f64' 'f cost price=$farg1' | sort)" $'arg1=0.25\nkept=0.25\nprice=1.5'
    refuses <<'CASES'
f cost $farg2|puts no parameter in this register
f cost $farg1:s32|This is a floating-point value
CASES
}

@test "a folded function is never read with the types of another" {
    needs ld.lld
    needs ld.gold
    local flags
    for flags in "gcc -DLINKAGE=static" "g++ -DLINKAGE=static" "clang -fuse-ld=lld -Wl,--icf=all"; do
        # shellcheck disable=SC2086
        SITES='' compile "${flags%% *}" values/folded.c program -g -ffunction-sections ${flags#* }
        refuses <<<'f keep_real r->n|keep_real was folded into a function with the same code'
        equal "$(probed 'f keep_real n=+0($arg1):f32')" n=2.5
        # The one call is that of keep_real, which the function that kept the code reads as its own.
        equal "$(probed 'f keep_whole w->n')" n=$((0x40200000))
        [[ $flags != gcc* ]] || equal "$(probed 'f keep w->n')" n=7
    done
    SITES='' compile gcc values/folded.c program -g -ffunction-sections -fuse-ld=gold -Wl,--icf=all
    equal "$(probed 'f keep_real r->n')" n=2.5
    equal "$(probed 'f keep_whole w->n')" n=$((0x40200000))
}

@test "nor is one that has no debug information, or the name of the other" {
    needs ld.lld
    needs ld.gold
    local linker flags=(-O2 -ffunction-sections -c "$ROOT/tests/values/twins.c")
    gcc "${flags[@]}" -g -DFIRST -o first.o
    gcc "${flags[@]}" -g -o described.o
    gcc "${flags[@]}" -o bare.o
    for linker in lld gold; do
        gcc first.o bare.o -fuse-ld=$linker -Wl,--icf=all -o program
        refuses <<<'f hold_real item->n|hold_real has none of its own, and may have been folded into hold_whole'
        gcc first.o described.o -fuse-ld=$linker -Wl,--icf=all -o program
        refuses <<<'f note item->n|note was folded into a function with the same code'
    done
}

@test "funcgraph-retval does not give a folded function the result type of another" {
    needs ld.lld
    needs ld.gold
    local linker look flags=(-O2 -ffunction-sections -c "$ROOT/tests/values/folded_results.c")
    gcc "${flags[@]}" -g -DFIRST -o first.o
    gcc "${flags[@]}" -o bare.o
    gcc "${flags[@]}" -g -o described.o
    for linker in lld:bare gold:bare lld:described gold:described; do
        echo "$linker"
        gcc first.o "${linker#*:}.o" -fuse-ld="${linker%:*}" -Wl,--icf=all -o program
        ftrail record -O funcgraph-retval -l 'get_*' -l 'look' -l alone ./program
        # Of a static function that has no debug information, gold leaves not even a symbol.
        look='look\(\);'
        [[ $linker != gold:bare ]] || look+='.*'
        matches "$(texts 2>report.err | xargs -d'\n')" "^get_[a-z]+\(\); $look alone\(\); /\* = -7 \*/$"
        matches "$(<report.err)" 'left out.*share their code'
    done
}

@test "memory that an optimising caller need not have written is marked" {
    local compiler cost
    compile gcc values/unread.c program -g -O0
    equal "$(marked 'f weigh job->id job->cost total')" 'id=1 cost=22 total=88'
    for compiler in clang gcc; do
        compile "$compiler" values/unread.c program -g
        equal "$(marked 'f relay job->id job->next->id job->name:string limit' 'r fill job->cost')" \
            $'id=1 arg2=2 name="first" limit=5\ncost=9'
        matches "$(marked 'f fill job->cost')" '^cost=-?[0-9]+ \[may be stale: cost\]$'
        ftrail record --probe 'f hand_on job->cost job->next->id' ./program once 2>/dev/null
        [[ $compiler == clang ]] && cost='=33 id=4' || cost='=33 id=4 \[may be stale: id\]'
        matches "$(texts 2>/dev/null)" "cost$cost$"
        # LLVM's callers fill in all of an object if the function reads any of it.
        [[ $compiler == clang ]] && cost='22 total=[0-9]+ \[may be stale:' || cost='-?[0-9]+ total=[0-9]+ \[may be stale: cost,'
        matches "$(marked 'f weigh job->id job->cost total')" "^id=1 cost=$cost total\]$"
    done
    matches "$(ftrail export -F jsonl -o out.jsonl 2>&1)" 'weigh__entry, cost, total may be stale'
    matches "$(<out.jsonl)" '"field_may_be_stale":"cost, total"'
    # Clang relies on what it knows of a function even where a library calls that through its PLT.
    compile clang values/unread.c libunread.so -g -shared -fPIC -Dmain=begin
    echo 'int begin(int, char **); int main(void) { return begin(1, 0); }' | cc -xc - -xnone "$PWD/libunread.so" -o program
    matches "$(marked 'f libunread:fill job->cost')" '^cost=-?[0-9]+ \[may be stale: cost\]$'
    # Its only caller is in another source file, and so knows nothing of it.
    compile gcc values/unread.c callers.o -g -c -DONLY_MAIN
    compile gcc values/unread.c program -g -DNO_MAIN callers.o
    equal "$(marked 'f weigh job->id job->cost total')" 'id=1 cost=22 total=88'
}

@test "without debug information, \$retval needs a type unless the code proves an integer" {
    local flags
    for flags in "gcc -O0" "gcc -O2" "clang -O0" "clang -O2"; do
        echo "$flags"
        compile "${flags% *}" values/results.c program "${flags#* }"
        refuses <<'CASES'
r third $retval|floating-point
r parsed $retval:s64|floating-point
r forwarded $retval|nor the code shows what this function returns|floating-point
r dropped $retval|nor the code shows what this function returns
r loaded_later $retval|No known file has this function
CASES
        equal "$(probed 'r rounded $retval' 'r forwarded $retval:f64' 'r dropped %ax' 'r itself +0($retval):string')" \
            $'arg1=0x3\narg1=2.5\narg1=0x7\narg1="text"'
        equal "$(probed 'r third $retval:f64' 'r rounded $retval:s32')" $'arg1=0.5\narg1=3'
    done
    refuses <<<'r idle $retval|never sets %ax'

    SITES='' compile gcc values/results.c program -O2
    local rounded forwarded
    rounded=$(nm program | sed -n 's/ T rounded$//p')
    forwarded=$(nm program | sed -n 's/ T forwarded$//p')
    strip program
    equal "$(probed "r program:0x$rounded \$retval")" arg1=0x3
    refuses <<<"r program:0x$forwarded \$retval|nor the code shows"
}

@test "a function that has only a clone or an IFUNC is said to" {
    echo 'volatile int sink; static __attribute__((noinline)) int cloned(int n, int unused) { return sink = n; }
          static void plain(void) {} static void *choose(void) { return plain; }
          void chosen(void) __attribute__((ifunc("choose")));
          int main(void) { cloned(sink, 1); chosen(); }' | gcc -O2 -g "$SITES" -x c - -o program
    refuses <<'CASES'
f cloned n|left only a clone.*did you mean cloned\.
f chosen n|is an IFUNC of program
CASES
    run -0 ftrail record --probe 'r cloned $retval' --probe 'f chosen' ./program
    matches "$output" "'cloned' can be probed; the compiler has left only a clone.*'chosen' can be probed; it is an IFUNC"
    [[ $output != *%ax* && $output != *attach* ]]
}

@test "a parameter that link-time optimisation has replaced, and a result that it has dropped" {
    needs ld.lld
    compile clang values/promoted.c program -g -O0
    equal "$(probed 'f charge invoice->cents' 'r count $retval')" $'cents=250\narg1=42'
    SITES='' compile clang values/promoted.c program -g -flto -fuse-ld=lld
    refuses <<'CASES'
f charge invoice->cents|no sure place for this parameter
f charge +0($arg1)|no sure place for this parameter
r count $retval|may have dropped it
CASES
    equal "$(probed 'f charge $arg*' 'r twice $retval step')" $'\narg1=6 step=3'
    matches "$(<traced.err)" 'leaves out invoice of charge \(the compiler has left no sure place'
}

@test "a parameter is not taken for another that was assigned to it" {
    compile clang values/reassigned.c program -g
    refuses <<<'f reassign second|no sure place for this parameter'
}

@test "Rust, whose debug builds give places that hold only after the prologue" {
    needs rustc
    rustc -g "$ROOT/tests/values/greeting.rs" -o program
    equal "$(probed 'f greeting::greet $arg*' 'r greeting::greet $retval times')" \
        $'name="ello" times=7 is_loud=true pitch=0.5\narg1=14.5 times=7'
    equal "$(marked 'f greeting::relay count' 'f greeting::take order.id')" $'id=4\ncount=1'
    # An older rustc probes a large frame with a call, which hides the frame's size.
    if ! nm program | grep -q __rust_probestack; then
        equal "$(probed 'f greeting::wide count')" count=1
    fi
    refuses <<<'f greeting::greet $arg2|write .times. for that parameter'
}

@test "a live trail tells of what is left out, once, and logs it" {
    compile gcc values/kinds.c program -g
    ftrail run ./program
    run -0 ftrail run --probe 'f mixed $arg*' ./program
    equal "$(grep -c 'leaves out extended' <<<"$output")" 1
    run -0 ftrail set -a dynamic_events 'f:again mixed $arg*'
    matches "$output" 'leaves out extended'
    matches "$(ftrail get error_log)" 'leaves out extended'
}

@test "funcgraph-retval shows no register for a double or for nothing" {
    compile gcc values/kinds.c program -g
    pin
    local flags=(-O funcgraph-retval -l nothing -l real -l pair -l narrow -l natural)
    local right='nothing();
real();
pair();
narrow(); /* = -22 */
natural(); /* = 0xffffffea */'
    ftrail run -p function_graph "${flags[@]}" ./program
    equal "$(ftrail get trace | sed -n 's/^[^#].*|  //p')" "$right"
    ftrail record "${flags[@]}" ./program
    rm program
    equal "$(texts 2>report.err)" "$right"
    matches "$(<report.err)" '^ftrail: some results, such as that of real, are left out[^:]*$'
    equal "$(ftrail export -F jsonl -o - | grep -o '"result":"[^"]*"')" $'"result":"0xea"\n"result":"0xffffffea"'

    compile gcc values/kinds.c program
    ftrail record "${flags[@]}" ./program
    matches "$(texts 2>&1)" 'results without debug information, such as that of nothing, are all of %ax'
}

# signatures PERCENT COMPILER [FLAG]...: no value is wrong, and that many are fetched, so refusing all does not pass.
signatures() {
    local seed percent
    for seed in $(seq "$(scaled 1 8)"); do
        percent=$("$ROOT/tests/values/signatures.py" "$seed" "$(scaled 6 40)" "${@:2}")
        ((percent >= $1)) || fail "${*:2}: only $percent% are fetched"
    done
}

@test "random signatures under GCC and Clang" {
    needs python3
    needs ld.lld
    signatures 80 g++ -O0
    signatures 80 clang -O0
    signatures 30 gcc -O2 -flto
    signatures 30 clang -O2 -flto -fuse-ld=lld
    signatures 30 clang++ -O2
}

@test "random signatures under rustc" {
    needs python3
    needs rustc
    signatures 70 rustc
    signatures 20 rustc -O
}
