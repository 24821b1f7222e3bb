#!/usr/bin/env bats
# How probes show each kind of value, and how they read memory.
# shellcheck disable=SC2016,SC2154

load helpers

# probed DEFINITION [FLAG]... -- ARGUMENT...: the arguments of each record.
probed() {
    ftrail record --probe "$@" >traced.out 2>traced.err || fail "$(<traced.err)" || return
    texts | sed -E 's/^[^ ]*: \([^)]*\) *//'
}

fields() {
    ftrail export -F jsonl -o - | grep -oP '"field_(?!__)\K[^"]*":("[^"]*"|[^,}]*)' | xargs -d'\n'
}

@test "enums, bools and C strings have their own forms, in text, filters and exports" {
    compile gcc values/orders.cpp program -g -O0
    equal "$(probed 'f place $arg*' ./program)" 'kind=Sell is_urgent=true note="now"
kind=Cancel is_urgent=false note=NULL
kind=0x9 is_urgent=false note=""'
    equal "$(fields)" 'kind":"Sell" is_urgent":true note":"now" kind":"Cancel" is_urgent":false note":"NULL" kind":9 is_urgent":false note":""'
    local filter
    for filter in 'kind == Cancel' 'kind < "Buy"' 'kind == -1' 'is_urgent == false && kind != 9'; do
        equal "$(probed 'f place kind is_urgent' -f "$filter" ./program)" 'kind=Cancel is_urgent=false'
    done
    run -2 ftrail record --probe 'f place kind' -f 'kind == Hold' ./program
    matches "$output" 'no value of this name'
    matches "$(probed 'f place kind:s8 is_urgent:u8 note:x64 text=note:string' -f 'kind < 0' ./program)" \
        '^kind=-1 is_urgent=0 note=0x0 text=\(fault\)$'
    equal "$(probed 'f place %di:s8{LOW=-1,HIGH=1} %si:bool' ./program | head -1)" 'arg1=HIGH arg2=true'
}

@test "a struct by value has a field for each member" {
    local compiler
    for compiler in gcc clang; do
        compile "$compiler" values/orders.cpp program -g -O0 -std=c++17
        equal "$(probed 'r move $arg* $retval' -f 'box_corner_y == -2' ./program)" \
            'box={corner={x=0.5, y=-2}, is_open=true, kind=Buy, either=?} steps=3 arg7={x=1.5, y=1}'
        matches "$(<traced.err)" 'leaves out box.either of move \(a union cannot be fetched whole\)'
    done
    equal "$(fields)" 'box_corner_x":0.5 box_corner_y":-2 box_is_open":true box_kind":"Buy" steps":3 arg7_x":1.5 arg7_y":1'
    equal "$(probed 'f move box.either.letter:char box.corner y=$arg1>>32:s32' ./program)" "letter='a' corner={x=0.5, y=-2} y=-2"
}

@test "text and arrays that have a count" {
    compile gcc values/orders.cpp program -g -O0
    matches "$(probed 'f program:write bytes:char[length] view text numbers:s16[length] most=bytes:string[\2]' ./program)" \
        '^bytes="abc" view="view" text="a\\x00b" numbers=\{1,-2,3\} most="ab"
bytes=\(fault\) view="" text="x{1020}\.\.\." numbers=\(fault\) most="ab"$'
    equal "$(probed 'f program:write +1(%di):char[%si:s32]' ./program | head -1)" 'arg1="bcd"'
    local definition cause
    while IFS='|' read -r definition cause; do
        run -2 ftrail record --probe "f program:write $definition" ./program
        matches "$output" "$cause"
    done <<'CASES'
bytes:char[view]|A count is an integer
bytes:char[nothing]|neither a parameter nor a global
length:char[length]|neither a pointer nor an array
length:bool|not a bool
%di:char[%xmm0]|Invalid array size
%di:char[%si:f32]|A count has a type
%di>>64|A shift is from 0 to 63
$stack1>>8|Only a register can be shifted
%di:u8{A}|NAME=NUMBER
%di:u8{A=1|not closed
a.b=%di a_b=%si|already used
CASES
}

@test "thread-local variables of the program and of libraries" {
    local flags
    for flags in "gcc" "clang -ftls-model=initial-exec" "gcc -mtls-dialect=gnu2"; do
        echo "$flags"
        mkdir -p first second
        # shellcheck disable=SC2086
        {
            $flags -g -shared -fPIC -DLIBRARY=10 "$ROOT/tests/values/thread_locals.c" -o first/libstep.so
            $flags -g -shared -fPIC -DLIBRARY=20 "$ROOT/tests/values/thread_locals.c" -o second/libstep.so
        }
        compile "${flags%% *}" values/thread_locals.c program -g -O0 -pthread
        # A thread has no copy before its first call, and the main thread then still has that of the unloaded library.
        equal "$(probed "f $PWD/first/libstep.so:step given cleared" ./program first/libstep.so second/libstep.so | uniq | xargs)" \
            "$(for n in 10 10 20 20; do
                echo "given=$n cleared={zero=0, name=NULL} given=$((n + 1)) cleared={zero=$n, name=set}"
            done | xargs)"
    done
    equal "$(probed 'f descend depth label error=@errno:s32' ./program first/libstep.so | xargs)" \
        'depth=5 label=main error=40 depth=6 label=rain error=41 depth=5 label=main error=40 depth=6 label=rain error=41'
}

