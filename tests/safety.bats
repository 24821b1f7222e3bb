#!/usr/bin/env bats
# Small, legal programs of the kinds that tracers break. Each runs plain, under "record" and under "run".

load helpers

@test "exceptions and rethrow" {
    harmless_everywhere safety/exceptions.cpp
    has_true_ends
}

@test "exceptions with libc++ and LLVM's libunwind" {
    echo 'int main() {}' | clang++ -stdlib=libc++ -x c++ - -o probe 2>/dev/null || skip "libc++ is not installed"
    COMPILERS=clang harmless_everywhere safety/exceptions.cpp -stdlib=libc++ -rtlib=compiler-rt -unwindlib=libunwind
    matches "$(ldd program)" libunwind.so.1
    has_true_ends
}

@test "exceptions and backtraces with nongnu libunwind" {
    [[ -e $(gcc -print-file-name=libunwind.so.8) ]] || skip "libunwind8 is not installed"
    harmless_everywhere safety/exceptions.cpp -Wl,--no-as-needed -l:libunwind.so.8
    has_true_ends
    harmless_everywhere safety/backtrace.c -rdynamic -Wl,--no-as-needed -l:libunwind.so.8
}

@test "exceptions with a static unwinder" {
    harmless_everywhere safety/exceptions.cpp -static-libgcc -static-libstdc++
    # The unwinder is traced too, and some of its functions read their return addresses.
    equal "$(qualities thrower) $(qualities guarded)" "exact exact exact exact exact exact exact exact"
}

@test "pthread_cancel, pthread_exit, and main ending in pthread_exit" {
    harmless_everywhere safety/cancellation.cpp
}

@test "backtrace()" {
    harmless_everywhere safety/backtrace.c -rdynamic
    matches "$(xargs <traced.out)" "^innermost middle outer main "
}

@test "a profiler unwinds from inside the hooks" {
    harmless_everywhere safety/profiler.c
}

@test "gdb's bt shows every caller, and stepping through a hook ends" {
    needs gdb
    compile gcc safety/backtrace.c program -g
    gdb -batch -ex run /bin/true 2>&1 | grep -q 'exited normally' || skip "ptrace is not allowed"
    local how
    for how in record run; do
        # gdb lets go before the end: it sometimes fails when a process with two threads exits under it.
        # shellcheck disable=SC2016
        run -0 traced "$how" gdb -batch -ex 'break main' -ex run -ex 'break backtrace' -ex continue -ex bt \
            -ex 'finish' -ex 'delete' -ex 'up' -ex 'finish' -ex 'stepi 6000' \
            -ex 'break exit' -ex continue -ex 'printf "exits with %d\n", $edi' -ex detach ./program
        matches "$(grep '^#' <<<"$output" | grep -oP '(innermost|middle|outer|main)(?= \()' | xargs)" "^innermost middle outer main"
        matches "$output" "exits with 0"
        equal "$(count innermost)" 1
    done
}

@test "longjmp and siglongjmp" {
    harmless_everywhere safety/longjmp.c
}

@test "ucontext coroutines, also resumed on another thread" {
    harmless_everywhere safety/coroutines.c
    run ! grep 'inferred' traced.err
}

@test "Boost.Context fibers" {
    [[ -e /usr/include/boost/context/fiber.hpp ]] || skip "Boost.Context is not installed"
    harmless_everywhere safety/fibers.cpp -lboost_context
}

@test "millions of tail calls in bounded space" {
    harmless_everywhere safety/tail_calls.c
    local how
    for how in record run; do
        RUN_KB=131072 traced "$how" ./program 6000000
        equal "$(count pong)" 3000000
    done
}

@test "very deep recursion and small stacks" {
    harmless_everywhere safety/stacks.c -Wl,-z,now
}

@test "traced signal handlers at a high rate" {
    harmless_everywhere safety/signals.c
}

@test "a handler that interrupts a thread's very first call" {
    harmless_everywhere safety/first_call.c
}

@test "handlers that jump out of the hooks, with and without rseq" {
    local variant compiler level rseq how
    for variant in "${VARIANTS[@]}"; do
        read -r compiler level rseq _ <<<"$variant"
        compile "$compiler" safety/timeouts.c program "$level"
        for how in record run; do
            GLIBC_TUNABLES=glibc.pthread.rseq=$rseq RING_KB=32768 RUN_KB=65536 traced "$how" ./program 2>messages
            equal "$(count timeout) $(count at_the_end) $(lost)" "500 1 0"
            matches "$(graph | tail -2)" $'^  at_the_end\\(\\)'
        done
    done
}

@test "a signal that the program sends to its own group arrives once" {
    local how
    for how in record run; do
        equal "$(setsid -w ftrail "$how" bash -c 'trap "echo got" USR1; kill -USR1 0; sleep 0.2')" got
    done
}

@test "mlockall still fits the limit that it fits untraced" {
    harmless_everywhere safety/locked.c
}

@test "dlsym takes no lock that it does not take untraced" {
    harmless_everywhere safety/loader_lock.c
}

@test "the runtime takes no signal, descriptor, thread, child or heap" {
    harmless_everywhere safety/nothing_taken.c
}

@test "vfork, CLONE_VM and posix_spawn while other threads write" {
    RUN_KB=131072 harmless_everywhere safety/shared_memory_children.c
}

@test "fork, _Fork and a raw fork from a threaded program" {
    harmless_everywhere safety/forks.c
    equal "$(cut -d' ' -f1 calls.txt | sort -u | wc -l)" 39
    lacks 'was last in' ftrail report
    local how
    for how in record run; do
        traced "$how" --thresh 0.001 -n in_thread -C mono ./program
        equal "$(count in_child) $(count split)" "1200 36"
    done
}

