#!/usr/bin/env bats
# Tracepoints, events, markers, filters, list and stat.
# shellcheck disable=SC2016,SC2154

load helpers

SHOP=(shop_main.c shop_close.c)

check_shop() {
    ftrail record -e all "$@" ./shop 2>messages
    equal "$(texts)" "$(<"$ROOT/tests/events/shop_expected.txt")"
    equal "$(wc -l <messages)" 1
}

# selected FLAG...: the names of the events that the shop then records.
selected() {
    ftrail record -O notrace_printk "$@" ./shop 2>messages
    texts | cut -d: -f1 | xargs
}

@test "every kind of event, in C and C++, with both compilers" {
    local compiler level
    for compiler in "gcc -std=c11" "clang -std=c11" "g++ -std=c++17 -xc++" "clang++ -std=c++17 -xc++"; do
        for level in "-O0 -fPIC" "-O2 -no-pie"; do
            echo "$compiler $level"
            # shellcheck disable=SC2086
            with_events ${compiler%% *} shop ${compiler#* } $level -Wpedantic -Wshadow -Wconversion "${SHOP[@]}"
            check_shop
        done
    done
    check_shop env "$NO_RSEQ"
    check_shop -C counter
    check_shop --flight -b 8
}

@test "C and C++ files share their events; so do linkers that collect garbage, and LTO" {
    g++ -O2 -I"$ROOT/include" -c -xc++ "$ROOT/tests/events/shop_close.c"
    local flags
    for flags in "gcc -flto" "clang -flto=thin -fuse-ld=lld" "gcc -fuse-ld=gold" "gcc -fuse-ld=mold" "clang -fuse-ld=lld" \
        "gcc -s -fsanitize=address,undefined"; do
        echo "$flags"
        # shellcheck disable=SC2086
        with_events ${flags%% *} shop ${flags#* } -ffunction-sections -fdata-sections -Wl,--gc-sections shop_main.c \
            shop_close.o -lstdc++
        check_shop
        equal "$(ftrail list shop | wc -l) $(ftrail list --format shop | grep -c '^name:')" "11 11"
    done
}

@test "a static program records events and functions; a dynamic one may hold libftrail.a too" {
    local flags
    for flags in -static -static-pie -pie; do
        gcc -O2 ${SITES:+"$SITES"} -I"$ROOT/include" "$ROOT"/tests/events/shop_{main,close}.c "$BUILD/libftrail.a" "$flags" -o shop
        run ! grep libftrail <(readelf -d shop)
        ./shop
        check_shop
        ftrail record -p function_graph -e shop_tick ./shop
        matches "$(graph)" $'close_shop\\(\\) \\{\n    /\\* shop_tick: tick \\*/'
    done
    with_events gcc counts counts.c -static
    ftrail record --lossless -e all ./counts 1000 >out
    equal "$(texts | grep -c ^host_number) $(texts | grep -c ^alarm)" "$(<out)"
}

@test "a linked program opens nothing and starts no thread until it joins" {
    needs strace
    with_events gcc shop "${SHOP[@]}"
    strace -f -o calls.txt ./shop
    run ! grep -E 'clone|shm|ftrail-|futex' calls.txt
}

@test "events stand between function lines, and as comments in a graph" {
    pin
    with_events gcc shop "$SITES" "${SHOP[@]}"
    ftrail record -p function_graph -l 'main sell' -e shop_door_open ./shop
    equal "$(graph)" 'main() {
  /* shop_door_open: door=-1 */
  sell() {
    /* queue is 3 deep */
  }
  /* closing */
}'
    equal "$(graph --function sell)" $'sell() {\n  /* queue is 3 deep */\n}'
    matches "$(ftrail report)" $'\n +[0-9]+\\)               \\|    /\\* shop_door_open: door=-1 \\*/\n'
    equal "$(count sell)" 1
    ftrail record -p function -l sell -e shop_door_open ./shop
    equal "$(texts | head -3)" $'shop_door_open: door=-1\nsell <-main\nsell: queue is 3 deep'
    matches "$(ftrail report)" $'\n            shop-[0-9 ]{8}\\[[0-9]{3}\\] \\.{5} +[0-9]+\\.[0-9]{6}: shop_door_open: door=-1\n'
}

@test "probes: order, errors, removal from inside, waiting, and no leak" {
    local compiler
    for compiler in gcc clang; do
        with_events "$compiler" probes probes.c
        ./probes
    done
    ftrail record -e all ./probes
    equal "$(texts)" "host_number: number=42"
    equal "$(ftrail list probes)" host:host_number
    run ! grep host_step <(readelf -n probes)
}

@test "a plugin with a probe is unloaded while threads fire; its events outlive it" {
    with_events gcc host host.c
    with_events clang plugin.so plugin.c -shared -fPIC
    ./host ./plugin.so 300
    ftrail record -e host -e plugin ./host ./plugin.so 50 2>messages
    rm plugin.so
    equal "$(texts | sort | uniq -c | xargs)" "1 host_number: number=1 50 host_number: number=2 50 plugin: state started"
    equal "$(wc -l <messages)" 1
}

@test "a plugin brings the runtime to a host that has none" {
    gcc -O2 -DBARE -I"$ROOT/tests/programs" "$ROOT/tests/events/host.c" -o host -pthread
    with_events gcc plugin.so plugin.c -shared -fPIC
    ./host ./plugin.so 3
    ftrail set events/marker/enable 1
    FTRAIL_NAME=default ./host ./plugin.so 3
    equal "$(texts -t default | uniq -c | xargs)" "3 plugin: state started"
}

@test "the same name with another layout is kept apart, and reported" {
    with_events gcc host host.c
    with_events gcc plugin.so plugin.c -shared -fPIC -DNUMBER_TYPE=long
    run -0 ftrail record -e host ./host ./plugin.so 1
    matches "$output" "host:host_number is defined with different fields"
    equal "$(texts 2>/dev/null)" $'host_number: number=1\nhost_number: number=2'
    run -0 ftrail stat -x, -e host ./host ./plugin.so 1
    equal "${lines[-1]}" 2,host:host_number
}

@test "strings: missing, huge, temporary and hostile ones stay text" {
    local compiler
    for compiler in g++ clang++; do
        with_events "$compiler" strings strings.cpp -std=c++17 -fsanitize=address -fPIC
        run -0 ftrail record -e all ./strings
        matches "$output" "1 events were lost, because their dynamic arrays"
        equal "$(texts 2>messages | sed -E 's/a{1900}a*/LONG/')" 'text_two: (null)|
text_two: a\x0ashop-1 [000] ..... 1.0: forged|\x1b[2J\x0d\xc2\x9b\xff é
text_two: LONG...|kept
text_person: nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn oooooooooooooooooooo cross 1
text_bytes: 100 bb
text_forgotten: 0x5
text_twin: 0x1
text_call: code=2
lambda: size 4 name 1!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!
lambda: size 8 name 2!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!
null: (null)
text_call: code=3'
        matches "$(<messages)" "text_forgotten is not understood at 'lost'.*TRACE_DEFINE_ENUM"
        matches "$(<messages)" "text_call is not understood at 'strerror'"
    done
    ftrail record --lossless -e all ./strings race
    equal "$(texts | grep -cE '^text_two: x{0,63}\|end$')" 20000
}

@test "markers of every shape say what printf does, also of a string at the end of its page" {
    with_events gcc shapes shapes.c
    ftrail record -e marker ./shapes >expected
    equal "$(wc -l <expected)" 2240
    equal "$(texts)" "$(<expected)"
}

@test "large values, odd names, and strings that are assigned again" {
    local compiler
    for compiler in gcc clang; do
        with_events "$compiler" corners corners.c
        run -0 ftrail record -e all -e narrow -f 'c == 44' ./corners
        matches "$output" "a trace_printk\(\) in main is not traced: .*numbers them"
        equal "$(texts 2>/dev/null | sed -E 's/a{1500}a*/LONG/')" 'twelve: 1 2 3 4 5 6 7 8 9 10 11 twelve
usb_wide: big 9
usb_again: LONG...|cd|ab 200
usb_again: (null)|(null)|(null) 200
narrow: c 44
cache-miss: arg2 1 2'
    done
    matches "$(ftrail list corners)" xhci-hcd:usb_wide
}

@test "threads, handlers and children: every event is recorded, and stat counts the same" {
    with_events gcc counts counts.c
    local rseq
    for rseq in 1 0; do
        export GLIBC_TUNABLES=glibc.pthread.rseq=$rseq
        ftrail record --lossless -b 256 -e all ./counts 100000 >out
        equal "$(texts | awk '/^host_number: number=[0-9]+$/ { a++ } /^alarm: signal 14 text from a handler$/ { b++ }
            END { print a, b, NR - a - b }')" "$(<out) 0"
        ftrail stat -x ' ' -e host:host_number,marker:alarm sh -c './counts 1000000' >out 2>rows
        equal "$(cut -d' ' -f1 rows | xargs)" "$(<out)"
        ftrail record --flight -b 64 -e all ./counts 100000 >out
        equal $(($(texts | grep -vc LOST) + $(lost))) $(($(tr ' ' + <out)))
    done
}

@test "stat prints like perf stat, filters, and passes the command's status on" {
    with_events gcc counts counts.c
    run -3 --separate-stderr ftrail stat -e host -f 'number < 10' -e nosuch sh -c './counts 100; exit 3'
    matches "$stderr" $'\n Performance counter stats for \'sh -c ./counts 100; exit 3\':\n\n {16}41 {6}host:host_number\n'
    matches "$stderr" $'\n {5}<not counted> {6}nosuch\n\n +[0-9]+\\.[0-9]{9} seconds time elapsed'
    equal "$(ls -A "$FTRAIL_DIR") $(echo ./*.trail)" " ./*.trail"
    run -2 ftrail stat true
    run -127 ftrail stat -e host ./nosuch
    run -1 ftrail stat -a -e host true
    matches "$output" "no live trail is named 'default'"
}

@test "-e selects by name, system and glob" {
    with_events gcc shop "${SHOP[@]}"
    equal "$(selected -e shop:shop_tick -e retry)" "shop_tick retry"
    equal "$(selected -e marker)" "till retry mixed plain"
    equal "$(selected -e 'shop:*door*' -e '!shop_door_open')" shop_door_close
    equal "$(selected -e shop:shop_tik,marker:)" "till retry mixed plain"
    matches "$(<messages)" "no event matches 'shop:shop_tik' \(did you mean shop:shop_tick"
}

@test "filters see fields, strings, reals and the common fields" {
    with_events gcc shop "${SHOP[@]}"
    equal "$(selected -e shop_order -f 'item ~ "to*" && (cents < 0 || paid == 0) && flags & 8' && texts | cut -d' ' -f2)" \
        $'shop_order\nid=8'
    equal "$(selected -e shop_order -f 'tag == "web" && !(note == "hot")' -e retry -f 'path != "/etc/passwd"')" shop_order
    equal "$(selected -e shop_weight -f 'grams > 1250.4 && tare <= 5e-1' -e mixed -f 'arg2 < 1.5')" shop_weight
    equal "$(selected -e shop_tick -f 'COMM == "shop" && common_pid > 0 && CPU >= 0' -e plain -f 'comm == "x"')" shop_tick
    # A system's filter applies to the events that have its fields.
    equal "$(selected -e shop -f 'door == 2')" "shop_order shop_weight shop_scan shop_order shop_tick shop_door_close"
}

@test "a bad filter gets the kernel's message before the program starts, or else after it" {
    with_events gcc libshop.so -shared -fPIC -Dmain=shop_main "${SHOP[@]}"
    echo 'int shop_main(void); int main(void) { __builtin_puts("ran"); return shop_main(); }' |
        gcc -xc - -o shop -L. -lshop -Wl,-rpath,'$ORIGIN'
    run -2 ftrail record -e shop_order -f 'cents > 1 && iten == "tea"' ./shop
    equal "$output" 'ftrail: bad filter for shop_order, whose fields are id, item, tag, cents, paid, state, flags, note
cents > 1 && iten == "tea"
                  ^
parse_error: Field not found'
    run -2 ftrail stat -e shop -f 'nosuch == 1' ./shop
    matches "$output" "Couldn't find or set field"
    run -2 ftrail record -e unknown -f '(a == 1' sh -c ./shop
    matches "$output" "Too many '\('"
    run -2 ftrail record -f 'a == 1' ./shop
    [[ ! -e trace.trail ]]
    run -0 ftrail record -e shop_tick -f 'nosuch == 1' sh -c ./shop
    matches "$output" $'it was not applied\nnosuch == 1\n       \\^\nparse_error: Field not found'
    equal "$(texts | grep -c shop_tick)" 1
}

@test "list reads the file alone, with fields and formats that libtraceevent parses" {
    with_events gcc shop "${SHOP[@]}" -s
    chmod -x shop
    equal "$(ftrail list shop | xargs)" "marker:mixed marker:plain marker:retry marker:till shop:shop_door_close \
shop:shop_door_never_used shop:shop_door_open shop:shop_order shop:shop_scan shop:shop_tick shop:shop_weight"
    matches "$(ftrail list --fields shop)" $'\nmarker:retry\n    int fd\n    __data_loc char\\[\\] path\nmarker:till'
    run -0 ftrail list /bin/true
    matches "$output" "has no events"
    [[ -e /usr/include/traceevent/event-parse.h ]] || skip "libtraceevent-dev is not installed"
    gcc "$ROOT/tests/events/parse_formats.c" -o parse_formats -ltraceevent
    ftrail list --format shop | awk '/^[a-z]+:[a-z_]+$/ { file = $0 ".format"; next } { print >file }'
    run -0 --separate-stderr ./parse_formats ./*.format
    equal "${#lines[@]}" 11
    matches "$output" "shop_order id@8 item@16 tag@20 cents@32 paid@40 state@44 flags@48 note@52"
    # It has no real numbers, so it falls back on the fields where a print format computes with one.
    equal "$(grep raw <<<"$output")" "shop_weight (raw) grams@8 tare@16"
}

@test "gdb stops at events and markers, and reads their arguments; perf lists them" {
    needs gdb
    local compiler
    for compiler in gcc clang; do
        with_events "$compiler" shop "${SHOP[@]}"
        run -0 gdb -q -batch -nx -ex 'break -probe shop:shop_order' -ex 'break -probe marker:retry' -ex run \
            -ex 'printf "got %d %s %d\n", $_probe_argc, *(char **)$_probe_arg0, $_probe_arg1' -ex continue \
            -ex 'printf "got %d\n", $_probe_arg1' -ex continue \
            -ex 'printf "got %d %s\n", $_probe_arg0, (char *)$_probe_arg1' -ex continue ./shop
        equal "$(grep ^got <<<"$output")" $'got 3 tea 1200\ngot -300\ngot 5 /etc/passwd'
    done
    needs perf
    perf --buildid-dir "$PWD/cache" buildid-cache --add shop
    matches "$(perf --buildid-dir "$PWD/cache" list sdt)" "sdt_marker:retry.*sdt_shop:shop_order"
}

@test "misuse does not compile, also with FTRAIL_DISABLE, which needs no library" {
    local compiler disable wrong
    for compiler in gcc clang "g++ -xc++" "clang++ -std=c++17 -xc++"; do
        for disable in "" -DFTRAIL_DISABLE; do
            # shellcheck disable=SC2206
            local command=($compiler $disable -isystem "$ROOT/include" "$ROOT/tests/events/misuse.c")
            "${command[@]}" -fsyntax-only
            for wrong in 1 2 3 4 5 6 7 8; do
                ! "${command[@]}" -fsyntax-only -DWRONG=$wrong 2>/dev/null || fail "$compiler $disable takes case $wrong"
            done
        done
        # shellcheck disable=SC2086
        $compiler -O0 -Wall -Wextra -Werror -DFTRAIL_DISABLE -I"$ROOT/include" "$ROOT"/tests/events/shop_{main,close}.c -o shop
        ./shop
        lacks 'ftrail_sites|stapsdt' readelf -S shop
    done
}

# Clang 14 aligns the stack at the start of any function that may call, so its push and pop are not the event's.
@test "an event that is off is one test and one branch" {
    local compiler
    for compiler in gcc clang; do
        printf '#include "shop_events.h"\nvoid probed(int door) { trace_shop_door_open(door); }\n' |
            "$compiler" -O2 -fPIC -fcf-protection=none -I"$ROOT/include" -I"$ROOT/tests/events" -xc - -c -o off.o
        equal "$(objdump --no-show-raw-insn --disassemble=probed off.o | awk '/^ +[0-9a-f]+:/ { print $2 } /ret/ { exit }' |
            sed "$([[ $compiler == gcc ]] || echo '/push\|pop/d')" | xargs)" \
            "cmpq jne ret"
    done
}

@test "the example server shows all three layers" {
    build_server
    in_background ftrail record -e server -e marker ./server socket
    local recorder=$!
    wait_until test -S socket
    # These five keys share a bucket, which holds four.
    run -1 ./client socket < <(printf '%s\n' 'PUT AaAa 1' 'PUT AaBB 2' 'PUT BBAa 3' 'PUT BBBB 4' 'PUT AaC# 5' 'GET AaAa' 'GET a_key_that_is_too_long' STOP)
    equal "$(xargs <<<"$output")" "200 1 200 2 200 3 200 4 200 5 200 1 404"
    wait "$recorder"
    equal "$(texts | sed -E 's/(fd.)[0-9]+/\1N/')" 'server_accept: fd=N
server_reply: verb=PUT key=AaAa status=200
server_reply: verb=PUT key=AaBB status=200
server_reply: verb=PUT key=BBAa status=200
server_reply: verb=PUT key=BBBB status=200
evict: old BBBB new AaC#
server_reply: verb=PUT key=AaC# status=200
server_reply: verb=GET key=AaAa status=200
long_key: length 22
server_reply: verb=GET key=a_key_that_is_too_long status=404
serve: stopped from fd N'
}
