#!/usr/bin/env bats
# What `ftrail record` captures.

load helpers

SHOP_GRAPH='main() {
  handle_request() {
    parse() {
      tokenize();
      tokenize();
    }
    store();
  }
  handle_request() {
    parse() {
      tokenize();
      tokenize();
    }
    nap();
    store();
  }
  store();
}'

# The calls that these flags leave of shop, on one line.
shop_with() {
    ftrail record "$@" ./shop >/dev/null 2>messages
    graph | tr -d '();' | xargs
}

library() {
    compile gcc programs/library.c "lib$1.so" -shared -fPIC -DNAME="$1" "${@:2}"
}

@test "the graph is the same for every compiler, PIE or not, with and without rseq" {
    local compiler flags
    pin
    for compiler in gcc clang; do
        for flags in "-pie" "-no-pie -fno-pie" "-O0" "-fcf-protection" "-fpatchable-function-entry=11" \
            "-fpatchable-function-entry=7,2"; do
            echo "$compiler $flags"
            # shellcheck disable=SC2086
            compile "$compiler" programs/shop.c shop $flags
            ftrail record ./shop
            equal "$(graph)" "$SHOP_GRAPH"
        done
    done
    ftrail record env "$NO_RSEQ" ./shop
    equal "$(graph)" "$SHOP_GRAPH"
}

@test "it passes on the output and the status, ends with one line, and leaves no trail" {
    build shop
    run -7 --separate-stderr ftrail record ./shop 7
    equal "$output" sold
    # shellcheck disable=SC2154
    matches "$stderr" '^ftrail: 13 calls, 0 records lost, [0-9.]+ KB in trace.trail; next: ftrail report$'
    equal "$(ls -A "$FTRAIL_DIR")" ""
}

@test "-l, -n, -g, --graph-notrace and --max-graph-depth select calls" {
    build shop
    pin
    equal "$(shop_with -l 'par*' -l nap)" "parse parse nap"
    equal "$(shop_with -l '[mn]a??' -l '?a?')" "main { nap }"
    equal "$(shop_with -l '* !*e* !main')" "nap"
    equal "$(shop_with -n '*e' -n main)" "handle_request handle_request { nap }"
    equal "$(shop_with -g parse)" "parse { tokenize tokenize } parse { tokenize tokenize }"
    equal "$(shop_with --graph-notrace handle_request)" "main { store }"
    equal "$(shop_with -g handle_request --set set_graph_notrace=parse)" \
        "handle_request { store } handle_request { nap store }"
    equal "$(shop_with --max-graph-depth 2)" "main { handle_request handle_request store }"
    equal "$(shop_with -g parse --max-graph-depth 1 -C mono)" "parse parse"
}

@test "a function that a filter leaves out is not patched" {
    build check_patch
    equal "$(ftrail record -l wanted ./check_patch | head -1)" "e9 90"
    equal "$(ftrail record -n wanted ./check_patch | head -1)" "90 e9"
    equal "$(ftrail record -p nop ./check_patch | head -1)" "0f 0f"
    lacks '^[^#]' ftrail report
}

@test "--thresh keeps the slow calls alone, and the rest take no room in the ring" {
    build shop
    build busy
    ftrail record --thresh 15000 ./shop
    equal "$(ftrail report -O nocontext-info | grep '}')" $'    } /* nap */\n  } /* handle_request */\n} /* main */'
    (($(column nap 3) >= 20000000 && $(column main 4) < $(column nap 4)))
    ftrail record --flight -b 8 --thresh 10s ./busy 0 1000000
    equal "$(lost) $(count leaf)" "0 0"
}

@test "the function tracer names callers, also in libraries without sites" {
    build shop
    ftrail record -p function ./shop
    matches "$(ftrail report -O nocontext-info | sed 1,2d | head -4 | xargs)" \
        '^main <-(libc\+0x[0-9a-f]+|__libc_start[a-z_]+ \[libc\]) handle_request <-main parse <-handle_request tokenize <-parse$'
    equal "$(ftrail profile --csv | sed -n 2p)" "tokenize,4,,,,,,,,exact,,exact,,,"
}

