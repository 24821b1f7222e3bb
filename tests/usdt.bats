#!/usr/bin/env bats
# The USDT probes that programs have already, and Python's functions in the graph.
# shellcheck disable=SC2016

load helpers

PYTHON=/usr/bin/python3

setup_file() {
    gcc -E -include sys/sdt.h -xc /dev/null >/dev/null 2>&1 || skip "sys/sdt.h is not installed"
    cd "$BATS_FILE_TMPDIR" || return
    SITES='' compile gcc usdt/puppet.c puppet
    SITES='' compile gcc usdt/puppet.c plugin.so -DPLUGIN -shared -fPIC
    SITES='' compile gcc usdt/values.c values
    SITES='' compile gcc usdt/corners.c corners "$ROOT/tests/usdt/corners.S"
}

# The events alone, whether or not they lie in a graph.
events() {
    read_through sed -nE 's|^ */\* (.*) \*/$|\1|; s/ +$//; /^[a-z_0-9]+:/p' -- report -O nocontext-info "$@" 2>/dev/null
}

# start_puppet [COMMAND]...: its pid is $puppet.
start_puppet() {
    ln -s "$BATS_FILE_TMPDIR"/{puppet,plugin.so} .
    mkfifo orders answers
    "$@" ./puppet <orders >answers 3>&- &
    puppet=$!
    started+=("$puppet")
    exec {orders}>orders {answers}<answers
}

# tell WORD ANSWER
tell() {
    local answer
    echo "$1" >&"$orders"
    read -r -t 20 -u "$answers" answer
    equal "$answer" "$2"
}

# The events that the live trail has got since the last call.
taken() {
    events -t default
    ftrail set trace
}

has_events() {
    [[ $(events -t default) == site* ]]
}

# code_is_as_linked PID FILE
code_is_as_linked() {
    local start end offset
    read -r start end offset < <(awk -v file="$(realpath "$2")" '$2 ~ /x/ && $6 == file { sub(/-/, " "); print $1, $2, $4 }' "/proc/$1/maps")
    cmp <(dd if="/proc/$1/mem" bs=4096 skip=$((0x$start / 4096)) count=$(((0x$end - 0x$start) / 4096)) status=none) \
        <(dd if="$2" bs=4096 skip=$((0x$offset / 4096)) count=$(((0x$end - 0x$start) / 4096)) status=none)
}

needs_python() {
    [[ $(ftrail list "$PYTHON" 2>&1) == *function__entry* ]] || skip "$PYTHON has no probes of its functions"
}

# start_python SCRIPT [COMMAND]...: its pid is $python.
start_python() {
    mkfifo orders
    "${@:2}" "$PYTHON" -IS "$ROOT/tests/usdt/$1" serve <orders >answers 3>&- &
    python=$!
    started+=("$python")
    exec {orders}>orders
}

# The calls of tests/usdt/calls.py, as a graph of those alone.
python_graph() {
    calls "$@" 2>/dev/null | awk '
        { while (open[$1] && depths[$1, open[$1]] >= $2) open[$1]-- }
        /\[calls\.py\]$/ { printf "%*s%s\n", 2 * open[$1], "", $3; depths[$1, ++open[$1]] = $2 }'
}

@test "arguments are those that were passed, from GCC and Clang, beside function tracing and without" {
    local variant tracer
    for variant in {gcc,clang}\ -O{0,2} "gcc -O2 -no-pie -fno-pie -masm=intel" "clang -O2 -masm=intel $SITES" \
        "gcc -O2 -fPIC $SITES"; do
        # shellcheck disable=SC2086
        $variant "$ROOT/tests/usdt/values.c" -o values
        for tracer in nop function_graph; do
            echo "$variant, $tracer"
            ftrail record -p "$tracer" -e sdt_shop ./values >expected 2>messages
            equal "$(events)" "$(sed 's/ $//' expected)"
            equal "$(wc -l <messages)" 1
        done
        equal "$(count tiny) $(count loops) $(count several)" "1 1 1"
        has_true_ends
    done
}

