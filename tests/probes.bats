#!/usr/bin/env bats
# dynamic_events, --probe and funcgraph-retval.
# shellcheck disable=SC2016,SC2154

load helpers

# probed DEFINITION [FLAG]...: the arguments of each record.
probed() {
    ftrail record --probe "$@" ./program >traced.out 2>traced.err || fail "$(<traced.err)"
    ./program | diff - traced.out >&2
    texts | sed 's/^[^)]*) *//; s/ \[may be stale: .*//'
}

@test "the kernel's arguments: registers, offsets, globals, types and strings; a bad pointer is a fault" {
    local sites
    for sites in "" -fpatchable-function-entry=5; do
        SITES=$sites compile gcc any/requests.c program
        equal "$(probed 'p handle id=+0($arg1):s32 path=+0(+16(%di)):string name=+0($arg2):string $arg3:u8 @served:x32')" \
            'id=1 path="/index" name="ed\x0ae" arg4=0 arg5=0x7
id=(fault) path=(fault) name=(fault) arg4=2 arg5=0x8'
    done
    equal "$(probed 'p handle +34($arg1):s16[2] +32($arg1):b3@0/32 +24($arg1):char \42:u8 $comm' | head -1)" \
        "arg1={0x194,0xffff} arg2=5 arg3='t' arg4=42 arg5=\"program\""
    equal "$(probed 'r:mine/done check $retval:s32 $arg1:s32')" $'arg1=-22 arg2=0\narg1=6 arg2=2'
    matches "$(texts)" '^done: \(handle\+0x[0-9a-f]+/0x[0-9a-f]+ <- check\)'
    equal "$(probed 'f check%return r=$retval:s32' -f 'r < 0')" "r=-22"
    equal "$(probed 'p mprotect $arg2:u32')" "arg1=4096"
    equal "$(probed "p $PWD/program:0x$(objdump -dF program | grep -m1 -oP '<find> \(File Offset: 0x\K\w+') %di:u8")" $'arg1=1\narg1=0'
}

@test "parameters, members and globals by name, from both compilers at both levels" {
    local compiler flags
    for compiler in gcc clang; do
        for flags in "-O0 -gdwarf-4" "-O2 -gdwarf-5" "-O1 -gdwarf-2 -gz"; do
            echo "$compiler $flags"
            # shellcheck disable=SC2086
            SITES='' compile "$compiler" any/requests.c program $flags
            equal "$(probed 'f handle req->len req->path:string req->tag req->kind req->bias req->next->id n served g=last.id')" \
                'len=40 path="/index" tag="tag" kind=5 bias=-3 id=2 n=0 served=7 g=99
len=(fault) path=(fault) tag=(fault) kind=(fault) bias=(fault) id=(fault) n=2 served=8 g=99'
            equal "$(probed 'f spread c d e f g h large.words')" "c=99 d=4 e=5 f=6 g=7 h=-8 words={0xa,0x14,0x1e}"
            equal "$(probed 'f spread%return d h')" "d=4 h=-8"
            equal "$(probed 'r find $retval->id asked=id')" $'id=99 asked=1\nid=(fault) asked=0'
        done
    done
}

# build_carts COMPILER [FLAG]...
build_carts() {
    SITES='' compile "$1" any/carts.cpp second.o -g -c -DSECOND "${@:2}"
    SITES='' compile "$1" any/carts.cpp program -g second.o "${@:2}"
}

@test "C++: references, namespaces, templates and overloads; each file's own static variable" {
    local flags
    for flags in gcc clang "gcc -fdebug-types-section -no-pie"; do
        echo "$flags"
        # shellcheck disable=SC2086
        build_carts $flags
        equal "$(probed 'f shop::by_reference number text:string cart.items shop::total hidden shop::Cart::count level')" \
            'number=41 text="text" items=1 total=5 hidden=6 count=8 level=1'
        equal "$(probed 'f second_level level')" level=2
        equal "$(probed 'f shop::sum<int,long> $arg*')" "a=1 b=2"
        equal "$(probed 'f shop::Cart::label width')" width=3
        equal "$(probed 'f shop::Cart::add this->items')" $'items=1\nitems=9'
        run -2 ftrail record --probe 'f shop::Cart::add $arg*' ./program
        matches "$output" "2 functions.*(program:0x[0-9a-f]+) \(_ZN4shop4Cart3addEi\)"
        equal "$(probed "f ${BASH_REMATCH[1]} quantity")" quantity=2
        equal "$(probed 'r main mine')" mine=1
    done
}

@test "a parameter that the optimiser has dropped is left out, and the others are right" {
    build_carts gcc
    run -2 ftrail record --probe 'f cloned varying' ./program
    matches "$output" "did you mean cloned.constprop"
    equal "$(probed "f $(ftrail list --functions ./program | grep ^cloned) \$arg*")" $'varying=1\nvarying=2'
    needs ld.lld
    build_carts clang -flto -fuse-ld=lld -Wno-unused-command-line-argument
    equal "$(probed 'f ignores $arg*')" used=9
}

