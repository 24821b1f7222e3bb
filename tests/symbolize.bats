#!/usr/bin/env bats
# Names and lines that come from debug files after the recording: in the readers, and saved by "ftrail symbolize".
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load helpers

SOURCE=$ROOT/tests/symbolize/oven.c

# line WORD: the number of the line that has that comment.
line() {
    grep -n "/\* $1 \*/" "$SOURCE" | cut -d: -f1
}

# build_oven [COMPILER [FLAG]...]: ./oven is stripped, ./whole is not, and symbols/x.dbg is their debug file.
build_oven() {
    mkdir -p src symbols
    cp "$SOURCE" src/
    "${1-gcc}" -O1 -g ${SITES:+"$SITES"} -Wl,--build-id "${@:2}" src/oven.c -o whole
    objcopy --only-keep-debug whole symbols/x.dbg
    strip whole -o oven
    id=$(readelf -n oven | awk '/Build ID/ { print $3 }')
}

record_oven() {
    build_oven
    ftrail record ./oven 2>/dev/null
}

# The functions of a profile, and their calls.
rows() {
    read_through awk -F, 'NR > 1 { print $1 "=" $2 }' -- profile --csv "$@" 2>/dev/null | LC_ALL=C sort | xargs
}

NAMED="bake=1 main=1 take_tray=1 warm=2"

is_unnamed() {
    matches "$(rows "$@")" '^(oven\+0x[0-9a-f]+=[12] ?){4}$'
}

# Every view of a trace, with lines.
all_views() {
    local view
    for view in report "report -O sym-offset" "profile --json" "profile --memory" "profile --callers warm" \
        "export -F jsonl" "export -F perfetto -o -"; do
        # shellcheck disable=SC2086
        ftrail $view --lines "$@" 2>/dev/null || fail "ftrail $view failed"
    done
}

# serve PYTHON: listens on a port of its own, runs PYTHON with the socket `s`, and makes that the debuginfod.
serve() {
    needs python3
    in_background python3 -c "import socket
s = socket.create_server(('127.0.0.1', 0))
open('port', 'w').write(str(s.getsockname()[1]))
$1"
    wait_until test -s port
    use_server "$(<port)"
}

use_server() {
    [[ $(/sbin/ldconfig -p) == *libdebuginfod.so.1* ]] || skip "libdebuginfod is not installed"
    export DEBUGINFOD_URLS=http://127.0.0.1:$1 DEBUGINFOD_CACHE_PATH=$PWD/fetched no_proxy=127.0.0.1
    unset DEBUGINFOD_TIMEOUT
}

@test "readers name functions from a folder, for globs and every export" {
    record_oven
    is_unnamed
    run -0 --separate-stderr ftrail profile
    matches "$stderr" "oven has unnamed functions: no debug file was found for build id $id;"
    equal "$(rows --debug-dir symbols)" "$NAMED"
    equal "$(rows --debug-dir symbols/x.dbg --function 'take*')" "take_tray=1"
    equal "$(rows --debug-dir symbols --only preheat)" "warm=2"
    matches "$(ftrail profile --debug-dir symbols --slowest bake)" ' bake$'
    matches "$(ftrail profile --debug-dir symbols)" 'warm  \(shares code with preheat\)'
    matches "$(ftrail profile --debug-dir symbols --diff trace.trail --csv)" $'\nwarm,2,[0-9]+,[0-9]+,0,'
    for format in perfetto trace-cmd flamegraph folded jsonl; do
        ftrail export --debug-dir symbols -F "$format" -o out
        grep -aq take_tray out
    done
    matches "$(ftrail info)" 'functions have no name'
    lacks 'no name' ftrail info --debug-dir symbols
    run -2 ftrail report --debug-dir nowhere
    matches "$output" "cannot look for debug files in 'nowhere'"
}

@test "a debug file is found in a tree of build ids, beside the program, and under /usr/lib/debug" {
    record_oven
    mkdir -p "tree/.build-id/${id:0:2}"
    ln -s "$PWD/symbols/x.dbg" "tree/.build-id/${id:0:2}/${id:2}.debug"
    equal "$(rows --debug-dir src --debug-dir tree)" "$NAMED"
    cp symbols/x.dbg oven.debug
    equal "$(rows)" "$NAMED"
    rm oven oven.debug
    is_unnamed
    needs_namespaces
    [[ -d /usr/lib/debug ]] || skip "there is no /usr/lib/debug"
    matches "$(in_namespace 'mount --bind tree /usr/lib/debug; ftrail profile')" take_tray
}