@test "sites at random instructions fire exactly, and change neither the program nor its graph" {
    local seed variants=("gcc -O2" "clang -O2 $SITES" "gcc -O0" "gcc -Os $SITES" "clang -O1") kind
    for ((seed = 0; seed < ${TEST_ROUNDS:-$(scaled 2 200)}; seed++)); do
        echo "seed $seed"
        ${variants[seed % 5]} -S "$ROOT/tests/usdt/maze.c"
        for kind in sites counters; do
            "$ROOT/tests/usdt/scatter.py" "$seed" $((5 + seed * 11 % 40)) "$kind" <maze.s |
                ${variants[seed % 5]%% *} -xassembler - -o "$kind"
        done
        ./counters >expected 2>counts
        ftrail record --lossless ./sites >/dev/null 2>&1
        calls | cut -d' ' -f2,3 >plain_calls
        ftrail record --lossless -p function_graph -e sdt_scatter ./sites 2>messages | diff - expected
        calls | cut -d' ' -f2,3 | grep -v '/[*]' | diff - plain_calls
        grep -oP 'sdt_scatter:site\d+(?= is not recorded)' messages >skipped || true
        (($(wc -l <skipped) * 5 < $(wc -l <counts)))
        diff <(ftrail report -O nocontext-info 2>/dev/null | grep -oP 'site\d+(?=:)' | sort | uniq -c |
            awk '{ print $1 ",sdt_scatter:" $2 }' | sort) <(grep -v '^0,' counts | grep -vwFf skipped | sort)
    done
}

@test "sites go on and off, and ftrail comes and goes, under threads that run them" {
    needs_ptrace
    gcc -O2 -S "$ROOT/tests/usdt/maze.c"
    "$ROOT/tests/usdt/scatter.py" 1 15 sites <maze.s | gcc -xassembler - -o sites
    in_background ./sites repeat >answers
    local pid=$! round
    wait_until test -s answers
    for ((round = 0; round < ${TEST_ROUNDS:-$(scaled 2 100)}; round++)); do
        ftrail attach -b 64 -p "$( ((round % 2)) && echo nop || echo function_graph)" -e 'site*[02468]' "$pid"
        ftrail set set_event
        ftrail set set_event sdt_scatter
        wait_until has_events
        ftrail set events/sdt_scatter/site20/enable 0
        ftrail detach "$pid"
        code_is_as_linked "$pid" sites
    done
    touch stop
    wait "$pid"
}

@test "a site keeps every register, the flags and the red zone, and reads any operand without a crash" {
    ftrail record -e sdt_corner:state,bad,can_fault "$BATS_FILE_TMPDIR/corners" 2>messages
    equal "$(events | uniq -c | sed 's/^ *//')" "64 state: arg1=17 arg2=1 arg3=5894 arg4=5637 arg5=128 arg6=8
1 bad: arg1=(fault) arg2=? arg3=(fault) arg4=(fault) arg5=7
1 can_fault: arg1=1"
    matches "$(<messages)" "an argument of sdt_corner:bad at corners\+0x[0-9a-f]+ is recorded as \(fault\): it is in a variable"
}

@test "a site with no room is skipped, and every reader says so" {
    local note="sdt_corner:no_room is not recorded at corners\+0x[0-9a-f]+: there is no room for a jump beside it"
    run -0 ftrail record -e no_room "$BATS_FILE_TMPDIR/corners"
    matches "$output" "$note"
    matches "$(ftrail report 2>&1)" "$note"
    matches "$(ftrail stat -e no_room "$BATS_FILE_TMPDIR/corners" 2>&1)" "$note"
    matches "$(ftrail list --sites "$BATS_FILE_TMPDIR/corners" 2>&1)" "no_room +no_room\+0x10 +skipped: there is no room.*3 of these 4"
    lacks no_room ftrail record -e can_fault "$BATS_FILE_TMPDIR/corners"
    matches "$(ftrail record -O nomove-code -e can_fault "$BATS_FILE_TMPDIR/corners" 2>&1)" "not recorded.*move-code is off"
}

