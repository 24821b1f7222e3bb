#!/usr/bin/env bats
# How functions and modules are named, and found by their names.
# shellcheck disable=SC2016,SC2153,SC2154

load helpers

# probed DEFINITION PROGRAM: the arguments of each record.
probed() {
    ftrail record --probe "$1" "$2" 2>traced.err || fail "$(<traced.err)"
    texts | sed -n 's/^[^=]* \([a-z]*=\)/\1/p' | xargs
}

# The calls of all functions together.
total() {
    read_through awk -F '"calls": ' 'NF > 1 { sum += $2 } END { print sum + 0 }' -- profile --json "$@" 2>/dev/null
}

# The names in a table for people.
shown() {
    read_through sed -E '1d; s/.* [num]?s  //' -- profile "$@" 2>/dev/null | LC_ALL=C sort
}

build_doors() {
    needs ld.lld
    compile clang names/doors.c doors -ffunction-sections -fuse-ld=lld -Wl,--icf=all
}

# Does to PROGRAM what Fedora does: the functions that are not dynamic go into .gnu_debugdata.
strip_to_debugdata() {
    nm -D --format=just-symbols --defined-only "$1" | sort >dynamic.txt
    nm --format=just-symbols --defined-only "$1" | sort | comm -13 dynamic.txt - >kept.txt
    objcopy --only-keep-debug "$1" mini
    objcopy -S --keep-symbols=kept.txt mini
    xz -f "${@:2}" mini
    objcopy --strip-all --add-section .gnu_debugdata=mini.xz "$1"
}

@test "folded functions answer to each name, and are said to share code" {
    build_doors
    local name flag
    for name in open_door shut_door 'shut_*'; do
        run -0 ftrail record -l "$name" ./doors
        matches "$output" "open_door shares its code with shut_door, so a filter"
        equal "$(count open_door) $(total)" "10 10"
    done
    run -0 ftrail record -n shut_door ./doors
    matches "$output" "shares its code"
    equal "$(count open_door)" 0
    equal "$(probed 'f shut_door times=$arg1:s32' ./doors)" "times=1$(printf ' times=2%.0s' {1..9})"
    matches "$(<traced.err)" "shares its code"
    run -0 ftrail record -l '*_door' ./doors
    [[ $output != *shares* ]]
    for flag in report profile "export --format jsonl"; do
        # shellcheck disable=SC2086
        run -0 --separate-stderr ftrail $flag --function shut_door
        matches "$stderr" "open_door shares its code with shut_door, so its calls include theirs"
    done
    equal "$(shown --only shut_door)" "open_door  (shares code with shut_door)"
    equal "$(ftrail profile --json | jq -r '.[0].shares_code_with')" shut_door
    matches "$(ftrail list --functions doors)" $'\n# open_door shares its code with shut_door$'
}

@test "an internal alias selects its function, without a word" {
    build_doors
    run -0 ftrail record -l __libc_knock ./doors
    [[ $output != *shares* ]]
    run -0 ftrail profile
    [[ $output != *shares* ]]
    equal "$(count knock) $(total)" "1 1"
}

@test "a folded function is not taken for an internal name" {
    needs ld.lld
    compile clang names/doors.c doors -ffunction-sections -fuse-ld=lld -Wl,--icf=all -Dopen_door=door -Dshut_door=_back_door
    ftrail record ./doors
    equal "$(shown --only door)" "door  (shares code with _back_door)"
}

@test "the usual alias names a function, and internal ones are not mentioned" {
    echo 'OLD { }; NEW { global: root; rootf64; } OLD;' >versions.map
    echo '#define ALIAS(name, ...) void name(void) __attribute__((alias("__root"), used, __VA_ARGS__))
          static void __root(void) {} static ALIAS(__GI___root); static ALIAS(__rootf64); static ALIAS(__root_compat);
          ALIAS(rootf64, weak); ALIAS(root, weak); ALIAS(old); __asm__(".symver old, rt@OLD, remove");' >root.c
    gcc "$SITES" -shared -fPIC -Wl,--version-script=versions.map root.c -o libroot.so
    echo 'void root(void); int main(void) { root(); }' | gcc -x c - -o user -L. -lroot -Wl,-rpath,"$PWD"
    ftrail record ./user
    matches "$(ftrail profile --json --only root | jq -r '.[0] | .function + ": " + .shares_code_with')" \
        '^root( \[libroot\])?: (rootf64; rt@OLD|rt@OLD; rootf64)$'
    strip libroot.so
    ftrail record ./user
    matches "$(shown --only root)" '^root \[libroot\] '
}

