#!/usr/bin/env bats
# Programs that read their own stacks or memory, or have little of either to spare.

load helpers

@test "a personality routine sees its frame's true address, code and tables" {
    harmless_everywhere safety/frame_addresses.c
    equal "$(ftrail report -O funcgraph-tail | grep -c ' us .*} /\* middle')" 10
}

@test "calls from generated code, and from code without unwind tables, keep their return addresses" {
    harmless_everywhere safety/generated_code.c -fno-builtin
    lacks inferred ftrail report
    ftrail record -O nopatch-exits "${UNTRACED[@]}" ./program >/dev/null 2>traced.err
    matches "$(<traced.err)" "100 of the calls have inferred ends"
    equal "$(ftrail report 2>/dev/null | grep -c '(inferred)  |    } /\* helper')" 100
    equal "$(ftrail report 2>/dev/null | grep -c ' us .* in_helper')" 100
    equal "$(ftrail export -F jsonl -o - 2>/dev/null | jq -s 'map(select(.end_inferred and (.exact | not))) | length')" 100
    ftrail report >report.txt 2>/dev/null
    equal "$(count helper report.txt)" 100
}

@test "any number of calls with inferred ends are closed once their stack has been reused" {
    compile gcc safety/returned_calls.c program -O1 -fno-asynchronous-unwind-tables -fno-unwind-tables
    ftrail record -n go_deeper ./program
    equal "$(ftrail export -F jsonl -o - 2>/dev/null | jq 'select(.name == "leaf") | .depth')" 1
}

@test "LuaJIT's errors" {
    needs luajit
    local code='for i = 1, 200 do n = (n or 0) + #select(2, pcall(string.gsub, "a", "a", error)) end print(n)'
    equal "$(ftrail record luajit -e "$code" 2>messages)" 200
    matches "$(<messages)" ' [0-9.]{3,}[KM]? calls'
}

@test "Mono's walks of its own stack" {
    needs mcs
    cat >Walk.cs <<'END'
class Walk {
    static void Main() {
        System.GC.Collect();
        System.Console.WriteLine(System.Reflection.Assembly.GetExecutingAssembly().GetName().Name);
        try { throw new System.Exception(); } catch (System.Exception e) { System.Console.WriteLine(e.TargetSite.Name); }
    }
}
END
    mcs Walk.cs
    equal "$(ftrail record --flight mono Walk.exe 2>messages)" $'Walk\nMain'
    matches "$(<messages)" "calls have inferred ends"
}

# report_of HOW... -- ARGUMENT: what ./program's sanitizer says, without the addresses that vary.
report_of() {
    rm -f report.*
    local options=log_path=report:print_stacktrace=1:print_legend=0 status=0
    ASAN_OPTIONS=$options LSAN_OPTIONS=$options:${SUPPRESS-} TSAN_OPTIONS=$options UBSAN_OPTIONS=$options \
        "$@" 2>messages || status=$?
    echo "status $status"
    # libc keeps no frame pointer, so the frames past it are junk that varies with the environment.
    cat report.* | grep -v '0x[0-9a-f]*: \|^Shadow' | sed '/ in __libc_start_call_main /,/^$/d' |
        sed -E 's/\b0x[0-9a-f]{9,}/ADDRESS/g; s/==[0-9]+==|[pt]id=[0-9]+//g'
}

@test "sanitizers' reports and suppressions" {
    local case compiler flags wrong plain how
    for case in "gcc address use" "gcc leak leak" "gcc undefined overflow" "gcc thread use" "clang address use" \
        "gcc address leak"; do
        read -r compiler flags wrong <<<"$case"
        echo "$case"
        SITES='' compile "$compiler" safety/sanitized.c program -O1 -g -fno-omit-frame-pointer -fsanitize="$flags"
        plain=$(report_of setarch -R ./program "$wrong")
        [[ $plain != *LeakSanitizer\ has\ encountered* ]] || skip "LeakSanitizer needs ptrace"
        matches "$plain" "#[0-9].* (allocating_path|main|make)"
        for how in record run; do
            equal "$(report_of traced "$how" setarch -R "$PWD/program" "$wrong")" "$plain"
        done
    done
    echo leak:allocating_path >suppressions
    SUPPRESS=suppressions=suppressions
    SITES='' compile gcc safety/sanitized.c stripped -O1 -fno-omit-frame-pointer -fsanitize=address -static-libasan -s -rdynamic \
        -Wl,--exclude-libs,ALL
    matches "$(report_of ftrail record ./program leak)" "^status 0"
    equal "$(count allocating_path)" 1
    equal "$(report_of ftrail record ./stripped use)" "$(report_of ./stripped use)"
    SITES='' compile gcc safety/sanitized.c program -fno-omit-frame-pointer -fsanitize=address
    matches "$(report_of ftrail record ./program leak)" "^status 0"
    equal "$(qualities allocating_path)" "exact exact exact exact"
}