@test "every clock gives the same graph, and its own timestamps" {
    build shop
    pin
    local clock
    for clock in local global mono mono_raw boot tai x86-tsc; do
        ftrail record -C "$clock" ./shop
        equal "$(graph)" "$SHOP_GRAPH"
        (($(column nap 3) >= 19900000 && $(column nap 3) < 5000000000))
    done
    ftrail record -C counter -p function ./shop
    equal "$(ftrail report | awk '!/^#/ { print $4 + 0 }' | xargs)" "$(seq 13 | xargs)"

    local before after stamp
    before=$(cut -d. -f1 /proc/uptime)
    ftrail record -C boot -p function ./shop
    after=$(cut -d. -f1 /proc/uptime)
    stamp=$(ftrail report | awk '!/^#/ { print int($4); exit }')
    ((before <= stamp && stamp <= after))
}

@test "where the kernel distrusts the TSC, the default clock still works" {
    needs_namespaces
    build shop
    echo 'hpet acpi_pm' >sources
    in_namespace 'mount --bind sources /sys/devices/system/clocksource/clocksource0/available_clocksource
        ftrail record ./shop'
    (($(column nap 3) >= 20000000))
}

@test "linked and opened libraries are traced from their constructors on" {
    library linked
    library opened
    build plugins -Wl,--no-as-needed ./liblinked.so
    pin
    ftrail record ./plugins ./libopened.so
    equal "$(graph)" 'construct [liblinked]() {
  linked [liblinked]();
}
main() {
  construct [libopened]() {
    opened [libopened]();
  }
  enter [libopened]() {
    opened [libopened]();
  }
}'
    ftrail record -l ':mod:libop*' -n 'enter [libopened]' ./plugins ./libopened.so
    equal "$(calls | cut -d' ' -f3 | xargs)" "construct opened opened"
}

@test "names stay right when addresses are reused after dlclose" {
    library first
    library other
    build plugins
    local tracer
    for tracer in function_graph function; do
        run -0 --separate-stderr ftrail record -p "$tracer" ./plugins ./libfirst.so ./libother.so ./libother.so ./libfirst.so
        (($(sort -u <<<"$output" | wc -l) < 4))
        equal "$(count 'first [libfirst]') $(count 'other [libother]')" "4 4"
    done
    equal "$(ftrail report | grep -c 'other \[libother\] <-enter \[libother\]')" 2
}

@test "a library without start files is traced too" {
    library bare -nostartfiles -DNO_CONSTRUCTOR
    build plugins
    ftrail record ./plugins ./libbare.so
    equal "$(count 'bare [libbare]')" 1
}

@test "a program or library that is rebuilt or deleted while it runs keeps its names" {
    library first
    library other
    build plugins
    cp libfirst.so libplugin.so
    ftrail record ./plugins ./libplugin.so '!rm plugins libplugin.so; cp libother.so libplugin.so' ./libplugin.so
    rm lib*.so
    equal "$(count main) $(count 'first [libplugin]') $(count 'other [libplugin]')" "1 2 2"
}

@test "a stripped program is traced by address, also if its NOPs lie before the entry" {
    local linker
    for linker in bfd lld; do
        needs "ld.$linker"
        build shop -s -fuse-ld="$linker"
        ftrail record ./shop
        equal "$(calls | grep -c ' shop+0x')" 13
    done
    build shop -s -fpatchable-function-entry=5,2
    ftrail record ./shop
    equal "$(calls | grep -c ' shop+0x')" 13
}

@test "it follows exec, and says when a cleared environment stops that" {
    build shop
    ftrail record sh -c './shop; exec ./shop'
    equal "$(count main) $(calls | cut -d' ' -f1 | sort -u | wc -l)" "2 2"
    run -0 ftrail record sh -c './shop; env -i ./shop; LD_PRELOAD=libm.so.6 ./shop'
    matches "$output" "2 child programs were not followed"
    equal "$(count main)" 1
}