@test "a file with another build id is never used, and one for another CPU is" {
    record_oven
    cp trace.trail before
    cp symbols/x.dbg right
    wanted=$id
    build_oven gcc -DSTEP=2
    mkdir -p "symbols/.build-id/${wanted:0:2}"
    cp symbols/x.dbg "symbols/.build-id/${wanted:0:2}/${wanted:2}.debug"
    cp whole oven
    is_unnamed --debug-dir symbols
    lacks 'oven\.c' ftrail report --lines --debug-dir symbols
    run -1 ftrail symbolize --debug-dir symbols
    matches "$output" "oven: [0-9]+ functions are still unnamed: .* build id $wanted \(.* is of another build\)"
    cmp before trace.trail
    # e_machine becomes EM_AARCH64.
    printf '\xb7' | dd of=right bs=1 seek=18 conv=notrunc status=none
    equal "$(rows --debug-dir right)" "$NAMED"
    matches "$(ftrail report --lines --debug-dir right)" "oven.c:$(line BAKE)"
}

@test "a symbolized trail reads the same without debug files, and a second run changes nothing" {
    build_oven
    for tracer in function function_graph; do
        ftrail record -p "$tracer" -e kmem -l '*' -O stacktrace ./oven 2>/dev/null
        all_views --debug-dir symbols >expected
        grep -aq "take_tray+0x.* (src/oven.c:$(line MALLOC))" expected
        cp trace.trail before
        run -0 ftrail symbolize --debug-dir symbols
        matches "$output" "oven: named [0-9]+ functions, .*found [0-9]+ lines, from symbols/x.dbg"
        cmp -n "$(stat -c %s before)" before trace.trail
        all_views | cmp expected -
        cp trace.trail once
        run -0 ftrail symbolize --debug-dir symbols
        matches "$output" "nothing to add"
        cmp once trace.trail
    done
}

@test "names can be saved first, and lines later" {
    record_oven
    strip -g whole -o names
    run -0 ftrail symbolize --debug-dir names
    matches "$output" "oven: no lines: no debug information was found for build id $id"
    ftrail symbolize --debug-dir symbols
    run -0 --separate-stderr ftrail report --lines
    matches "$output" "bake\(\) \{ /\* src/oven.c:$(line BAKE) \*/"
    [[ $stderr != *"oven has"* ]]
}

@test "symbolize keeps the mode and a link, takes -o and a folder, and copes with cut and old files" {
    record_oven
    cp trace.trail before
    ftrail symbolize --debug-dir symbols -o copy.trail
    ftrail symbolize --debug-dir symbols -o - | cmp copy.trail -
    cmp before trace.trail
    equal "$(rows copy.trail)" "$NAMED"

    chmod 640 trace.trail
    ln -s trace.trail link
    ln trace.trail twin
    run -0 ftrail symbolize --debug-dir symbols link
    matches "$output" "other hard links"
    [[ -L link ]]
    equal "$(stat -c %a trace.trail) $(rows)" "640 $NAMED"
    cmp before twin

    mkdir many
    head -c -3 before >many/cut.trail
    { cat before && head -c 100 /dev/zero; } >many/damaged.trail
    { head -c 8 before && printf '\1' && tail -c +10 before; } | tee version-1 >many/old.trail
    ftrail symbolize --debug-dir symbols many
    for trail in cut damaged; do
        equal "$(rows "many/$trail.trail")" "$NAMED"
        matches "$(ftrail report "many/$trail.trail" 2>&1)" "is $trail"
    done
    cmp -n "$(stat -c %s version-1)" version-1 many/old.trail
    equal "$(rows many/old.trail)" "$NAMED"
    equal "$(find many -type f | wc -l)" 3

    run -1 ftrail symbolize src/oven.c
    matches "$output" "is not a trail"
    run -1 ftrail symbolize - <before
    run -2 ftrail symbolize -o x before twin
}

@test "a recorder, a full disk, a kill and a read-only folder leave the trail as it was" {
    record_oven
    mkdir d
    cp trace.trail d/
    run -1 flock d/trace.trail ftrail symbolize --debug-dir symbols d/trace.trail
    matches "$output" "another command is still writing"
    run -1 prlimit --fsize="$(stat -c %s trace.trail)" ftrail symbolize --debug-dir symbols d/trace.trail
    matches "$output" "cannot write d/trace.trail: File too large"
    cmp trace.trail d/trace.trail
    needs strace
    run -137 strace -o /dev/null -e inject=fsync:signal=KILL ftrail symbolize --debug-dir symbols d/trace.trail
    cmp trace.trail d/trace.trail
    equal "$(ls -A d)" trace.trail
    needs_namespaces
    run -1 in_namespace 'mount --bind -o ro d d; ftrail symbolize --debug-dir symbols d/trace.trail'
    matches "$output" "Read-only file system; name another file with -o"
}