@test "list shows the probes of a program, a library and a live trail, and not ftrail's own notes again" {
    equal "$(ftrail list "$BATS_FILE_TMPDIR/plugin.so")" sdt_plugin:work
    equal "$(ftrail list --fields "$BATS_FILE_TMPDIR/values" | grep -A3 several)" "sdt_shop:several
    u32 __probe_faults
    s64 arg1
    s32 arg2"
    matches "$(ftrail list --format "$BATS_FILE_TMPDIR/values")" "field:float arg1;"
    ftrail run "$BATS_FILE_TMPDIR/puppet" </dev/null
    matches "$(ftrail list)" $'sdt_shop:close\nsdt_shop:order'
    matches "$(ftrail get available_events)" sdt_shop:order

    with_events gcc both shop_main.c shop_close.c -Dmain=shop_main "$BATS_FILE_TMPDIR/plugin.so" -Umain \
        -DPLUGIN "$ROOT/tests/usdt/puppet.c"
    equal "$(ftrail list both | grep sdt_)" sdt_plugin:work
}

@test "-e all leaves them out, and filters, triggers and stat take them" {
    ln -s "$BATS_FILE_TMPDIR/values" .
    run ftrail record -e all ./values
    equal "$(events)" ""
    ftrail record -e loop -f 'arg1 > 0 && arg2 == 0' -R 'stacktrace if arg1 == 2' ./values >/dev/null
    equal "$(events)" "loop: arg1=1 arg2=0"
    matches "$(texts)" "=> loops.*=> main"
    equal "$(ftrail stat -x, -e sdt_shop:several,loop ./values 2>&1 >/dev/null | sort)" $'3,sdt_shop:loop\n3,sdt_shop:several'
    run -2 ftrail record -e loop -f 'arg3 > 0' ./values
    matches "$output" "Field not found"
    matches "$(ftrail record -e sdt_shop:lop ./values 2>&1)" "did you mean sdt_shop:loop"
}

@test "a USDT probe can stand for the function in a probe" {
    ln -s "$BATS_FILE_TMPDIR/values" .
    ftrail record --probe 'p:text sdt_shop:tiny name=+0($arg1):string again=$arg1:string first=+0($arg1):char' \
        --probe 'p:all sdt_shop:reals $arg*' --probe 'p:far sdt_shop:twelve last=$arg12 odd=$arg11:x8 @shared_total:s32' \
        --probe 'p:each sdt_shop:several $arg1' -f 'arg1 < 0' ./values >expected
    equal "$(events | sed -E 's/\+0x[^)]*//')" "all: (reals) $(sed -n 's/^reals: //p' expected)
far: (twelve) last=12 odd=0x6f arg3=-70
each: (several) arg1=-128
each: (several) arg1=-7
text: (tiny) name=\"teapot\" again=\"teapot\" first='t'"
    local mistake
    for mistake in 'p sdt_shop:tiny $arg2|no such argument' 'r sdt_shop:tiny|has no return' \
        'p sdt_shop:reals $arg1:f64|another size' 'p sdt_shop:reals $farg1|counts all' 'p sdt_shop:tin $arg*|No known file'; do
        run -2 ftrail record --probe "${mistake%|*}" ./values
        matches "$output" "${mistake#*|}"
    done
    matches "$(ftrail record --probe 'p sdt_shop:tin' ./values 2>&1)" "no USDT probe 'sdt_shop:tin' .did you mean sdt_shop:tiny"
}

@test "notes are corrected by how far .stapsdt.base has moved" {
    "$ROOT/tests/usdt/move_notes.py" "$BATS_FILE_TMPDIR/puppet" puppet
    equal "$(echo fire | ftrail record -e sdt_shop:order ./puppet)" "order=1 close=0"
    equal "$(events | cut -d' ' -f1,2)" $'order: arg1=1\norder: arg1=-1'
}

@test "a recording touches only the probes that are on" {
    start_puppet ftrail record -e sdt_plugin
    tell fire "order=0 close=0"
    code_is_as_linked "$(pgrep -P "$puppet" -x puppet)" puppet
    exec {orders}>&-
    wait "$puppet"
}

