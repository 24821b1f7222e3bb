#!/usr/bin/env bats
# Arguments and results with calls: funcgraph-args, func-args, --args and funcgraph-retaddr.
# shellcheck disable=SC2016,SC2154

load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    SITES='' compile gcc arguments/calls.c calls -g -lm
    compile gcc arguments/steady.c steady -g
    compile gcc arguments/plugin.c plugin.so -g -shared -fPIC
}

CALLS='main(argc=1, argv=POINTER) {
  handle(id=42, path="/x") {
    cost(a=4.5, n=3); /* = 13.5 */
  } /* handle = -2 */
  halve(x=0.5); /* = 0.25 */
  sum(a=-1, b=65535, c=-3, d=4000000000, e=-5000000000, f=6); /* = -999934463 */
  spill(a=1, b=2, c=3, d=4, e=5, f=6, g=7, h=-8); /* = 20 */
  allows(method=PUT, is_owner=true, mark=0x10); /* = true */
  mirror(point={x=1, y=-2}); /* = {x=-2, y=1} */
  widen(from=7, share=0.25); /* = {from=7, share=0.5} */
  name_of(method=PUT); /* = "put" */
  first(n=5) {
    last(n=10); /* = 11 */
  } /* first = 11 */
  say(format="a\x09b", ...); /* = 3 */
  leave(how=3);
  nothing();
  handle(id=1, path=NULL) {
    cost(a=4.5, n=3); /* = 13.5 */
  } /* handle = 0 */
  handle(id=2, path=(fault)) {
    cost(a=4.5, n=3); /* = 13.5 */
  } /* handle = 0 */
  handle(id=3, path="LONG...") {
    cost(a=4.5, n=3); /* = 13.5 */
  } /* handle = 0 */
} /* main = 0 */'

# The report with no columns, and with what differs from run to run taken out.
shown() {
    read_through sed -E '/^#|^ -+$|^$| => /d; s/0x[0-9a-f]{8,}/POINTER/g; s/a{400,}/LONG/' \
        -- report -O nocontext-info "$@" 2>>said
}

# How many lines of the report have arguments, and how many have results, once all of them have been checked.
checked() {
    read_through awk -f "$ROOT/tests/arguments/check.awk" -- report -O nocontext-info "$@" 2>>said
}

steady() {
    ftrail record "${@:2}" "$BATS_FILE_TMPDIR/steady" "$1" >/dev/null 2>messages
}

@test "each kind of value, in every lane and on the slow path" {
    pin
    cp "$BATS_FILE_TMPDIR/calls" .
    for flags in "" "-C mono" "-C counter" "-O nopatch-exits" "-O funcgraph-retval"; do
        for rseq in 1 0; do
            echo "$flags, rseq $rseq"
            # shellcheck disable=SC2086
            GLIBC_TUNABLES=glibc.pthread.rseq=$rseq ftrail record -O funcgraph-args -g main $flags ./calls 2>/dev/null
            equal "$(shown -O nofuncgraph-retval)" "$CALLS"
        done
    done
    # The trail has the types.
    rm calls
    equal "$(shown -O nofuncgraph-retval)" "$CALLS"
    lacks '=' shown -O nofuncgraph-args,nofuncgraph-retval
}

@test "a report with values can be read as a log" {
    pin
    ftrail record -O funcgraph-args,funcgraph-retaddr -g main "$BATS_FILE_TMPDIR/calls" 2>/dev/null
    ftrail report >report.txt 2>/dev/null
    equal "$(graph report.txt 2>said | sed 's, /\*.*,,')" "$(graph -O nofuncgraph-args,nofuncgraph-retaddr)"
    lacks skipped cat said
}

@test "the same from unoptimised code, and from Clang's" {
    pin
    for variant in "gcc -O0" "clang -O0" "clang -O2"; do
        compile "${variant% *}" arguments/calls.c calls -g -lm "${variant#* }"
        ftrail record -O funcgraph-args -n main ./calls 2>/dev/null
        equal "$(shown)" "$(sed '1d; $d; s/^  //' <<<"$CALLS")"
    done
}

@test "nothing is recorded unless it is asked for, and --args selects" {
    pin
    ftrail record -g main "$BATS_FILE_TMPDIR/calls" 2>/dev/null
    lacks '=' shown -O funcgraph-args
    ftrail record -g main --args cost --args 'fi*' "$BATS_FILE_TMPDIR/calls" 2>/dev/null
    equal "$(shown | grep '=' | sort -u)" '    cost(a=4.5, n=3); /* = 13.5 */
  first(n=5) {
  } /* first = 11 */'
    run -0 ftrail record --args costs "$BATS_FILE_TMPDIR/calls"
    matches "$output" "no function matches 'costs'"
    run -0 ftrail record --args cost --args 'h*' -l handle "$BATS_FILE_TMPDIR/calls"
    equal "$(grep -o 'no arguments.*' <<<"$output")" "no arguments of 'cost' were recorded, since -l or -n leaves those functions out"
}