@test "a live trail takes any name of a function" {
    build_doors
    ftrail run ./doors
    ftrail set set_ftrace_filter shut_door
    equal "$(ftrail get set_ftrace_filter)" open_door
    ftrail set current_tracer function_graph
    ftrail run ./doors
    equal "$(count open_door -t default) $(total -t default)" "10 10"
}

@test "names of any length are matched whole, and kept apart" {
    local cells name calls
    # Past libiberty's limit for a symbol, past 4 KB, and past its limit for a list of arguments.
    for cells in 100 400 3000; do
        compile gcc names/long_names.cpp long -DCELLS=$cells
        ftrail record -l 'grid::*::step' ./long
        equal "$(ftrail profile --json | jq -c '[.[].calls] | sort')" "[1,1,2]"
        ((cells > 1000)) || matches "$(ftrail profile --csv -s calls -n 1)" "<$((cells - 1))>, grid::inlet>::step\",2,"
        name=$(shown | head -n 1)
        matches "$(shown | xargs)" '^(grid::solver<...>::step#[0-9a-f]{6} ){2}grid::solver<int>::step$'
        calls=$(total --only "$name")
        matches "$calls" '^[12]$'
        ftrail record -l "$name" ./long
        equal "$(total)" "$calls"
        equal "$(probed 'f grid::solver<...>::step turns=$arg1:s32' ./long)" "turns=1 turns=2 turns=2 turns=3"
        ((cells < 1000)) || continue
        ftrail record -l '*grid::inlet>::step' ./long
        equal "$(total)" 2
    done
}

@test "a symbol that unfolds without end neither hangs nor crashes the program" {
    local symbol=_ZN4grid4stepI1PIiiE digit
    for digit in {2..9} {A..Z} 1{0..9}; do
        symbol+="S1_IS${digit}_S${digit}_E"
    done
    printf 'void f(void) __asm__("%s"); void g(void) __asm__("_Z1gI%siEvv");
        void f(void) {} void g(void) {} int main(void) { f(); g(); }' "${symbol}EEvv" "$(printf 'P%.0s' {1..50000})" >deep.c
    gcc "$SITES" deep.c -o deep
    ftrail record -l 'grid::*' -l 'g<*' ./deep
    equal "$(total)" 2
}

@test "an ABI tag may be left out" {
    compile gcc names/labels.cpp labels -O0 -g
    local name
    for name in shop::label '*::label' 'shop::label[abi:cxx11]'; do
        ftrail record -l "$name" ./labels
        equal "$(count 'shop::label[abi:cxx11]') $(total)" "1 1"
    done
    ftrail record -l 'shop::*' ./labels
    equal "$(total --function shop::label) $(total --only shop::label)" "1 1"
    equal "$(probed 'f shop::label width' ./labels)" width=5
}

@test "tables shorten C++ names, keep them apart, and print what filters and probes take" {
    compile gcc names/labels.cpp labels
    ftrail record -l 'shop::*' ./labels
    equal "$(shown)" 'shop::keep<std::map<int, int, std::greater<int>>>
shop::keep<std::map<std::string, std::vector<int>>>
shop::keep<std::tuple<int*, std::default_delete<int>>>
shop::keep<std::unique_ptr<std::wstring>>
shop::label
shop::price
shop::price[abi:v2]'
    equal "$(shown --full-names)" "$(ftrail profile --json | jq -r '.[].function' | LC_ALL=C sort)"
    matches "$(shown --full-names)" 'std::__cxx11::basic_string<char, std::char_traits<char>'
    local name='shop::keep<std::map<std::string, std::vector<int>>>'
    equal "$(shown --slowest "$name" | wc -l) $(total --only "$name") $(total --only '*std::string*')" "1 1 1"
    equal "$(probed "f $name count=\$arg1:s32" ./labels)" count=11
    while read -r name; do
        ftrail record -l "$name" ./labels
        matches "$(total)" '^[12]$'
        grep -qxF "${name/\[abi:v2\]/}" <(shown)
    done < <(ftrail record -l 'shop::*' ./labels && shown)
}