@test "a bad definition is refused with its cause and its place" {
    compile gcc any/requests.c program -g
    local definition expected
    while IFS='|' read -r definition expected; do
        run -2 ftrail record --probe "$definition" ./program
        matches "$output" "$expected"
    done <<'CASES'
q handle|starts with p, r or f
p|Probe point is not specified
p handle+4|entry and return
p handle $retval|not available on function entry
p handle %zz|Invalid register name
p handle +8($arg1|brace is not closed
p handle $arg1:u7|Unknown type
p handle a=$arg1 a=%si|already used
p handle req->lenn|names there are: id, len, .*This field is not found
p handle nn|names there are: req, weight, name, n
p handle weight:s32|floating-point value
p handle n->x|not a pointer
p:sched/sched_switch handle|is an event already
p nowhere n|no known file has a function 'nowhere'
CASES
    compile gcc any/requests.c program
    run -2 ftrail record --probe 'f handle n' ./program
    matches "$output" "build it with -g"
    run -0 ftrail record --probe 'f handl' ./program
    matches "$output" "no function 'handl' can be probed \(did you mean handle"
    run -0 ftrail record --probe 'f libnone:handle' --probe 'f han*' --probe 'p libc:qsort' ./program
    matches "$output" "'libnone:handle' can be probed.*no glob.*program itself calls"
}

@test "probes are ordinary events: in a graph, with triggers, and in exports" {
    compile gcc any/requests.c program
    pin
    ftrail record -p function_graph -g handle --probe 'f check n=$arg1:s32' -R 'traceoff if n == 2' --probe 'r check $retval:s32' ./program
    equal "$(graph | sed -E 's/\([a-z]+\+[^)]*\) //')" 'handle() {
  check() {
    /* check__entry: n=0 */
    /* r_check_0: arg1=-22 */
  }
}
handle() {
  check() {
    /* check__entry: n=2 */'
    equal "$(ftrail export -F jsonl -o - | grep -c '"field_n":2')" 1
    ftrail record --probe 'f handle id=+0($arg1):s32 n=$arg3:s32' ./program
    matches "$(ftrail export -F jsonl -o -)" '"field_id":1,"field_n":0,.*"field_id":"\(fault\)","field_n":2,'
}

@test "stat counts a probe" {
    SITES='' compile gcc any/requests.c program -g
    run -0 --separate-stderr ftrail stat -x, --probe 'f check n' -f 'n > 0' --probe 'r:done handle' ./program
    equal "$stderr" $'1,fprobes:check__entry\n2,kprobes:done'
}

has_record() {
    [[ $(ftrail get trace) == *"$1"* ]]
}

@test "dynamic_events defines, lists and removes probes in a running program" {
    SITES='' with_events gcc server -g "$ROOT/examples/server/server.c"
    gcc -O2 "$ROOT/examples/server/client.c" -o client
    start_busy_server
    ftrail set dynamic_events 'p:asked carry_out request->key  # a comment'
    ftrail set -a dynamic_events 'r:mine/answered carry_out $retval:s32'
    equal "$(ftrail get dynamic_events)" $'p:kprobes/asked carry_out key=request->key\nr:mine/answered carry_out arg1=$retval:s32'
    matches "$(ftrail get events/kprobes/asked/format)" "__data_loc char\[\] key;"
    run -1 ftrail set -a dynamic_events 'p:asked carry_out $arg1'
    matches "$output" "exists already, with other fields"
    run -1 ftrail set -a dynamic_events 'p no_such_function'
    matches "$(ftrail get error_log)" "no function 'no_such_function'"

    ftrail set set_event asked mine:answered
    wait_until has_record 'key="key'
    wait_until has_record 'arg1=200'
    run -1 ftrail set -a dynamic_events -:asked
    matches "$output" "is in use"
    ftrail set set_event
    ftrail set -a dynamic_events -:asked
    lacks asked ftrail get available_events
    has_record 'key="key'

    ftrail set -a dynamic_events 'p:asked carry_out request->verb'
    ftrail set events/kprobes/asked/enable 1
    wait_until has_record 'verb='
    ftrail reset
    lacks . ftrail get dynamic_events
    server_is_well
}

@test "funcgraph-retval" {
    compile gcc any/requests.c program
    pin
    ftrail record -O funcgraph-retval -g handle ./program
    equal "$(texts)" 'handle() {
  check(); /* = -22 */
} /* handle = 0x4e */
handle() {
  check(); /* = 0x6 */
} /* handle = 0x6a */'
    matches "$(texts -O funcgraph-retval-hex)" "check\(\); /\* = 0xffffffea \*/"
    run ! grep = <(texts -O nofuncgraph-retval)
    matches "$(ftrail export -F jsonl -o -)" '"result":"0x6a"'
    ftrail report >report.txt
    ftrail report report.txt | diff report.txt -
}

@test "probes and return values do no harm where stacks unwind or switch" {
    local source
    for source in exceptions.cpp longjmp.c coroutines.c signals.c registers.c forks.c confined.c; do
        echo "$source"
        compile gcc "safety/$source" program
        ./program >plain.out 2>/dev/null
        local flags=() name
        while read -r name; do
            flags+=(--probe "p:in${#flags[@]} $name \$arg1 $(scaled %si '+0($arg1) +0($arg2):string')" --probe "r:out${#flags[@]} $name %ax \$arg1")
        done < <(ftrail list --functions ./program | grep -xE '\w+' | head -30)
        ftrail record --flight "${flags[@]}" ./program 2>/dev/null | diff plain.out -
        ftrail record --flight -O funcgraph-retval ./program 2>/dev/null | diff plain.out -
    done
}