@test "asking for values chooses a tracer that records them, or says that there is none" {
    local flags probe=(--probe 'f cost n' -l cost "$BATS_FILE_TMPDIR/calls")
    for flags in --args=cost -Ofuncgraph-args; do
        ftrail record "$flags" "${probe[@]}" 2>/dev/null
        matches "$(shown)" 'cost\(a=4.5, n=3\).*n=3.*= 13.5'
    done
    ftrail record -O funcgraph-retaddr "${probe[@]}" 2>/dev/null
    matches "$(shown)" 'cost\(\).* <-handle'
    ftrail record -O func-args "${probe[@]}" 2>/dev/null
    matches "$(shown)" 'cost\(a=4.5, n=3\) <-handle'
    for flags in -pnop --set=current_tracer=nop; do
        run -0 ftrail record "$flags" -O funcgraph-retaddr "${probe[@]}"
        matches "$output" "the tracer is nop"
    done
    run -0 ftrail run --args cost "$BATS_FILE_TMPDIR/calls"
    matches "$output" "the tracer is nop.*-p function_graph"
    ftrail set current_tracer function_graph
    run -0 ftrail run --args cost "$BATS_FILE_TMPDIR/calls"
    lacks nop echo "$output"
}

@test "the tracer function has arguments under func-args and --args" {
    for flags in "-O func-args" "--args=handle --args=cost" "-O func-args -C counter"; do
        # shellcheck disable=SC2086
        ftrail record -p function -l handle -l cost -l nothing $flags "$BATS_FILE_TMPDIR/calls" 2>/dev/null
        equal "$(shown | head -3)" 'handle(id=42, path="/x") <-main
cost(a=4.5, n=3) <-handle
nothing <-main'
    done
    run -0 ftrail record -p function -O funcgraph-args "$BATS_FILE_TMPDIR/calls"
    matches "$output" "ignores funcgraph-args"
    lacks '=' shown
}

@test "funcgraph-retaddr names the true caller, also after a tail call and behind a stub" {
    pin
    for flags in "" "-C counter" "-O nopatch-exits"; do
        # shellcheck disable=SC2086
        ftrail record -O funcgraph-retaddr --args last --args handle -l handle -l cost -l first -l last $flags \
            "$BATS_FILE_TMPDIR/calls" 2>/dev/null
        equal "$(shown | head -6 | sed -E 's/\+0x\w+\/0x\w+/+OFFSET/')" 'handle(id=42, path="/x") { /* <-main+OFFSET */
  cost(); /* <-handle+OFFSET */
} /* handle ret=-2 */
first() { /* <-main+OFFSET */
  last(n=10); /* <-main+OFFSET ret=11 */
}'
    done
    lacks '<-' shown -O nofuncgraph-retaddr
}

@test "without debug information, the registers that the code uses are shown, and the report says so" {
    pin
    objcopy --strip-debug "$BATS_FILE_TMPDIR/calls" calls
    ftrail record -O funcgraph-args -l first -l last -l cost -l nothing ./calls 2>/dev/null
    equal "$(shown | head -5)" 'cost(arg1=0x3);
first(arg1=0x5) {
  last(arg1=0xa); /* = 0xb */
}
nothing();'
    matches "$(<said)" "values without debug information, such as that of .*build with -g"
}

@test "libc's functions have their types built in" {
    pin
    strip -o calls "$BATS_FILE_TMPDIR/calls"
    COLOUR=red ftrail record --libcalls -O funcgraph-args ./calls libc >/dev/null 2>&1
    equal "$(shown | sed -n 's/^ *\(.*\[lib\)/\1/p' | grep -v __cxa)" 'malloc [libc](size=100); /* = POINTER */
free [libc](pointer=POINTER);
open [libc](path="/no/such/file", flags=0x0, ...); /* = -1 */
write [libc](fd=1, buffer="a\x0ab", count=3); /* = 3 */
pow [libm](x=0.5, y=2); /* = 0.25 */
getenv [libc](name="COLOUR"); /* = "red" */'
}

@test "a child program, and a library that it loads later" {
    ftrail record -O funcgraph-args -l plugged -l step sh -c "$BATS_FILE_TMPDIR/steady 2 $BATS_FILE_TMPDIR/plugin.so; true" \
        >/dev/null 2>&1
    equal "$(checked)" "5 5"
    matches "$(shown)" 'plugged \[plugin\]\(n=5, text="5"\)'
}