@test "a probe of a call into libc reads libc's variables, and not the caller's" {
    compile gcc values/thread_locals.c program -g -O0 -pthread
    gcc -g -shared -fPIC -DLIBRARY=10 "$ROOT/tests/values/thread_locals.c" -o libstep.so
    local libc entry offset
    libc=$(ldd program | awk '/libc\.so/ { print $3 }')
    entry=$(readelf -h "$libc" | awk '/Entry/ { print $4 }')
    offset=$(readelf -W --dyn-syms "$libc" | awk '$8 ~ /^errno@/ { print $2 }')
    matches "$(probed "f pthread_join entry=@+24 by_name=@errno:s32 by_offset=+0x$offset(\$tls):s32" ./program ./libstep.so |
        head -1)" "^entry=$entry by_name=([1-9][0-9]*) by_offset=\\1$"
}

# reads PLACE DEFINITION: how many system calls 20 records take. Their text is left in the file "records".
reads() {
    # LeakSanitizer cannot run under ptrace.
    ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 strace -f -o calls -e trace=process_vm_readv -e signal=none \
        ftrail record --probe "f visit $2" ./program "$1" 20 >/dev/null 2>&1
    texts | sed -E 's/^[^ ]*: \([^)]*\) *//' | uniq -c | xargs >records
    grep -c 'process_vm_readv(' calls || true
}

@test "memory that is sure takes no system call, a constant one in all, and a chain one once it can be guessed" {
    needs strace
    compile gcc values/memory.c program -g -O0 -pthread
    local place chain='node->id node->name second=node->next->id last=node->next->name text other'
    local right='20 id=1 name=text second=2 last=second text=text other=literal'
    # The first record has nothing to go by.
    for place in stack:1 tls:1 static:21 threads:22 together:21 moving:22 scattered:41; do
        echo "$place"
        equal "$(reads "${place%:*}" "$chain")" "${place#*:}"
        equal "$(<records)" "$right"
    done
    equal "$(reads scattered 'node->id node->next text other')" 20
    equal "$(reads in_turn 'node->next->id')" 22
}

@test "memory that the program has protected or given back is a fault, even if it did so unseen" {
    local faults='id=(fault) text=(fault) other="end"'
    compile gcc values/memory.c program -g -O0 -pthread -DUNSEEN
    equal "$(probed 'f visit node->id text other' ./program guards | uniq -c | xargs -d'\n')" "      4 $faults"
    equal "$(probed 'f visit node->id text other' ./program gone | uniq -c | xargs -d'\n')" "      5 $faults"
    probed 'f visit text' ./program flickering 4000 >records
    equal "$(grep -cxE 'text=("constant"|\(fault\))' records)" 4000
}

@test "a constant that the program rewrites has its new value" {
    local way
    for way in INSTRUCTION NUMBER LOOKUP IMPORT; do
        echo "$way"
        compile gcc values/memory.c program -g -O0 -pthread "-DBY_$way"
        equal "$(probed 'f visit text' ./program rewritten | xargs)" 'text=constant text=aonstant text=bonstant'
    done
}