@test "in readers, a name with a star in it wins over the glob" {
    echo 'template <class T> void pass() {} int main() { pass<int *&>(); pass<int &>(); pass<int &>(); }' >pass.cpp
    g++ "$SITES" pass.cpp -o pass
    ftrail record ./pass
    local flag
    for flag in --only --function; do
        equal "$(total $flag 'pass<int*&>') $(total $flag 'pass<in*&>')" "1 3"
    done
}

@test "--diff pairs a function whose suffix has changed" {
    needs ld.lld
    local start
    for start in 1 2; do
        compile clang names/stepper.c stepper "$ROOT/tests/names/driver.c" -flto=thin -fuse-ld=lld -DSTART=$start
        ftrail record -o $start.trail -l step ./stepper
    done
    [[ $(shown --full-names 1.trail) != "$(shown --full-names 2.trail)" ]]
    equal "$(ftrail profile --json --diff 1.trail 2.trail | jq -c 'map([.function, .calls, .calls_change])')" '[["step",2,0]]'
}

@test "--diff pairs unnamed functions only within one build" {
    local id rows='map([(.function | sub("0x[0-9a-f]+"; "N")), .calls, .calls_change] | select(.[1] == 9 or .[2] == -9)) | sort'
    for id in sha1 none; do
        compile gcc names/doors.c doors -s -Wl,--build-id=$id
        ftrail record -o old.trail ./doors
        ftrail record -o same.trail ./doors
        # The same addresses, in another build.
        compile gcc names/doors.c doors -s -Wl,--build-id=$id -Wl,-z,stack-size=1000000
        ftrail record -o new.trail ./doors
        run -0 --separate-stderr ftrail profile --json --diff old.trail same.trail
        equal "$(jq -c "$rows" <<<"$output")" '[["doors+N",9,0]]'
        # What both runs lack is said once.
        [[ $stderr != *"not compared"* && -z $(sort <<<"$stderr" | uniq -d) ]]
        run -0 --separate-stderr ftrail profile --json --diff old.trail new.trail
        equal "$(jq -c "$rows" <<<"$output")" '[["doors+N",9,9],["doors+N [old build]",0,-9]]'
        matches "$stderr" "without a symbol are not compared"
    done
}

@test "a suffix that only renames may be left out, also by a probe" {
    needs ld.lld
    compile clang names/stepper.c new "$ROOT/tests/names/driver.c" -flto=thin -fuse-ld=lld
    matches "$(ftrail list --functions new)" 'step\.llvm\.[0-9]+'
    ftrail record -l step ./new
    equal "$(total)" 2
    equal "$(probed 'f step distance=$arg1:s32' ./new)" "distance=1 distance=2"
}

@test "a symbol's version is a suffix" {
    echo 'OLD { }; NEW { } OLD;' >versions.map
    echo '__asm__(".symver a, _ZN4door4lockEv@OLD, remove"); void a(void) {}
          __asm__(".symver b, _ZN4door4lockEv@@NEW, remove"); void b(void) {}' >lock.c
    gcc "$SITES" -shared -fPIC -Wl,--version-script=versions.map lock.c -o liblock.so
    echo 'namespace door { void lock(); } int main() { door::lock(); }' >user.cpp
    g++ user.cpp -o user -L. -llock -Wl,-rpath,"$PWD"
    ftrail record -l door::lock ./user
    equal "$(count 'door::lock@@NEW [liblock]')" 1
}

