#!/usr/bin/env bats
# Unwinders, debuggers and profilers see the program's own stack, from any instruction.
# shellcheck disable=SC2016

load helpers

SHAPES="leaf nops frame pushes branch late late_frame late_flags tail_traced tail_direct tail_conditional tail_register"
SHAPES+=" tail_memory moved_call moved_indirect_call hop donor stub usdt sites catches"
STATIC_UNWINDER=(-static-libgcc -static-libstdc++)
OLD_LIBGCC=/usr/lib/gcc/x86_64-linux-gnu/11/libgcc_eh.a

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    gcc -c "$ROOT/tests/unwinding/shapes.S"
    SITES='' compile gcc unwinding/stepped.cpp stepped.o -c -DSTEPS_INTO_LANDING
}

link_stepped() {
    g++ "$BATS_FILE_TMPDIR"/{stepped,shapes}.o -o program -Wl,-z,now,--wrap=_Unwind_SetIP "$@"
}

# step FLAG...: records ./program, which checks its stack at each step, and adds where those were to ./steps.
step() {
    echo "$*"
    ftrail record -O move-code -p function_graph -e sdt_shape -l 'shape_*' "$@" ./program >>steps
}

generated_steps() {
    awk '$1 == "generated" && !seen[$2]++ { print $2 }' steps | xargs
}

# attached COMMAND...: runs a program that waits, until it has been attached to with $ATTACH_FLAGS.
attached() {
    needs_ptrace
    rm -f go
    in_background "$@" >attached.out
    local pid=$!
    wait_until grep -q ready attached.out
    ftrail attach -p function_graph "${ATTACH_FLAGS[@]}" "$pid"
    touch go
    wait "$pid"
}

needs_gdb() {
    needs gdb
    gdb -batch -ex run /bin/true 2>&1 | grep -q 'exited normally' || skip "ptrace is not allowed"
}

# The functions in gdb's backtraces.
frames() {
    grep -oP '^#\d+ +(0x\w+ in )?\K\S+' | xargs
}

@test "every instruction of every kind of trampoline and hook unwinds to main" {
    link_stepped "${STATIC_UNWINDER[@]}"
    step
    equal "$(generated_steps)" "$SHAPES"
    local flags
    for flags in "-O nopatch-exits" "-p function" "--thresh 1000000" "--untimed shape_*" "--max-graph-depth 1" \
        "-O funcgraph-retval" "-O funcgraph-args,funcgraph-retaddr" --light "-C mono"; do
        # shellcheck disable=SC2086
        step $flags
    done
    GLIBC_TUNABLES=glibc.pthread.rseq=0 step
    local hooks hook
    hooks=$(awk '$1 == "runtime" { print $2 }' steps | sort -u | llvm-symbolizer -e "$BUILD/libftrail.so" |
        grep -v : | sort -u)
    for hook in hook_{graph,graph_values,untimed,threshold,function,exit,tail_call,landing,usdt} entry_slow stub_code; do
        matches "$hooks" "$hook"
    done
}

@test "so it does after an attach" {
    link_stepped
    ATTACH_FLAGS=(-l 'shape_*' -e sdt_shape)
    attached ./program wait
    grep -q 'generated late_flags' attached.out
}

@test "so it does with nongnu libunwind" {
    [[ -e $(gcc -print-file-name=libunwind.so.8) ]] || skip "libunwind8 is not installed"
    link_stepped -Wl,--no-as-needed -l:libunwind.so.8
    step
    equal "$(generated_steps)" "$SHAPES"
}

@test "so it does with a libgcc that uses dl_iterate_phdr" {
    [[ -e $OLD_LIBGCC ]] || skip "libgcc-11-dev is not installed"
    link_stepped "$OLD_LIBGCC" "${STATIC_UNWINDER[@]}"
    matches "$(nm -D program)" dl_iterate_phdr
    step
    equal "$(generated_steps)" "$SHAPES"
}

@test "so it does with LLVM's libunwind, shared and static" {
    local library
    for library in /usr/lib/llvm-*/lib/libunwind.{so,a}; do
        [[ -e $library ]] || skip "LLVM's libunwind is not installed"
        rm -f steps
        link_stepped "$library"
        LLVM_UNWINDER=1 step
        matches "$(generated_steps)" "late_frame late_flags"
    done
}

@test "other callers of dl_iterate_phdr see the usual modules" {
    compile gcc unwinding/modules.c program
    harmless ./program
    needs valgrind
    harmless valgrind -q --error-exitcode=9 ./program
}