@test "a real debuginfod gives names and lines, and is asked only where DEBUGINFOD_URLS says so" {
    needs debuginfod
    needs curl
    needs_namespaces
    record_oven
    use_server 8002
    # debuginfod listens on every address, so it gets a network that has only the loopback.
    unshare -rn bash -ec 'ip link set lo up
        DEBUGINFOD_URLS= debuginfod -p 8002 -d :memory: -c 1 -F symbols >server.log 2>&1 &
        trap "kill -9 $!" EXIT
        for try in {1..300}; do curl -sfo /dev/null "$DEBUGINFOD_URLS/buildid/$0/debuginfo" && break || sleep 0.1; done
        env -u DEBUGINFOD_URLS ftrail report >unset.txt
        [[ ! -e fetched ]]
        ftrail report --lines >served.txt
        rm -r fetched
        ftrail symbolize' "$id" 3>&-
    grep -q 'oven+0x' unset.txt
    grep -qF "bake() { /* src/oven.c:$(line BAKE) */" served.txt
    unset DEBUGINFOD_URLS
    equal "$(rows)" "$NAMED"
}

@test "a silent server is waited for once, and not at all for a trail that has its names" {
    record_oven
    ftrail record -o named.trail -p function ./whole 2>/dev/null
    serve 'held = []
while True:
    held.append(s.accept())
    print(file=open("asked", "a"))'
    ftrail report named.trail >/dev/null
    [[ ! -e asked && ! -e fetched ]]
    DEBUGINFOD_TIMEOUT=1 run -0 --separate-stderr ftrail profile --lines --diff trace.trail
    matches "$stderr" "waiting for DEBUGINFOD_URLS to send the debug file of oven \(build id $id\)"
    matches "$stderr" "a server was too slow to answer"
    matches "$output" 'oven\+0x'
    equal "$(wc -l <asked)" 1
}

@test "a server's file of another build is not used" {
    record_oven
    build_oven gcc -DSTEP=2
    serve 'body = open("whole", "rb").read()
while True:
    client = s.accept()[0]
    client.recv(65536)
    client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
    client.close()'
    is_unnamed
    matches "$(ftrail profile 2>&1)" "fetched/.* is of another build"
}

@test "after a server has failed, files that it sent earlier are still used" {
    record_oven
    mv trace.trail fetched.trail
    serve 'body = open("whole", "rb").read()
client = s.accept()[0]
s.close()
client.recv(65536)
client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
client.close()'
    equal "$(rows fetched.trail)" "$NAMED"
    build_oven gcc -DSTEP=2
    ftrail record ./oven 2>/dev/null
    run -0 ftrail profile --csv --diff fetched.trail
    matches "$output" "cannot get the debug file of oven \(build id $id\).*"$'\n'"take_tray,0,"
}

@test "--lines gives functions their own lines, and call sites those of the calls" {
    needs clang
    for build in gcc clang "gcc -gdwarf-4 -gz -flto" "gcc -gsplit-dwarf"; do
        # shellcheck disable=SC2086
        build_oven $build
        ftrail record -p function ./whole 2>/dev/null
        equal "$(texts --lines | sed -E '/^main/d; s/src\/oven.c://g; s/\.[a-z_]+\.0//g; s/preheat/warm/' | xargs)" \
            "bake ($(line BAKE)) <-main ($(line CALL_OF_BAKE)) warm ($(line WARM)) <-bake ($(line FIRST_CALL)) warm ($(
                line WARM)) <-bake ($(line SECOND_CALL)) take_tray ($(line TAKE_TRAY)) <-bake ($(line THIRD_CALL))"
    done
    ftrail report --lines >lines.txt
    equal "$(rows lines.txt --callees bake)" "$(rows --callees bake)"
    equal "$(ftrail export -F jsonl --lines | jq -r 'select(.name == "bake") | "\(.file) \(.line) \(.caller) \(.caller_line)"')" \
        "$PWD/src/oven.c $(line BAKE) main $(line CALL_OF_BAKE)"
}