@test "an inferred end is found under a frame that has grown, and a crash does not blame that call" {
    local compiler
    for compiler in gcc clang; do
        compile "$compiler" safety/grown_frames.c program -fsanitize=undefined
        run -134 sh -c 'ftrail record -O nopatch-exits ./program 2>messages; exit $?'
        check_expectations messages
        matches "$(ftrail report 2>/dev/null)" "=> innocent \(may have returned\)"
    done
}

@test "a program with ThreadSanitizer is not attached to" {
    needs_ptrace
    echo 'int pause(void); int main(void) { return pause(); }' | gcc -fsanitize=thread -x c - -o program
    in_background setarch -R ./program
    local pid=$!
    wait_until grep -q libtsan "/proc/$pid/maps"
    run -1 ftrail attach "$pid"
    matches "$output" "ThreadSanitizer"
    kill -0 "$pid"
}

@test "gmon.out has every call" {
    needs gprof
    local flags how
    for flags in -pg "-pg -mfentry" "-pg $SITES"; do
        # shellcheck disable=SC2086
        SITES='' compile gcc any/requests.c program $flags
        ./program
        gprof -b -q program | grep -oP '\d+/\d+ +\w+' | sort >plain.arcs
        matches "$(<plain.arcs)" "2/2 +check"
        for how in record run; do
            rm gmon.out
            traced "$how" ./program
            gprof -b -q program | grep -oP '\d+/\d+ +\w+' | sort | diff plain.arcs -
            equal "$(count check)" 2
            [[ $how == run ]] || equal "$(qualities check)" "exact exact exact exact"
        done
    done
}

@test "hooks, probes and stack traces need little of a small stack" {
    harmless_everywhere safety/small_stacks.c -Wl,-z,now
    compile gcc safety/small_stacks.c program -Wl,-z,now -g
    ftrail record --lossless --probe 'f scale name:string' --probe 'r scale' -l 'scale:stacktrace' -l scale ./program
    equal "$(texts | grep -c 'name=')" 12000
    equal "$(texts | grep -c '=> work')" 12000
}

@test "a signal handler never runs on a stack of the runtime's" {
    compile gcc safety/scanned_stacks.c program
    ftrail record --flight --probe 'f leaf' ./program
    matches "$(texts | tail -1)" leaf
}

@test "nor does one in a confined program, whose hooks cannot block signals" {
    compile gcc safety/confined_handlers.c program
    ./program || skip "this CPU's signal frames are too large, or there is no seccomp"
    ftrail record --flight -O funcgraph-retval ./program
    (($(count leaf) > 0))
}

@test "a program that overwrites its anonymous memory to test it" {
    harmless_everywhere safety/memory_test.c -fno-stack-protector
    ftrail record --flight --budget 5 --probe 'r fill' --probe 'r count_errors' ./program | diff plain.out -
}

# crash_redis [LAUNCHER]...: leaves the crash report in ./log.
crash_redis() {
    rm -f log socket
    # With rseq, the kernel kills even an untraced Redis that is preempted while it tests its own TLS.
    in_background env "$NO_RSEQ" "$@" ./redis-server --port 0 --unixsocket socket --enable-debug-command yes --logfile log
    local server=$!
    wait_until test -S socket
    redis-cli -s socket debug segfault || true
    wait "$server" || true
}