@test "a register that a function has changed before its patch is shown as unknown, unless --args names the function" {
    cat >late.c <<'END'
__attribute__((noipa)) long chase(long **link, long more) { return **link * 3 + more * 5 + 1000; }
int main(void) { long value = 1, *pointer = &value; return chase(&pointer, 2) != 1013; }
END
    gcc -O2 -g -S late.c
    # The load may fault, so it stays where it is, and the patch comes after it.
    sed -i '/^chase:/,/ret/s/movq\t(%rdi), %rax/movq\t(%rdi), %rdi\n\tmovq\t%rdi, %rax\n\taddq\t$0, %rax/' late.s
    gcc late.s -o late
    ftrail record -O funcgraph-args -n main ./late 2>/dev/null
    matches "$(shown)" 'chase\(link=\?, more=2\); /\* = 1013'
    matches "$(<said)" "such as that of chase, are not known.*--args"
    ftrail record --args chase ./late 2>/dev/null
    matches "$(shown)" 'chase\(link=POINTER, more=2\); /\* = 1013'
}

@test "values go with their calls across sub-buffers, seeks, cuts, merges and narrowing" {
    steady 6000 -O funcgraph-args -g serve -b 256
    equal "$(checked)" "24001 24001"
    equal "$(count step)" 12000
    # An exit has the arguments of an entry that lies before the selected time.
    matches "$(shown --from 10ms | tail -1)" '^\} /\* serve\(n=6000\) = 18000 \*/$'
    equal "$(shown --min-duration 15ms | grep n=700 | head -3)" '  request(n=700) {
    label(n=700, text="700") {
      step(n=700, twice=1400, same=7); /* = 2100 */'

    ftrail report -O nocontext-info >whole.txt 2>/dev/null
    local cut
    cut=$(ftrail report -O funcgraph-abstime 2>/dev/null | awk '/n=4500,/ { print $1; exit }')
    ftrail export -F trail -o early.trail --to "$cut" 2>/dev/null
    ftrail export -F trail -o late.trail --from "$cut" 2>/dev/null
    matches "$(checked late.trail)" '^(59|60).. (59|60)..$'
    ftrail report -O nocontext-info early.trail late.trail 2>/dev/null | diff whole.txt -

    ftrail record -o other.trail -O funcgraph-args -l cost "$BATS_FILE_TMPDIR/calls" 2>/dev/null
    ftrail export -F trail -o merged.trail other.trail late.trail 2>/dev/null
    equal "$(shown merged.trail | grep -c 'cost(a=4.5, n=3); /\* = 13.5')" 4
    equal "$(shown merged.trail | grep -c 'step(n=5999, twice=11998, same=7)')" 2
}

# unit/overhead_test.c has the arithmetic.
@test "the cost of values is measured, in every lane" {
    local flags
    for flags in "" "-C mono"; do
        for rseq in 1 0; do
            # shellcheck disable=SC2086
            GLIBC_TUNABLES=glibc.pthread.rseq=$rseq steady 600 --args label $flags
            lacks 'could not' cat messages
            matches "$(ftrail profile 2>&1)" "and more for its values"
        done
    done
}

@test "under a threshold, an exit has the arguments too" {
    local expected='      } /* step(n=700, twice=1400, same=7) = 2100 */
    } /* label(n=700, text="700") = 2100 */
    } /* step(n=700, twice=1400, same=7) = 2100 */
  } /* request(n=700) = 2100 */
} /* serve(n=1000) = 3000 */'
    for rseq in 1 0; do
        GLIBC_TUNABLES=glibc.pthread.rseq=$rseq steady 1000 -O funcgraph-args -g serve --thresh 19000
        equal "$(shown | grep -E '700|serve')" "$expected"
    done
}

@test "a suspended coroutine keeps its arguments under a threshold" {
    compile gcc coroutines/corners.c corners -g
    SWITCH=ucontext ftrail record --args request --thresh 1 ./corners turns 2>/dev/null
    equal "$(shown | grep -o 'number=.* \*/')" "$(printf 'number=%d) = %d */\n' 0 0 1 10 2 20 3 30)"
}

@test "folded calls show the values that they share, and an outlier shows its own" {
    steady 1000 -O funcgraph-args -l step
    shown --fold >folded
    matches "$(<folded)" 'step\(n=\?, twice=\?, same=7\); /\* [0-9,]+ calls'
    matches "$(<folded)" 'step\(n=700, twice=1400, same=7\); /\* = 2100'
}