@test "--lines in tables, exports and a crash" {
    build_oven
    run -139 ftrail record -p function_graph -e kmem ./oven fault
    ftrail symbolize --debug-dir symbols
    where() { ftrail profile --json --lines "$@" | jq -r '.[0] | "\(.file):\(.line)"'; }
    for flags in "--only take_tray" "--per-thread --only take_tray" "--slowest take_tray" "--callees bake --only take_tray" \
        "--diff trace.trail --only take_tray"; do
        # shellcheck disable=SC2086
        equal "$(where $flags)" "$PWD/src/oven.c:$(line TAKE_TRAY)"
    done
    matches "$(ftrail profile --tree --min-share 0 --lines)" "src/oven.c:$(line TAKE_TRAY) [^/]*take_tray"
    equal "$(where --memory --only 'take_tray*')" "$PWD/src/oven.c:$(line MALLOC)"
    matches "$(ftrail report --fold --lines)" "bake\(\) \{ /\* src/oven.c:$(line BAKE)"
    matches "$(ftrail profile --lines)" "Source  Function.* src/oven.c:$(line MAIN)  main"
    matches "$(ftrail export -F folded --lines)" "main \(src/oven.c:$(line MAIN)\);bake \(src/oven.c:$(line BAKE)\)"
    matches "$(ftrail report --lines)" "=> bake \(src/oven.c:$(line BAKE)\)"
    run -2 ftrail export -F trace-cmd --lines
    lacks 'oven\.c' ftrail report
    [[ $(ftrail report) == *"faulted at"* ]] || skip "perf did not see the fault"
    matches "$(ftrail report --lines)" "faulted at 0x[0-9a-f]+ in bake\+0x[0-9a-f]+ \(src/oven.c:$(line FAULT)\), accessing"
}

@test "call sites are named in a stripped program whose functions were not traced" {
    SITES='' build_oven
    ftrail record -p nop -e kmem ./oven 2>/dev/null
    matches "$(ftrail profile --memory)" '4242  oven\+0x'
    ftrail symbolize --debug-dir symbols
    matches "$(ftrail profile --memory --lines)" "src/oven.c:$(line MALLOC)  take_tray\+0x[0-9a-f]+/0x[0-9a-f]+"
}

@test "functions that share a row list their lines, and paths are escaped" {
    odd=$'a,"<b>;\e[1m\n\xff.c'
    printf 'static void twin(void) {}\nvoid other(void);\nint main(void) { twin(); other(); }\n' >"$odd"
    printf '\n\nstatic void twin(void) {}\nvoid other(void) { twin(); }\n' >b.c
    gcc -g ${SITES:+"$SITES"} "$odd" b.c -o twins
    ftrail record ./twins 2>/dev/null
    shown='a,"<b>;\x1b[1m\x0a\xff.c'
    equal "$(ftrail profile --lines --json --only twin | jq -r '.[0] | "\(.file) \(.line) \(.other_lines)"')" \
        "$PWD/$shown 1 $PWD/b.c:3"
    [[ $(ftrail profile --lines) == *"$shown:1, b.c:3  twin"* ]]
    [[ $(ftrail profile --lines --csv) == *",\"$PWD/${shown/\"/\"\"}\",3,"* ]]
    [[ $(ftrail report --lines) == *"main() { /* $shown:3 */"* ]]
    ftrail export -F jsonl --lines | jq -e .line
    lacks $'\e|<b>;' ftrail export -F folded --lines
    needs xmllint
    ftrail export -F flamegraph --lines -o - | xmllint --noout -
}

@test "--lines says when there is no debug information, or no build id" {
    build_oven gcc -g0
    ftrail record ./whole 2>/dev/null
    run -0 --separate-stderr ftrail profile --lines --json
    matches "$stderr" "whole has no lines: no debug information was found for build id $id; build it with -g"
    equal "$(jq -c '.[0] | [.file, .line]' <<<"$output")" '["",null]'
    build_oven gcc -Wl,--build-id=none
    ftrail record ./whole 2>/dev/null
    matches "$(ftrail report --lines 2>&1)" "whole has no lines: it has no build id"
}

@test "dwz's common file is found by its build id too" {
    needs dwz
    build_oven gcc -gdwarf-4 -DSTEP=2
    mv symbols/x.dbg symbols/y.dbg
    build_oven gcc -gdwarf-4
    dwz -m symbols/common -M /nowhere/common symbols/x.dbg symbols/y.dbg
    ftrail record ./oven 2>/dev/null
    equal "$(ftrail profile --json --lines --debug-dir symbols --only bake | jq -r '.[0] | "\(.file):\(.line)"')" \
        "$PWD/src/oven.c:$(line BAKE)"
}
