#!/usr/bin/env bats
# record says what it left untraced and why, and its advice works.
# shellcheck disable=SC2154

load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    gcc -O2 -shared -fPIC "$ROOT/tests/unseen/engine.c" -o libengine.so.1
    compile gcc unseen/front.c front "$PWD/libengine.so.1"
    compile gcc unseen/slow_end.c slow_end
    compile gcc system/deny_perf.c deny_perf
    PATH=$PWD:$PATH
}

needs_perf() {
    [[ $(ftrail doctor) =~ ok\ +perf ]] || skip "needs perf events"
}

# follow_advice COMMAND...: records it with the -l flags that $output names.
follow_advice() {
    grep -o -- "-l '[^']*'" <<<"$output" | xargs sh -c 'printf "%s\n" "$@"' - >flags
    mapfile -t flags <flags
    run -0 ftrail record "${flags[@]}" "$@"
}

# cause COUNT PATTERN SCRIPT
cause() {
    run -0 ftrail record sh -c "./shop; $3; :"
    matches "$output" "$2"
    matches "$output" "ftrail: $1 child programs were not followed"$'\n'
    matches "$(ftrail report 2>&1)" "$2"
}

@test "it names the library that took the time, and the flags add it" {
    needs_perf
    run -0 ftrail record front 50 150
    matches "$output" "about (6[0-9]|7[0-9]|8[0-9])% of the user CPU time went to libengine, which was not traced; add -l '\*' -l ':mod:libengine'"
    follow_advice front 50 150
    equal "${#lines[@]} $(count spend)" "1 2"
    (($(count 'engine_spin [libengine]') > 0))
}

@test "it is quiet if little was unseen, or the user chose the functions" {
    needs_perf
    run -0 ftrail record front 150 10
    equal "${#lines[@]}" 1
    run -0 ftrail record front 0 1
    equal "${#lines[@]}" 1
    run -0 ftrail record -l spend front 0 100
    equal "${#lines[@]}" 1
}

@test "without perf it still names the library, and says that the time is not known" {
    run -0 deny_perf ftrail record front 0 150
    matches "$output" "gave few calls, and libengine was not traced; add .*The time there is not known: perf is forbidden"
    follow_advice front 0 1
    (($(count 'engine_spin [libengine]') > 0))
}

@test "sqlite3, whose work is in a library, also when it is too quick to measure" {
    needs sqlite3
    ldd "$(command -v sqlite3)" | grep -q libsqlite3 || skip "sqlite3 has its library built in"
    run -0 ftrail record sqlite3 :memory: 'select 1'
    matches "$output" "the program is small beside libsqlite3, which was not traced"
    follow_advice sqlite3 :memory: 'select 1'
    equal "${#lines[@]}" 2
    (($(count 'sqlite3_step [libsqlite3]') > 0))
}

@test "time in a child that was passed over, and in libc" {
    needs_perf
    build shop
    head -c 30M /dev/zero >zeros
    run -0 ftrail record sh -c './shop; md5sum zeros zeros zeros; true'
    matches "$output" "went to md5sum, which was not traced; add -l '\*' -l ':mod:md5sum'"
    gcc -O2 -fno-builtin -x c - -o filler <<<'#include <string.h>
        static char room[1 << 20]; int main(void) { for (int i = 0; i < 8000; i++) memset(room, i, sizeof room); }'
    run -0 ftrail record ./filler
    matches "$output" "went to libc, .*--libcalls"
    run -0 ftrail record --libcalls ./filler
    equal "${#lines[@]} $(count 'memset [libc]')" "1 8000"
}

@test "a launcher is said to be one, with the flag that traces it" {
    run -0 ftrail record bash -c :
    equal "${lines[0]} ${#lines[@]}" "ftrail: bash was passed over as a launcher; -l ':mod:bash' traces it 2"
    follow_advice bash -c :
    equal "$(count main)" 1
    run -0 ftrail record sh -c 'cat /dev/null; :'
    matches "$output" "^ftrail: sh was passed over as a launcher; -l ':mod:sh'"
    matches "$output" "cat was passed over as a child without a symbol table; -l ':mod:cat' traces it"
    follow_advice sh -c 'cat /dev/null; :'
    matches "$(graph)" 'sh\+0x.*cat\+0x'
}