@test "daemon" {
    harmless_everywhere safety/daemon.c
}

@test "unshare into a new pid namespace" {
    harmless_everywhere safety/new_namespace.c
}

@test "calls before main, after exit and in thread-exit destructors" {
    STATUS=3 harmless_everywhere safety/lifetime.cpp
    run ! grep 'no shadow stack' traced.err
}

@test "all registers, errno and stack arguments" {
    RING_KB=8 harmless_everywhere safety/registers.c
    local flags
    for flags in "-p function" "--thresh 1" "-C mono" "-C counter" "--max-graph-depth 1" "-g x87" "--graph-notrace x87"; do
        # shellcheck disable=SC2086
        ftrail record -b 8 $flags ./program
        # shellcheck disable=SC2086
        RUN_KB=8 traced run $flags ./program
    done
}

@test "the program's own malloc and libc functions" {
    harmless_everywhere safety/own_libc.c -fno-builtin -rdynamic -w
}

@test "jemalloc" {
    [[ -e $(gcc -print-file-name=libjemalloc.so.2) ]] || skip "jemalloc is not installed"
    harmless_everywhere safety/exceptions.cpp -Wl,--no-as-needed -l:libjemalloc.so.2
}

@test "RUNPATH and RTLD_NEXT stay the caller's" {
    mkdir private
    local compiler
    for compiler in gcc clang; do
        SITES=-fpatchable-function-entry=5 compile "$compiler" safety/loader.c private/libprivate.so -shared -fPIC -DPRIVATE
        # shellcheck disable=SC2016
        SITES=-fpatchable-function-entry=5 compile "$compiler" safety/loader.c libplugin.so -shared -fPIC -DPLUGIN '-Wl,-rpath,$ORIGIN/private'
        matches "$(objdump -d libplugin.so)" 'jmp[^<]*<dlopen'
        COMPILERS=$compiler harmless_everywhere safety/loader.c
        DEEPBIND=1 harmless ./program
    done
}

@test "closed descriptors, chroot, setuid and a seccomp filter that kills" {
    export RUN_KB=131072
    RING_KB=64 harmless_everywhere safety/confined.c
    harmless ./program through-syscall
}

@test "seccomp's strict mode" {
    harmless_everywhere safety/strict.c
    lacks ' us ' ftrail report --function leaf
}

@test "bfd, gold, lld and mold, with LTO, --gc-sections and -fcf-protection" {
    local compiler linker
    for compiler in gcc clang; do
        compile "$compiler" safety/exceptions.cpp program.o -c -fcf-protection -ffunction-sections
        for linker in bfd gold lld mold; do
            needs "ld.$linker"
            echo "$compiler $linker"
            "${compiler/gcc/g}++" program.o -o program -pthread -fuse-ld="$linker" -Wl,--gc-sections
            harmless ./program
            harmless env "$NO_RSEQ" ./program
        done
    done
    COMPILERS=gcc harmless_everywhere safety/longjmp.c -flto
    COMPILERS=clang harmless_everywhere safety/longjmp.c -flto -fuse-ld=lld
}

@test "a program that keeps capabilities across setuid, or moves to another namespace" {
    needs_root
    compile gcc safety/lifetime.cpp program
    ftrail run setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps +net_raw --ambient-caps +net_raw true
    STATUS=3 harmless unshare -m nsenter --mount=/proc/self/ns/mnt --wd=. ./program
}

@test "exit handlers after pthread_exit, and changes of privilege from a handler and past libc" {
    harmless_everywhere safety/last_thread.c
}

@test "static programs" {
    local source
    for source in exceptions.cpp signals.c forks.c shared_memory_children.c cancellation.cpp; do
        SITES=-fpatchable-function-entry=5 compile gcc "safety/$source" program -static -Wl,-u,ftrail_join "$BUILD/libftrail.a"
        RUN_KB=131072 harmless ./program
    done
}

@test "unwinding at every call" {
    local source
    for source in registers.c exceptions.cpp coroutines.c signals.c longjmp.c forks.c cancellation.cpp confined.c; do
        echo "$source"
        compile gcc "safety/$source" program
        ./program >plain.out 2>/dev/null
        ftrail record --flight -l '*:stacktrace:20000' --set stack_tracer_enabled=1 --worst '*' ./program >traced.out 2>/dev/null
        diff plain.out traced.out
    done
}

@test "AddressSanitizer builds" {
    # Clang links the sanitizer in, so without sites its functions are traced too, and add to the depths.
    mapfile -t VARIANTS < <(printf '%s\n' "${VARIANTS[@]}" | grep -v "^clang.*${SITES:+no-sites}")
    harmless_everywhere safety/exceptions.cpp -fsanitize=address -DSANITIZED
    equal "$(qualities tail_calls_guarded | cut -d' ' -f1,2,4)" "exact exact exact"
    harmless_everywhere safety/longjmp.c -fsanitize=address
}

@test "valgrind" {
    needs valgrind
    compile gcc safety/exceptions.cpp program
    harmless valgrind -q --error-exitcode=9 ./program
}

@test "valgrind, with a program that it finds in PATH" {
    needs valgrind
    mkdir bin
    compile gcc safety/exceptions.cpp bin/in_path
    PATH=$PWD/bin:$PATH run -0 ftrail record valgrind -q in_path
    [[ $output != *"was not traced"* ]]
    ftrail report >report.txt
    grep -q 'rethrower() {' report.txt
}