@test "return addresses, backtraces, faults and asynchronous cancellation are as untraced" {
    local sites expected=$'caller callers\nlate caller callers\n6 frames, from callers\n'
    expected+=$'fault in load\ncaught\n100 destructors'
    for sites in "" -fpatchable-function-entry=5; do
        SITES=$sites compile gcc unwinding/noticed.cpp program -O1 -fnon-call-exceptions -rdynamic
        equal "$(ftrail record --flight ./program callers fault 100)" "$expected"
        attached ./program wait callers fault 100
        equal "$(sed 1d attached.out)" "$expected"
        ftrail rm default
    done
}

@test "cancellation unwinds from trampolines in a static program" {
    SITES=-fpatchable-function-entry=5 compile gcc unwinding/noticed.cpp program -O1 -fnon-call-exceptions -static \
        -Wl,-u,ftrail_join "$BUILD/libftrail.a"
    equal "$(ftrail record --flight ./program 200)" "200 destructors"
}

@test "gdb shows a crash in a function's first instruction as untraced" {
    needs_gdb
    local sites
    for sites in "" -fpatchable-function-entry=5; do
        SITES=$sites compile gcc unwinding/noticed.cpp program
        equal "$(ftrail record gdb -batch -ex run -ex bt --args ./program crash 2>&1 | frames)" "load crash main"
    done
}

@test "gdb names and unwinds trampolines, live and in a core dump, with a stripped runtime" {
    needs_gdb
    SITES='' compile gcc unwinding/sampled.c program
    cp "$BUILD/ftrail" .
    strip "$BUILD/libftrail.so.0" -o libftrail.so.0
    run -0 ./ftrail record -b 64 gdb -batch -ex 'break main' -ex run -ex 'break *middle' -ex continue -ex stepi -ex bt \
        -ex 'gcore dump' -ex delete -ex detach ./program
    equal "$(frames <<<"$output")" "ftrail_trampoline outer main"
    equal "$(gdb -batch -ex bt ./program dump 2>&1 | frames)" "ftrail_trampoline ftrail_trampoline outer main"
}

@test "gdb steps through a trampoline, and plants no breakpoint in its window" {
    needs_gdb
    SITES='' compile gcc unwinding/sampled.c program -g
    run -0 ftrail record gdb -batch -ex 'break main' -ex run -ex 'watch total' -ex continue -ex continue \
        -ex delete -ex next -ex next -ex 'break exit' -ex continue -ex 'printf "total %ld\n", total' \
        -ex detach ./program
    matches "$output" "New value = 2.*total 6"
    [[ $output != *SIG* && $output != *ftrail_trampoline* ]]
}

@test "a JIT compiler keeps its own symbols for gdb" {
    needs_gdb
    echo 'int compiled_function(void) { return 1; }' | gcc -x c - -c -o compiled.o
    SITES='' compile gcc unwinding/jit.c libjit.so -shared -fPIC
    local jit
    for jit in ./libjit.so "$ROOT/tests/unwinding/jit.c"; do
        SITES='' compile gcc unwinding/sampled.c program -Wl,--no-as-needed "$jit" -rdynamic
        run -0 ftrail record gdb -batch -ex 'break main' -ex run -ex 'info functions compiled_function' \
            -ex detach ./program
        equal "$(grep -c '^0x.* compiled_function' <<<"$output")" 1
    done
}

@test "calls that pthread_exit or pthread_cancel unwinds have true ends" {
    local flags
    for flags in "" -fexceptions; do
        harmless_everywhere unwinding/thread_exit.c $flags
        has_true_ends
    done
}

@test "calls that a Rust panic unwinds have true ends" {
    needs rustc
    rustc -C opt-level=1 "$ROOT/tests/unwinding/panic.rs" -o program
    ftrail record -l 'step_*' ./program
    equal "$(calls | cut -d' ' -f2,3 | xargs)" "0 step_holds 1 step_panics 1 step_dropped"
    has_true_ends
}

@test "perf's stacks are the program's own" {
    needs perf
    perf record -q -e cpu-clock:u -o probe.data true 2>/dev/null || skip "perf may not sample"
    SITES='' compile gcc unwinding/sampled.c program -O0 -falign-functions=32
    local how
    for how in fp dwarf,2048; do
        ftrail record --flight --perf never -l inner -l middle -l outer \
            perf record -qN -e cpu-clock:u -F 1000 --call-graph "$how" -o perf.data ./program 1000000
        perf script -i perf.data -F ip,sym --no-inline >stacks
        lacks stub_code cat stacks
        matches "$(awk '{ print $2 }' stacks | xargs)" "hook_(graph|exit) (middle )?outer main "
    done
    matches "$(awk '{ print $2 }' stacks | xargs)" "rand main "
}