@test "events and semaphores follow a live trail's settings, through dlclose and fork" {
    start_puppet ftrail run
    tell fire "order=0 close=0"
    ftrail set set_event sdt_shop:order
    tell fire "order=1 close=0"
    equal "$(taken | cut -d' ' -f1,2)" $'order: arg1=2\norder: arg1=-2'
    ftrail set set_event sdt_shop:close
    tell open "order=0 close=1 work=0"
    ftrail set events/sdt_plugin/enable 1
    tell fire "order=0 close=1 work=1"
    equal "$(taken)" $'close: arg1=3\nwork: arg1=3'
    tell close "order=0 close=1"
    tell open "order=0 close=1 work=1"
    ftrail set dynamic_events 'p:item sdt_shop:order name=$arg2:string'
    ftrail set set_event item
    tell fork "order=1 close=0 work=0"
    tell fire "order=1 close=0 work=0"
    equal "$(taken | sed 's/(.*) //')" $'item: name="tea"\nitem: name="cake"'
    ftrail set set_event
    tell fire "order=0 close=0 work=0"
    equal "$(taken)" ""
}

@test "a library's site has its jump only while it is on, and a write says if that takes an attach" {
    needs_ptrace
    start_puppet ftrail run
    rm plugin.so
    SITES='' compile gcc usdt/puppet.c plugin.so -DPLUGIN -DNEEDS_STOP -shared -fPIC
    matches "$(ftrail list --sites plugin.so)" "at start or attach$"
    tell open "order=0 close=0 work=0"
    code_is_as_linked "$puppet" plugin.so
    ftrail set events/enable 1
    matches "$(ftrail report -t default 2>&1)" "sdt_plugin:work is not recorded at plugin"
    ftrail set events/enable 0
    ftrail set trace
    run -1 ftrail set set_event sdt_plugin
    matches "$output" "process $puppet misses a USDT probe until 'ftrail attach'"
    tell fire "order=0 close=0 work=0"
    ftrail attach "$puppet"
    tell fire "order=0 close=0 work=1"
    equal "$(taken)" "work: arg1=2"
    ftrail set set_event
    tell fire "order=0 close=0 work=0"
    code_is_as_linked "$puppet" plugin.so
}

@test "attaching raises the semaphores, and detaching leaves no trace" {
    needs_ptrace
    start_puppet
    tell open "order=0 close=0 work=0"
    local round
    for round in 1 2; do
        ftrail attach -p function_graph -e 'sdt_*' "$puppet"
        tell fire "order=1 close=1 work=1"
        equal "$(taken | cut -d' ' -f1,2 | xargs)" "order: arg1=$round order: arg1=-$round close: arg1=$round work: arg1=$round"
        ftrail detach "$puppet"
        tell look "order=0 close=0 work=0"
        code_is_as_linked "$puppet" puppet
        code_is_as_linked "$puppet" plugin.so
    done
}

@test "the probes of libstdc++ see exceptions, which still arrive" {
    [[ $(ftrail list "$(g++ -print-file-name=libstdc++.so.6)" 2>&1) == *throw* ]] || skip "libstdc++ has no probes"
    echo 'int main() { for (int i = 0; i < 3; i++) try { try { throw i; } catch (int) { throw; } } catch (int) {} }' |
        g++ -xc++ - -o throws
    equal "$(ftrail stat -x, -e sdt_libstdcxx ./throws 2>&1 | sort | xargs)" \
        "3,sdt_libstdcxx:rethrow 3,sdt_libstdcxx:throw 6,sdt_libstdcxx:catch"
}

@test "Python's functions nest in the graph, among the interpreter's own" {
    needs_python
    ftrail record --python -g 'story:mod:calls.py' "$PYTHON" -IS "$ROOT/tests/usdt/calls.py" >expected
    equal "$(python_graph)" "$(<expected)"
    matches "$(calls | cut -d' ' -f3 | xargs)" "story .*_PyEval_EvalFrameDefault .*key "
    has_true_ends
    matches "$(ftrail export -F folded 2>/dev/null)" 'story \[calls.py\];outer \[calls.py\];inner \[calls.py\] [0-9]'
    run ftrail symbolize
    [[ $output != *calls.py* ]]
}