@test "under a seccomp filter, memory is read only in a way that the filter allows" {
    local probe='f visit text node->id'
    compile gcc values/memory.c program -g -O0 -pthread
    ./program allowed || skip "needs seccomp"
    equal "$(probed "$probe" ./program allowed)" 'text="text" id=(fault)'
    equal "$(probed "$probe" ./program refused)" 'text="text" id=(fault)'
    equal "$(probed "$probe" ./program fatal)" 'text=(fault) id=(fault)'
    compile gcc values/memory.c program -g -O0 -pthread -DFILTER_BY_INSTRUCTION
    equal "$(probed "$probe" ./program fatal)" 'text=(fault) id=(fault)'
}

is_traced() {
    [[ $(ftrail get trace) == *"$1"* ]]
}

@test "memory that the program protected before there was a probe is a fault" {
    compile gcc values/memory.c program -g -O0 -pthread
    ftrail run ./program early >traced.out 3>&- &
    wait_until grep -q ready traced.out
    ftrail set dynamic_events 'f:late visit node->id text other'
    ftrail set set_event late
    wait_until is_traced 'id=(fault) text=(fault) other="end"'
    touch finish
    wait $!
}

# in_graph FLAG...: the calls that have values, in a recording of ./program.
in_graph() {
    ftrail record "$@" ./program abcdef >traced.out 2>traced.err || fail "$(<traced.err)" || return
    ftrail report -O nocontext-info 2>report.err | sed -nE 's/^ *([^#]*=.*)/\1/p'
}

@test "characters that come with a length end there" {
    compile gcc values/texts.c program -g -O0 -fno-builtin
    equal "$(in_graph --args 'take_*' --args repeat --args shorten)" 'take_key(key="ab", key_len=2);
take_key(key="abcdef", key_len=-1);
take_key(key=NULL, key_len=0);
take_word(word="abc", len=3);
repeat(text="abcdef", count=2);
shorten(path="abcdef", length=2);'
    equal "$(probed 'r take_word word whole=word:string' ./program abcdef)" 'word="abc" whole="abcdef"'
    equal "$(in_graph --libcalls -O funcgraph-args -l 'fwrite*' -l 'strn*' | sed 's/stream=0x[0-9a-f]*/stream/')" \
        'fwrite [libc](buffer="abcd", size=2, count=2, stream); /* = 2 */
strncmp [libc](first="ab", second="ab", most=2); /* = 0 */
strnlen [libc](string="abcdef", most=18446744073709551614); /* = 6 */'
    equal "$(probed 'r take_word +0($arg1):char[$arg2*$arg2]' ./program abcdefghijkl)" 'arg1="abcdefghi"'
    run -2 ftrail record --probe 'f take_word %di:char[%si*%dx]' ./program
    matches "$output" 'argument registers can be multiplied'
}

@test "a constant or a null pointer is not marked as stale" {
    compile gcc values/texts.c program -g -O2
    equal "$(in_graph --args choose)" 'choose(first="literal", second="abcdef" [may be stale: second]); /* = "literal" */
choose(first=NULL, second="abcdef" [may be stale: second]); /* = "abcdef" [may be stale: retval] */
choose(first=NULL, second="other"); /* = NULL */'
    equal "$(ftrail export -F jsonl -o - 2>/dev/null | grep -o '[a-z_]*may_be_stale":"[^"]*' | cut -d'"' -f3 | xargs)" 'second second retval'
    equal "$(probed 'f choose second first' ./program abcdef)" 'second="abcdef" first="literal" [may be stale: second]
second="abcdef" first=NULL [may be stale: second]
second="other" first=NULL'
    equal "$(probed 'f choose first' -f 'first == "literal" && first ~ "*al"' ./program abcdef)" 'first="literal"'
    equal "$(fields)" 'first":"literal"'
}

@test "parameters that the optimiser has left in their places" {
    compile gcc values/places.c program -g -O2 -flto
    equal "$(in_graph --args split --args 'many*' | sed 's/^many[^(]*/many/')" 'split(size=2, other=7); /* = 7 */
many(constant=?, a=2, b=2, c=2, d=2, e=2, f=2, last=9);'
    compile clang values/places.c program -g -O2
    equal "$(in_graph --args ignore --args skip --args widen)" 'ignore(unused=3, used=4);
skip(triple={a=2, b=5, c=6}, used=2);
widen(unused=?, kept=5);'
    # Its caller need not have filled in a struct that it never reads.
    local kind
    for kind in f r; do
        matches "$(probed "$kind drop triple.b" ./program)" '^b=-?[0-9]+ \[may be stale: b\]$'
    done
}