@test "Redis finishes its crash report" {
    needs redis-check-rdb
    ln -s "$(command -v redis-check-rdb)" redis-server
    ulimit -c 0
    crash_redis
    grep -qa "Fast memory test PASSED" log || skip "its memory test dies untraced too, as on the stack guards of glibc 2.42"
    crash_redis ftrail record --flight
    matches "$(<log)" "Fast memory test PASSED.*BUG REPORT END"
    (($(count memtest_preserving_test) > 0))
}

@test "a fork under a seccomp filter that was installed past libc" {
    harmless_everywhere safety/own_filter.c
    echo ".globl _start; _start: xor %edi, %edi; mov \$231, %eax; syscall" | gcc -static -nostdlib -x assembler - -o exits
    compile gcc safety/own_filter.c program
    harmless ./program ./exits
    compile gcc safety/own_filter.c program -DHIDDEN_NUMBER
    harmless ./program
}

@test "children made past libc after no_new_privs are all recorded, and use up no shadow stacks" {
    compile gcc safety/unprivileged_children.c program
    ftrail record --lossless ./program >out 2>messages
    equal "$(count leaf)" "$(<out)"
    run -1 grep 'no shadow stack' messages
}

@test "a POSIX lock on a program outlasts spawning it and becoming it" {
    compile gcc safety/locked_program.c program
    harmless ./program
}

@test "threads' states are mapped as needed, and used again" {
    compile gcc safety/many_threads.c program -fno-builtin
    ftrail record --lossless ./program 2>messages
    equal "expect calls $(count leaf) leaf" "$(grep '^expect' messages)"
}

@test "an attached program keeps its static TLS" {
    needs_ptrace
    (($(readelf -lW "$BUILD/libftrail.so" | awk '$1 == "TLS" { print $6 }') <= 128))
    echo '__thread char own[1200] __attribute__((tls_model("initial-exec"))); char *get(void) { return own; }' |
        gcc -shared -fPIC -x c - -o own.so
    printf '#include <dlfcn.h>\n#include <stdio.h>\nint main(void) { getchar(); return !dlopen("./own.so", RTLD_NOW); }' |
        gcc -x c - -o program
    ./program </dev/null || skip "libc has less static TLS to spare"
    mkfifo input
    in_background sh -c 'exec ./program <input'
    local pid=$!
    exec 9>input
    wait_until test "/proc/$pid/exe" -ef program
    ftrail attach "$pid"
    echo >&9
    wait "$pid"
}

@test "code is not relocated in a module without unwind tables" {
    echo ".globl answer; .type answer, @function; answer: mov \$42, %eax; ret; .size answer, 6" |
        gcc -shared -nostdlib -Wa,--noexecstack -x assembler - -o libown.so
    echo 'const int table[] = {1};' | gcc -shared -nostdlib -x c - -o libdata.so
    echo 'int answer(void); int main(void) { return answer() != 42 || *(const char *)answer != (char)0xb8; }' |
        gcc -x c - -o program -L. -Wl,--no-as-needed,-rpath,"$PWD" -lown -ldata
    run -0 ftrail record -l ':mod:*' ./program
    matches "$output" "libown.so was not traced: it has no unwind tables"
    [[ $output != *libdata* ]]
}

@test "a child that the runtime cannot follow gets the limits that its parent set" {
    compile gcc safety/limited_child.c program
    equal "$(ftrail record ./program 2>messages | xargs)" "524288 524288"
    equal "$(ftrail record ./program confined 2>messages | xargs)" "524288 524288"
}

@test "a soft limit on memory is the program's, and does not hinder the recorder" {
    equal "$(ulimit -Sv 200000 && ftrail record -l :mod:bash bash -c 'ulimit -Sv' 2>messages)" 200000
    run ! grep untraced messages
    (($(records) > 0))
}

@test "no command shortens a trail, which would give its programs SIGBUS" {
    compile gcc programs/busy.c busy
    ftrail run -b 1024 ./busy 0 1
    exec {trail}<"$FTRAIL_DIR/default"
    local command before after
    for command in "set buffer_size_kb 64" reset "extract -o $FTRAIL_DIR/default"; do
        before=$(stat -Lc %s "/dev/fd/$trail")
        # shellcheck disable=SC2086
        ftrail $command
        after=$(stat -Lc %s "/dev/fd/$trail")
        ((after >= before))
    done
}