@test "each child that could not join is counted, with its own cause" {
    build shop
    compile gcc programs/shop.c static -static
    cause 2 "shop was not traced: its parent left ftrail's entry out of LD_PRELOAD" 'env -i ./shop; LD_PRELOAD= ./shop'
    cause 1 "shop was not traced: its parent left out FTRAIL_NAME" 'env -u FTRAIL_NAME ./shop'
    cause 1 "shop was not traced: its parent left out FTRAIL_NAME or FTRAIL_DIR" 'env -u FTRAIL_DIR ./shop'
    cause 1 "shop was not traced: .* name another trail" 'FTRAIL_NAME=other ./shop'
    cause 3 "static was not traced: it is statically linked" './static; ./static; env ./static'
    gcc -shared -x c /dev/null -o libgone.so
    compile gcc programs/shop.c needy -Wl,--no-as-needed -L. -lgone
    cause 1 "never joined, .* lacks a library" ./needy
}

@test "another user's child, and a setuid one" {
    needs_root
    build shop
    cause 1 "true was not traced: it runs as another user" 'setpriv --reuid=65534 true'
    cp shop setuid
    chown 65534 setuid
    chmod u+s setuid
    [[ $(findmnt -no OPTIONS -T .) != *nosuid* ]] || skip "setuid has no effect here"
    cause 1 "setuid was not traced: a setuid or setgid program" ./setuid
}

@test "a child that does join, or is never started, is not counted" {
    build shop
    compile gcc programs/shop.c own -static -Wl,-u,ftrail_join "$BUILD/libftrail.a"
    cp shop setuid
    chmod u+s setuid
    run -0 ftrail record sh -c './own; ./setuid; /lib64/ld-linux-x86-64.so.2 ./shop; env -i ./missing; :'
    [[ $output != *"not traced"* && $output != *"not followed"* ]] || fail "$output"
    equal "$(count main)" 3
}

@test "a second value of a flag that names one thing is refused" {
    run -2 ftrail record -P 1 -P 2
    matches "$output" "-P was given both '1' and '2', but takes one process"
    run -2 ftrail record -o a --output b true
    run -2 ftrail report -t a -t b
    run -2 ftrail profile --only a --only b
    matches "$output" "--only was given both"
    run -2 ftrail export -F jsonl -F perfetto
    matches "$output" "--format was given both"
    run -2 ftrail record -e kmem -f 'size > 1' -R traceoff -f 'size < 9' true
    matches "$output" "an event has one filter"
    run -2 ftrail record -e kmem -f 'size > 1' -e kmem -f 'size < 9' true
    matches "$output" "an event has one filter"
    run -0 ftrail record -o a -o a -b 64 -b 128 true
}

@test "a glob that selects nothing gets its true cause" {
    run -0 ftrail record -l engine_spin -l strlen -l :mod:libengine.so.1 front 0 1
    matches "${lines[0]}" "engine_spin is in libengine, .* write 'engine_spin:mod:libengine'"
    matches "${lines[1]}" "strlen is in libc, which cannot be traced.*--libcalls"
    matches "${lines[2]}" "no module of that name was loaded \(did you mean libengine"
    ftrail record -l engine_spin:mod:libengine front 0 1
    (($(count 'engine_spin [libengine]') > 0))

    SITES='' compile gcc unseen/fixed.c fixed
    run -0 ftrail record -l stubborn -l rounds -l absent ./fixed
    matches "${lines[0]}" "stubborn exists, but has no patch site; 'ftrail list --functions $PWD/fixed' says why"
    matches "$(ftrail list --functions "$PWD/fixed" 2>&1)" "stubborn[^"$'\n'"]*its own return address"
    matches "${lines[1]}" "rounds is a variable"
    matches "${lines[2]}" "'absent'; it may have been inlined"
    run -1 ftrail report --function stubborn
    matches "$output" "stubborn exists"
    build shop -s
    run -0 ftrail record -l parse ./shop
    matches "$output" "'parse'; most functions have no name, since their file is stripped"

    ftrail run -p function front 0 1
    run -1 ftrail set set_ftrace_filter engine_spin
    matches "$output" "engine_spin is in libengine"
}

@test "a process that is ending is not said to have started another program, and one that has is" {
    needs_ptrace
    local delay
    for delay in 0 0.01; do
        rm -f go
        start_program ready slow_end
        (sleep $delay && touch go) &
        run ftrail record -P "$program" -b 64
        ((status == 0)) || matches "$output" "has ended|no process has the id"
        [[ $output != *"another program"* ]] || fail "$output"
    done
    rm go
    start_program ready slow_end sleep 10
    ftrail record -P "$program" -b 64 -d 2 2>said 3>&- &
    local recorder=$!
    wait_until grep -q "record-$recorder" "/proc/$program/maps"
    wait_until eval "[[ \$(ftrail get -t record-$recorder tracing_on) == 1 ]]"
    touch go
    wait "$recorder" || true
    matches "$(<said)" "has started another program"
}