@test "C++ and Rust names are demangled, and globs match them" {
    build names
    ftrail record ./names
    equal "$(calls | cut -d' ' -f3- | LC_ALL=C sort)" '(anonymous namespace)::helper
hostile
main
shop::café
shop::cart::add
shop::cart::add
shop::cart::operator bool
shop::cart::operator[]
shop::cart::total.llvm.42
shop::convert<int, long>
shop::split.isra.0
split.part.0'
    local name
    while read -r name; do
        ftrail record -l "$name" ./names
        equal "$(calls | cut -d' ' -f3- | sort -u)" "$name"
    done < <(ftrail list --functions names)
    ftrail record -l split -l shop::split -l '*::total' -l _ZN4shop4cart3addEi ./names
    equal "$(calls | cut -d' ' -f3- | xargs)" "split.part.0 shop::split.isra.0 shop::cart::total.llvm.42 shop::cart::add"
}

@test "a real Rust program, with a panic" {
    # The flag is unstable, and recent.
    RUSTC_BOOTSTRAP=1 rustc -Z patchable-function-entry=5 "$ROOT/tests/programs/shop.rs" 2>/dev/null ||
        skip "needs a rustc with -Z patchable-function-entry"
    run -0 --separate-stderr ftrail record -l 'shop::cart::total*' -l shop::main ./shop
    equal "$output" "true 4"
    matches "$(calls | cut -d' ' -f2- | xargs)" '^0 shop::main( 1 shop::cart::total(::<u8>)?){2}$'
}

@test "the program waits rather than lose a record, however small the ring, and each wait is shown" {
    build busy
    run -0 ftrail record -b 8 ./busy 4 50000
    equal "$(lost) $(count leaf)" "0 200000"
    matches "$output" 'waited for the recorder [0-9]+ times, for [0-9.]+ s over all threads, between [0-9.]+ and [0-9.]+ s'
    local waits
    waits=$(grep -oP '\d+(?= times)' <<<"$output")
    ftrail report >report.txt
    matches "$(head -3 report.txt)" "# the program waited for the recorder $waits times"
    # A wait for a thread's first record is before the thread's part of the trace.
    (($(grep -cE '^# (worker[0-3]|busy)-[0-9]+ waited .*s for the recorder$' report.txt) >= waits - 5))
    equal "$(ftrail export -F jsonl -o - | grep -c '"waiting"')" "$(grep -c ' waited .*s for the recorder$' report.txt)"
}

@test "2, 8 and 64 busy threads have exact counts, in order" {
    build callers
    local threads name counted
    for threads in 2 8 64; do
        ftrail record -b 4096 ./callers "$threads" $(($(scaled 6400000 40000000) / threads)) >made 2>messages
        ftrail profile --csv >profile.csv
        counted=$(for name in left right one_round once worker; do grep "^$name," profile.csv | cut -d, -f1,2; done | xargs)
        equal "$counted" "$(<made)"
        matches "$(<messages)" ' 0 records lost'
        lacks 'lost records|partly' cat profile.csv
    done
}

@test "the hooks' cost is measured for each way of recording, and only totals and self times lose it" {
    build busy
    local way corrected raw
    for way in "ftrail record" "env GLIBC_TUNABLES=glibc.pthread.rseq=0 ftrail record" "ftrail record -C mono" \
        "ftrail record -O funcgraph-retval" "ftrail record --untimed leaf" "ftrail record --flight"; do
        lacks 'could not' sh -c "$way ./busy 0 20000 2>&1"
        IFS=, read -ra corrected < <(ftrail profile --csv | grep ^work,)
        IFS=, read -ra raw < <(ftrail profile --csv --raw | grep ^work,)
        ((corrected[-2] >= 20000 && (raw[2] - corrected[2] - corrected[-2]) ** 2 <= 4))
        equal "${corrected[*]:4:5}" "${raw[*]:4:5}"
    done
    matches "$(ftrail profile 2>&1)" "~[0-9.]+ .s .* leaf.*Total and Self leave out the hooks' cost, about [0-9]+ ns"
    matches "$(ftrail export -F folded)" '^\[estimated: overhead taken out\] 0'
    lacks 'overhead|~' ftrail profile --raw
    lacks overhead ftrail export -F folded --raw
    equal "$(ls -A "$FTRAIL_DIR")" ""

    # So few calls are not worth measuring for.
    ftrail record -o few.trail ./busy 0 100
    lacks overhead ftrail profile --csv few.trail
    matches "$(ftrail profile --diff few.trail 2>&1)" "few.trail does not have the hooks' cost, so that is left in both"
}