@test ".gnu_debugdata names what the dynamic symbols do not" {
    needs xz
    local sites
    for sites in "$SITES" ""; do
        SITES=$sites compile gcc names/doors.c doors -Wl,--export-dynamic-symbol=knock
        strip_to_debugdata doors ${sites:+--block-size=1000}
        ftrail record ./doors
        equal "$(count knock) $(count main) $(count shut_door)" "1 1 9"
    done
    matches "$(ftrail list --functions doors)" shut_door
    equal "$(probed 'f open_door times=$arg1:s32 moves=@moves:s32' ./doors)" "times=1 moves=0"

    printf 'scribbled over' | dd of=mini.xz bs=1 seek=100 conv=notrunc status=none
    objcopy --update-section .gnu_debugdata=mini.xz doors
    run -0 ftrail record ./doors
    matches "$output" "gnu_debugdata of .*doors were not read: it is damaged"
    equal "$(count knock) $(count shut_door)" "1 0"
}

@test "probes read debug sections that are packed with zstd" {
    compile gcc names/doors.c doors -g
    objcopy --compress-debug-sections=zstd doors 2>/dev/null || skip "needs an objcopy with zstd"
    matches "$(readelf -tW doors)" ZSTD
    equal "$(probed 'f open_door times' ./doors)" times=1
    objcopy --only-keep-debug doors doors.debug
    objcopy --strip-all --add-gnu-debuglink=doors.debug doors
    equal "$(probed 'f open_door times' ./doors)" times=1
}

@test "a program is named as it was run, and answers to its file's name too" {
    compile gcc names/doors.c doors-1.2 -g
    ln -s doors-1.2 porter
    local module address
    for module in porter doors-1.2; do
        ftrail record -l "knock:mod:$module" ./porter
        equal "$(ftrail export --format jsonl | jq -r 'select(.kind == "call") | .module')" porter
        equal "$(probed "f $module:open_door times" ./porter)" times=1
    done
    address=$(printf %x "0x$(nm doors-1.2 | awk '$3 == "shut_door" { print $1 }')")
    strip doors-1.2
    matches "$(ftrail list --functions porter)" "porter\+0x$address"
    ftrail record -l "doors-1.2+0x$address" ./porter
    equal "$(count "porter+0x$address")" 9
    echo "#!$PWD/porter" >script
    chmod +x script
    ftrail record -l ':mod:porter' ./script
    equal "$(count "porter+0x$address")" 9
}

@test "a crash names the program as it was run" {
    echo 'int main(void) { return *(volatile int *)0; }' | gcc -s -x c - -o wild-1.0
    ln -s wild-1.0 wild
    run -139 ftrail record ./wild
    [[ $output == *faulted* ]] || skip "needs perf events"
    matches "$output" ' in wild\+0x'
}

@test "%pS prints a name whichever tracer is on" {
    local by tracer expected='to=on_timer\+0x0/0x[0-9a-f]+ from=(__)?getpid \[libc\]'
    for by in -DBY_PRINTK -DBY_EVENT; do
        with_events gcc loop "$ROOT/tests/names/callbacks.c" "$by"
        for tracer in nop function function_graph; do
            ftrail record -p $tracer -e 'loop:*' ./loop 2>/dev/null
            matches "$(texts)" "$expected"
        done
    done
    start_program ready ftrail run ./loop wait
    ftrail set set_event loop:loop_call
    touch go
    wait "$first"
    matches "$(texts -t default)" "$expected"
}

@test "a probe takes a name as the views print it" {
    echo 'template <class A, class B> __attribute__((noipa)) int add(int n) { return n + 1; }
          int run() { return [](int n) __attribute__((noipa)) { return add<int, unsigned long>(n); }(4); }' >add.cpp
    g++ -O2 "$SITES" -shared -fPIC add.cpp -o libadd.so
    echo 'int run(); int main() { return run() != 5; }' >user.cpp
    g++ user.cpp -o user -L. -ladd -Wl,-rpath,"$PWD"
    equal "$(probed 'f add<int, unsigned long> [libadd] n=$arg1:s32' ./user)" n=4
    ftrail run ./user
    ftrail set dynamic_events 'f:inner run()::{lambda(int)#1}::operator() n=$arg2:s32 # the lambda'
    ftrail set set_event fprobes:inner
    ftrail run ./user
    matches "$(texts -t default)" ' n=4$'
}