@test "a snapshot has every value, up to the result of the call that took it" {
    pin
    steady 1000 -O funcgraph-args --slower request:15ms
    # That is request 700, or on a busy machine an earlier one.
    local slow
    slow=$(ftrail profile --json --slowest request -n 1 trace-1.trail | jq -r '.[0].values | capture("^n=(?<n>[0-9]+)").n')
    equal "$(shown trace-1.trail | tail -1)" "    } /* request = $((3 * slow)) */"
    equal "$(checked trace-1.trail)" "$((4 * slow + 5)) $((4 * slow + 4))"
    # Here the ring has wrapped, and the snapshot is taken within a call.
    steady 1000 -O funcgraph-args -b 64 --probe 'f label n' -R 'snapshot if n == 900'
    shown trace-1.trail >wrapped
    equal "$(grep -c LOST wrapped) $(grep 'request = ' wrapped | tail -1)" "1     } /* request = 2697 */"
    matches "$(<wrapped)" 'request\(n=900\)'
    lacks '\(\)|\}$|\);$' cat wrapped
    matches "$(checked trace-1.trail)" '^[0-9]{3,} [0-9]{3,}$'
}

@test "an untimed call has no values, and --args keeps a function timed" {
    steady 100 -O funcgraph-args -g serve --untimed step --untimed label --args label
    equal "$(checked)" "201 201"
    lacks 'step\(n' shown
}

@test "a program runs the same with all of its values recorded" {
    local source flags
    for source in registers.c small_stacks.c signals.c longjmp.c coroutines.c forks.c confined.c; do
        compile gcc "safety/$source" program -g -Wl,-z,now
        ./program >plain.out 2>/dev/null
        for flags in "" "--thresh 1"; do
            echo "$source $flags"
            # shellcheck disable=SC2086
            ftrail record --flight -b 256 -O funcgraph-args,funcgraph-retaddr $flags ./program >traced.out 2>/dev/null
            diff plain.out traced.out
        done
    done
}

has_values() {
    ftrail get "${2-}trace" | grep -q "$1"
}

@test "set_ftrace_args and the options change a running program" {
    start_program ready ftrail run -p function_graph "$BATS_FILE_TMPDIR/steady" 0
    equal "$(ftrail get set_ftrace_args)" "#### no functions disabled ####"
    ftrail set set_ftrace_args label
    wait_until has_values 'label(n=.*text='
    lacks 'step\(n' ftrail get trace
    matches "$(ftrail ls)" 'signatures \(pid'
    ftrail set options/funcgraph-args 1
    wait_until has_values 'step(n=.*twice='
    matches "$(checked -t default)" '^[1-9]'
    ftrail set options/funcgraph-args 0
    ftrail set set_ftrace_args ''
    lacks signatures ftrail ls
    ftrail set trace ''
    wait_until has_values 'step()'
    lacks '\(n=' ftrail get trace
}

@test "an instance that asks for values gets them, beside another graph, and a second is refused" {
    start_program ready ftrail run -p function_graph -l 'serve request label' "$BATS_FILE_TMPDIR/steady" 0
    ftrail set instances values
    ftrail set instances/values/set_ftrace_filter 'request step'
    ftrail set instances/values/options/funcgraph-args 1
    ftrail set instances/values/current_tracer function_graph
    wait_until has_values 'request = ' instances/values/
    matches "$(ftrail get instances/values/trace | cut -d'|' -f2- | awk -f "$ROOT/tests/arguments/check.awk")" '^[1-9]'
    lacks '\(n=' ftrail get trace
    run ! ftrail set set_ftrace_args label
    matches "$output" 'one instance at a time'
}

@test "attaching records them too" {
    needs_ptrace
    start_program ready "$BATS_FILE_TMPDIR/steady" 0
    ftrail record -P "$program" -d 0.2 -O funcgraph-args 2>/dev/null
    matches "$(checked)" '^[1-9][0-9]+ [1-9][0-9]+$'
}

@test "a program goes on without its arguments if their collector is stopped" {
    ftrail set current_tracer function_graph
    ftrail set options/funcgraph-args 1
    local collector
    collector=$(ftrail ls | sed -En 's/.*signatures \(pid ([0-9]+).*/\1/p')
    started+=("$collector")
    kill -STOP "$collector"
    ftrail run "$BATS_FILE_TMPDIR/steady" 2 "$BATS_FILE_TMPDIR/plugin.so" >/dev/null
    equal "$(checked -t default)" "0 0"
    matches "$(<said)" "no arguments of plugin were recorded: .* did not answer"
}

@test "a library that was loaded by a relative path has its arguments" {
    mkdir inner
    echo 'int twice(int number) { return 2 * number; }' | gcc -g ${SITES:+"$SITES"} -shared -fPIC -x c - -o inner/libtwice.so
    gcc -x c - -o loader <<<'#include <dlfcn.h>
        #include <unistd.h>
        int main(void) { return chdir("inner") || ((int (*)(int))dlsym(dlopen("./libtwice.so", RTLD_NOW), "twice"))(21) != 42; }'
    ftrail record --args twice ./loader
    matches "$(ftrail report)" 'twice \[libtwice\]\(number=21\); /\* = 42 \*/'
}
