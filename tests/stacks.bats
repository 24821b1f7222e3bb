#!/usr/bin/env bats
# Stack traces, and the stack tracer.
# shellcheck disable=SC2016,SC2154

load helpers
load live/helpers

# Each stack on one line, with what is not in the program left out.
stacks() {
    ftrail report | awk '/<stack trace>/ { printf "%s", n++ ? "\n" : "" } /^ => [a-z_.]+$/ && $2 != "_start" { printf "%s ", $2 }
        END { print "" }' | sed 's/ $//'
}

@test "stacks are those that backtrace() finds, without frame pointers and without stubs" {
    local compiler level tracer
    for compiler in gcc clang; do
        for level in -O0 "-O2 -fomit-frame-pointer"; do
            # shellcheck disable=SC2086
            with_events "$compiler" program "$SITES" "$ROOT/tests/stalls/stacks.c" $level -pie -fPIE
            ./program | addr2line -f -e program | sed -n '1~2p' | grep -vx _start >expected
            (($(grep -cx probe expected) == 7))
            for tracer in nop function function_graph; do
                echo "$compiler $level $tracer"
                ftrail record -p "$tracer" -e all -O stacktrace ./program >/dev/null 2>&1
                stacks | sed 's/ \.\.\.$//' | tr ' ' '\n' | diff expected -
            done
        done
    done
    matches "$(ftrail report -O nocontext-info,sym-offset)" $'/\\* <stack trace>\n => probe\\+0x[0-9a-f]+/0x[0-9a-f]+\n'
    lacks '^ => 0x0*[^0]' ftrail report
}

@test "stacks are whole also in a static program, and in one with holes between its segments" {
    with_events gcc program "$SITES" "$ROOT/tests/stalls/stacks.c" -no-pie -Wl,-z,max-page-size=0x200000
    ftrail record -e here -R stacktrace:1 ./program >/dev/null 2>&1
    equal "$(stacks)" "probe realigned with_a_large_frame main"
    gcc -O2 ${SITES:+"$SITES"} -static -I"$ROOT/include" -I"$ROOT/tests/programs" "$ROOT/tests/stalls/stacks.c" -o program \
        "$BUILD/libftrail.a"
    ftrail record -p function_graph -e here -R stacktrace:1 ./program >/dev/null 2>&1
    matches "$(stacks)" "^probe realigned with_a_large_frame main __libc_start_call_main __libc_start_main[_a-z]*$"
}

@test "func_stack_trace gives each of Duktape's calls the stack that the graph has" {
    [[ -e /usr/share/duktape/duktape.c ]] || skip "duktape-dev is not installed"
    gcc "$(scaled -Og -O1)" -fno-optimize-sibling-calls ${SITES:+"$SITES"} -I/usr/share/duktape "$ROOT/examples/duktape/main.c" /usr/share/duktape/duktape.c -lm -o duk
    ftrail record --lossless -p function -l 'duk_hobject_*' -O func_stack_trace ./duk 0 >/dev/null 2>&1
    ftrail report | awk '/<stack trace>/ { printf "%s", n++ ? "\n" : "" } /^ => / && !/libc|_start$/ { printf "%s ", $2 } END { print "" }' |
        sort -u >found
    ftrail record --lossless ./duk 0 >/dev/null 2>&1
    calls | awk '{ open[$2] = $3 } $3 ~ /^duk_hobject_/ { for (depth = $2; depth >= 0; depth--) printf "%s ", open[depth]; print "" }' |
        sort -u >expected
    (($(wc -l <expected) > 100))
    diff expected found
}

@test "a stack that cannot be finished is cut and marked, and harms nothing" {
    compile gcc stalls/odd_stacks.c program
    local rseq
    for rseq in 1 0; do
        GLIBC_TUNABLES=glibc.pthread.rseq=$rseq ftrail record -l leaf:stacktrace --set stack_tracer_enabled=1 ./program 2>messages
        equal "$(stacks | sed -E 's/( recurse)+/ recurse/; s/ with[a-z_]*//g; s/ call_on//' | xargs -d'\n')" \
            "leaf ... leaf ... leaf ... leaf ... leaf recurse ..."
        equal "$(stacks | tail -1 | wc -w)" 130
        matches "$(<messages)" "257 entries.*the last size includes all the frames beyond it"
    done
}

@test "a signal handler's stack goes through hooks and stubs, wherever it interrupts them" {
    compile gcc stalls/odd_stacks.c program
    ftrail record --lossless -l sampled:stacktrace --thresh 1000000 ./program sample 2>/dev/null
    stacks | sed 's/take_sample //' | sort | uniq -c >kinds
    cat kinds
    equal "$(grep -vcE ' sampled ((busy_leaf )?busy )?main$| sampled \.\.\.$' kinds)" 0
    # A trampoline has no rules.
    (($(awk '/main$/ { sum += $1 } END { print sum }' kinds) > 1500))
}

@test "the stack tracer keeps the deepest stack, with each frame's size" {
    with_events gcc program "$SITES" "$ROOT/tests/stalls/stacks.c" -fstack-usage
    matches "$(ftrail set stack_trace_filter && ftrail get stack_trace)" "\\(0 entries\\).*Stack tracer disabled"
    ftrail set stack_tracer_enabled 1
    ftrail run ./program >/dev/null
    ftrail get stack_trace >deepest
    equal "$(awk 'NR == 3 { print $2 }' deepest) $(awk 'NR > 2 { sum += $3 } END { print sum }' deepest)" \
        "$(ftrail get stack_max_size) $(ftrail get stack_max_size)"
    equal "$(awk 'NR > 2 && NR < 6 { sub(/\+.*/, ""); print $4 }' deepest | xargs)" "probe realigned with_a_large_frame"
    equal "$(awk '/with_a_large_frame/ { print $3 }' deepest)" "$(awk '/with_a_large_frame/ { print $2 }' ./*.su)"
    ftrail set stack_trace_filter compare
    ftrail run ./program >/dev/null
    equal "$(ftrail get stack_trace)" "$(<deepest)"
    ftrail set stack_max_size 0
    ftrail run -p function_graph ./program >/dev/null
    matches "$(ftrail get stack_trace)" $' 0\\) +[0-9]{3,4} +8   compare\\+0x0/[^\n]*\n.*qsort_r[^\n]*\\[libc\\].* main\\+'
    run -1 ftrail set stack_trace_filter nosuch
    ftrail reset
    ftrail run ./program >/dev/null
    equal "$(ftrail get stack_max_size) $(ftrail get stack_tracer_enabled)" "0 0"
}