@test "--lossy never makes the program wait" {
    build busy
    pin
    run -0 ftrail record --lossy -b 8 -l '*' -l leaf -l work ./busy 4 50000
    (($(lost) > 0))
    lacks waited echo "$output"
}

@test "--flight keeps the end, counts the rest exactly, and gives true durations" {
    build busy
    pin
    run -0 ftrail record --flight -b 64 ./busy 0 500000
    equal $(($(records) + $(lost))) 1000004
    matches "$output" " $(lost) records lost"
    matches "$(ftrail report | sed -n 5p)" '^CPU:[0-9]+ \[LOST [0-9]+ EVENTS\]$'
    matches "$(ftrail report | tail -2)" 'us +\|    \} /\* work \*/.*us +\|  \} /\* main \*/$'
    # Half a million calls take far longer than the few thousand that are left. A preemption cannot move their median.
    (($(column work 3) > 20 * $(count leaf) * $(column leaf 6)))
}

@test "nooverwrite keeps the start instead" {
    build busy
    pin
    ftrail record --flight -b 64 -O nooverwrite ./busy 0 500000
    equal "$(graph | head -2 | xargs)" "main() { work() {"
    equal $(($(records) + $(lost))) 1000004
}

@test "with prefault, the hooks fault in no page" {
    build check_patch
    (($(ftrail record -b 16384 ./check_patch | tail -1) > 50))
    equal "$(ftrail record -O prefault ./check_patch | tail -1)" 0
}

@test "the recorder keeps off isolated CPUs, and the program does not" {
    needs_namespaces
    (($(nproc) > 1)) || skip "needs two CPUs"
    first_cpu >isolated
    # shellcheck disable=SC2016
    echo 'for i in $(seq 500); do taskset -pc $PPID | grep -qE ": $(cat isolated)([-,]|$)" || exec nproc; sleep 0.01; done' >check
    equal "$(in_namespace 'mount --bind isolated /sys/devices/system/cpu/isolated; ftrail record sh check')" "$(nproc)"
}

@test "a machine with 256 CPUs stays within the cap on ring memory" {
    needs_namespaces
    build shop
    echo 0-255 >online
    # shellcheck disable=SC2016
    in_namespace 'mount --bind online /sys/devices/system/cpu/online
        ftrail record sh -c "./shop; stat -c %s \$FTRAIL_DIR/*" >size'
    (($(tail -1 size) < (512 + 256 + 13) * 1024 * 1024))
    equal "$(count tokenize)" 4
    matches "$(ftrail report | sed -n 5p)" '^ [ 0-9]{3}\) '
}

@test "when stubs run out, entries are still recorded, and it says so" {
    {
        echo '.text; .globl main; .type main, @function; .type leaf, @function; leaf: .fill 5, 1, 0x90; ret'
        echo 'main: .cfi_startproc; .rept 270000; call leaf; .endr; xor %eax, %eax; ret; .cfi_endproc'
        echo '.section .note.GNU-stack, ""'
    } | gcc -x assembler - -o sites
    run -0 ftrail record --lossless ./sites
    matches "$output" "7857 calls were recorded without their exit"
    equal "$(count leaf)" 270000
}

@test "the runtime needs libc alone, and exports only its own names and its wrappers" {
    equal "$(readelf -d "$BUILD/libftrail.so" | grep -oP 'NEEDED.*\[\K[^]]+' | sort | xargs)" "ld-linux-x86-64.so.2 libc.so.6"
    run ! grep -E 'alloc|free|mem|str[lcn]|mutex|open|mmap|tls_get' <(nm -Du "$BUILD/libftrail.so")
    run ! grep -E 'alloc|free|mem|str|mutex|stub|hook' <(nm -D --defined-only "$BUILD/libftrail.so" | grep -v ' ftrail_')
}