@test "globs, depths and threads apply to Python's functions" {
    needs_python
    local script=("$PYTHON" -IS "$ROOT/tests/usdt/calls.py")
    ftrail record -O python -l ':mod:calls.py' -n outer --max-graph-depth 4 "${script[@]}" >/dev/null
    equal "$(python_graph | sed -n '/^  story/,/^    fails/p' | xargs -d'\n' printf '%s,')" \
        "  story,    inner,    inner,    countdown,      countdown,    fails,"
    ftrail record --python -l ':mod:calls.py' "${script[@]}" threads
    equal "$(count 'inner [calls.py]')" 4000
    equal "$(python_graph | LC_ALL=C sort -u | xargs -d'\n' printf '%s,')" "    inner,  Pause,  outer,  threads,<module>,work,"
    ftrail record --probe 'p:entry sdt_python:function__entry name=+0($arg2):string' -f 'name == "key"' "${script[@]}" >/dev/null
    equal "$(events | grep -c 'name="key"')" 2
}

@test "an attach in the middle of Python's calls records the later ones, and a detach restores the interpreter" {
    needs_python
    needs_ptrace
    start_python calls.py
    local pid=$python
    wait_until grep -q ready answers
    ftrail attach -p function_graph --python -l ':mod:calls.py' "$pid"
    echo >&"$orders"
    wait_until grep -q served answers
    ftrail detach "$pid"
    code_is_as_linked "$pid" "$PYTHON"
    equal "$(python_graph -t default)" $'outer\n  inner\n  inner\nwaits'
    exec {orders}>&-
    wait "$pid"
}

@test "the instance that asks for Python's functions gets them, though another traced functions first" {
    needs_python
    ftrail run "$PYTHON" -V >/dev/null
    ftrail set instances a
    ftrail set instances/a/set_ftrace_filter Py_RunMain
    ftrail set instances/a/current_tracer function_graph
    ftrail run -p function_graph --python -l ':mod:calls.py' "$PYTHON" -IS "$ROOT/tests/usdt/calls.py" >/dev/null
    matches "$(python_graph -t default)" story
    run -1 ftrail set instances/a/options/python 1
    matches "$output" "one instance at a time can use .*python"
}

@test "it says so if the interpreter has no probes, or if there is no interpreter" {
    echo 'void _PyEval_EvalFrameDefault(void) {} int main(void) {}' | gcc -xc - -rdynamic -o python9
    matches "$(ftrail record --python ./python9 2>&1)" "Python functions of python9 were not traced: it lacks the probes"
    matches "$(ftrail record --python "$BATS_FILE_TMPDIR/values" 2>&1)" "no Python function was recorded"
}

@test "a hist trigger counts a probe by its string, with no records" {
    needs_python
    ftrail record -e '!function__entry' -R 'hist:keys=funcname if funcname == "fib"' \
        "$PYTHON" -ISc 'exec("def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)"); fib(15)' 2>said
    matches "$(<said)" $'\n\\{ funcname: fib +} hitcount: +1973\n.*ftrail: 1 histogram, 0 records lost'
}

@test "switching function__entry on while Python specialises an instruction leaves that instruction right" {
    needs_python
    needs_ptrace
    local way
    for way in run attach; do
        mkdir "$way" && cd "$way"
        if [[ $way == run ]]; then start_python specialises.py ftrail run; else start_python specialises.py; fi
        wait_until grep -q specialising answers
        if [[ $way == run ]]; then ftrail set set_event function__entry; else ftrail attach "$python"; fi
        echo >&"$orders"
        wait "$python"
        equal "$(<answers)" $'specialising\n299'
        matches "$(taken)" '^function__entry: .*funcname="afterwards"'
    done
}

@test "switching Python's functions on while the interpreter is idle records its very next call" {
    needs_python
    start_python calls.py ftrail run
    wait_until grep -q ready answers
    wait_until grep -q '^0 ' "/proc/$python/syscall"
    ftrail set set_event function__entry
    echo >&"$orders"
    wait_until grep -q served answers
    equal "$(taken | grep -oP 'funcname="\K\w+' | xargs)" "outer inner inner waits"
    exec {orders}>&-
    wait "$python"
}
