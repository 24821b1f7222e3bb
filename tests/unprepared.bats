#!/usr/bin/env bats
# Programs that were not built for tracing.

load helpers
export SITES=

build_openings() {
    compile gcc any/openings.c program "$ROOT/tests/any/openings.S" -rdynamic "$@"
}

@test "every kind of first instruction moves, and unwinds" {
    local flags
    for flags in -pie -no-pie "-pie -Wl,-z,pack-relative-relocs"; do
        # shellcheck disable=SC2086
        build_openings $flags
        harmless ./program
    done
}

@test "tiny functions are traced with each linker's padding" {
    local linker
    for linker in bfd gold lld mold; do
        needs "ld.$linker"
        compile gcc safety/longjmp.c program -fuse-ld="$linker" -ffunction-sections -fcf-protection
        harmless ./program
    done
}

@test "what is not surely safe is skipped, and list says why" {
    build_openings
    run -0 ftrail list --functions ./program
    local name
    for name in loops_from_afar table_leads_back cold_leads_back; do
        matches "$output" "# $name is skipped: [^#]*first bytes"
    done
    matches "$output" "# has_neighbour is skipped: [^#]*short"
    matches "$output" "# takes_carry is skipped: [^#]*flags.*# gives_carry is skipped: [^#]*flags"
    ftrail record ./program 2>/dev/null
    equal "$(count loops_from_afar) $(count has_neighbour) $(count cold_leads_back.cold)" "0 0 0"
}

@test "a stripped program is as safe, and has names from its dynamic symbols or its unwind tables" {
    build_openings
    local address
    address=$(nm program | awk '$3 == "stack_has" { sub(/^0*/, "", $1); print $1 }')
    strip program
    harmless ./program
    equal "$(count "program+0x$address")" 5
    compile gcc any/openings.c program "$ROOT/tests/any/openings.S" -s -Wl,--export-dynamic-symbol={main,calls_*}
    ftrail record ./program 2>/dev/null
    equal "$(count callee) $(count calls_early)" "0 1"
}

@test "a separate debug file gives names, unless it is another build's" {
    compile gcc any/requests.c program -g
    objcopy --only-keep-debug program program.debug
    objcopy --strip-all --add-gnu-debuglink=program.debug program
    ftrail record ./program
    equal "$(count handle)" 2
    ftrail record --probe 'f find id' ./program
    matches "$(texts)" "id=1.*id=0"
    compile gcc any/requests.c program.debug -O0
    ftrail record ./program
    equal "$(count handle)" 0
}

@test "without a build id, a debug file is recognised by its CRC" {
    compile gcc any/requests.c program -g -Wl,--build-id=none
    objcopy --only-keep-debug program program.debug
    objcopy --strip-all --add-gnu-debuglink=program.debug program
    ftrail record ./program
    equal "$(count handle)" 2
    echo >>program.debug
    ftrail record ./program
    equal "$(count handle)" 0
}

@test "-pg and -mfentry builds, also as libraries" {
    local compiler flags
    for compiler in gcc clang; do
        for flags in -pg "-pg -mfentry" "-pg -mfentry -fno-plt" "-pg -mfentry -fno-pie -no-pie"; do
            echo "$compiler $flags"
            # shellcheck disable=SC2086
            compile "$compiler" any/requests.c program $flags
            equal "$(ftrail record ./program)" "$(./program)"
            equal "$(count handle) $(count check)" "2 2"
        done
    done
    compile gcc any/requests.c librequests.so -pg -mfentry -shared -fPIC
    gcc -o program -L. -lrequests -Wl,-rpath,"$PWD"
    ftrail record ./program
    equal "$(count 'check [librequests]')" 2
}

@test "a library is traced only if a filter names it" {
    compile gcc any/requests.c librequests.so -shared -fPIC
    gcc -o program -L. -lrequests -Wl,-rpath,"$PWD"
    ftrail record ./program
    equal "$(count 'check [librequests]')" 0
    local how
    for how in record run; do
        traced "$how" -l ':mod:libreq*' ./program
        equal "$(count 'check [librequests]')" 2
    done
}

@test "--libcalls adds calls into libraries, with either kind of binding and of PLT" {
    local flags
    for flags in -Wl,-z,lazy -Wl,-z,now "-fcf-protection -Wl,-z,ibtplt" -fuse-ld=lld -fpatchable-function-entry=5; do
        # shellcheck disable=SC2086
        compile gcc any/requests.c program $flags
        ftrail record --libcalls ./program
        equal "$(count 'mmap [libc]') $(count 'printf [libc]') $(count check)" "1 1 2"
    done
    ftrail record ./program
    equal "$(count 'mmap [libc]')" 0
    run -0 ftrail record --libcalls ./program
    [[ $output != *PLT* ]]
    compile gcc any/requests.c program -fno-plt
    run -0 ftrail record --libcalls ./program
    matches "$output" "bypass its PLT"
}

@test "--libcalls does no harm to calls that return twice, never, or elsewhere" {
    local source
    for source in exceptions.cpp longjmp.c coroutines.c forks.c cancellation.cpp shared_memory_children.c backtrace.c signals.c registers.c; do
        echo "$source"
        compile gcc "safety/$source" program
        ./program >plain.out 2>/dev/null
        ftrail record --flight --libcalls ./program 2>/dev/null | diff plain.out -
    done
}

@test "launchers are passed over, unless a filter names them" {
    compile gcc any/requests.c program -s
    ftrail record ./program
    local alone
    alone=$(graph)
    ftrail record timeout 60 env A=1 nice ./program
    equal "$(graph | tr -d ' {};' | grep .)" "$(tr -d ' {};' <<<"$alone" | grep .)"
    ftrail record --libcalls sh -c 'cat /dev/null; true'
    equal "$(graph)" ""
    ftrail record -l :mod:cat sh -c 'cat /dev/null; true'
    matches "$(graph)" '^cat\+0x'
}

@test "nomove-code leaves the code alone" {
    compile gcc any/requests.c program
    run -0 ftrail record -O nomove-code ./program
    matches "$output" "no traceable function"
}

@test "Rust, with a panic" {
    needs rustc
    local level
    for level in 0 3; do
        rustc -C opt-level=$level "$ROOT/tests/programs/shop.rs"
        run -0 --separate-stderr ftrail record ./shop
        equal "$output" "true 4"
        equal "$(calls | grep -c ' shop::cart::total')" 2
    done
}

@test "kmem events come from an allocator that is linked in" {
    local sites
    for sites in "" -fpatchable-function-entry=5; do
        SITES=$sites compile gcc any/allocator.c program -fno-builtin
        ftrail record -e kmem ./program
        matches "$(texts)" "kmalloc: call_site=main[^ ]* ptr=([0-9a-fx]+) bytes_req=12345.*kfree: call_site=main"
    done
}

@test "Go and static programs are refused with a reason, and run" {
    compile gcc any/requests.c program -static
    run -0 ftrail record ./program
    matches "$output" "^[0-9]+ 100.*statically linked"
    compile gcc any/requests.c program
    # The section by which Go's own tools know its programs.
    printf '\xff Go buildinf:' >info
    objcopy --add-section .go.buildinfo=info program
    run -0 ftrail record ./program
    matches "$output" "was not traced: [^;]*Go"
    equal "$(count handle)" 0
    run -1 ftrail list --functions ./program
    matches "$output" "Go"
}

@test "a program whose collector reads return addresses is refused with a reason, and runs" {
    compile gcc any/requests.c program -Dfind=caml_start_program
    run -0 ftrail record ./program
    matches "$output" "^[0-9]+ 100.*was not traced: it is an OCaml program"
    equal "$(count handle)" 0
    needs node
    run -0 --separate-stderr ftrail record --flight -l ':mod:*node*' node --expose-gc -p 'gc(), 6 * 7'
    equal "$output" 42
}

# same_when_traced COMMAND...
same_when_traced() {
    "$@" >plain.out
    ftrail record --flight "${FLAGS[@]}" "$@" >traced.out
    [[ -s plain.out ]]
    diff plain.out traced.out
}

@test "Debian's python3" {
    [[ -x /usr/bin/python3 ]] || skip "python3 is not installed"
    FLAGS=(-l '*:mod:python3*' -l ':mod:libz*' --libcalls)
    local library
    library=$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')
    cp -r "$library/asyncio" .
    # A pool of processes and threads; compression; the parser; and a module's own tests.
    ftrail record --flight "${FLAGS[@]}" /usr/bin/python3 -m compileall -qf -j2 -o1 asyncio
    equal "$(find asyncio -name '*.opt-1.pyc' | wc -l)" "$(find asyncio -name '*.py' | wc -l)"
    same_when_traced /usr/bin/python3 -c 'import sys, zlib; print(zlib.compress(open(sys.argv[1], "rb").read()))' asyncio/tasks.py
    same_when_traced /usr/bin/python3 -m ast "$library/argparse.py"
    same_when_traced /usr/bin/python3 -m doctest -v "$library/statistics.py"
    (($(ftrail profile --csv 2>/dev/null | wc -l) > 100))
}

@test "Debian's sqlite3" {
    needs sqlite3
    FLAGS=(-l ':mod:*sqlite3*')
    same_when_traced "$(command -pv sqlite3)" :memory: "create table t(a primary key, b); create virtual table f using fts5(b);
        with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000)
        insert into t select i, printf('word%d %x', i % 97, i * i) from n;
        insert into f select b from t; create index by_b on t(b); delete from t where a % 3 = 0;
        select count(*) from f where f match 'word7'; select sum(a) over (order by b), json_array(b) from t limit 5;
        pragma integrity_check"
    (($(count 'sqlite3VdbeExec [libsqlite3]') + $(count 'sqlite3_step [libsqlite3]') > 0))
}

@test "Debian's redis-server" {
    needs redis-cli
    # The package of the tools has the server too, under another name, and starts no service.
    ln -s "$(command -v redis-check-rdb)" redis-server
    in_background ftrail record --flight ./redis-server --port 0 --unixsocket socket --logfile log --io-threads 2
    wait_until redis-cli -s socket ping
    redis-benchmark -s socket -q -n 2000 -c 8 -t incr,lpush,sadd,zadd -r 1 >/dev/null
    equal "$(redis-cli -s socket eval "return pcall(error) or redis.call('llen', 'mylist')" 0)" 2000
    redis-cli -s socket bgsave
    wait_until test -s dump.rdb
    equal "$(redis-cli -s socket get counter:000000000000)" 2000
    redis-cli -s socket shutdown nosave
    wait $!
    redis-check-rdb dump.rdb
    (($(count processCommand) > 0))
}

@test "Debian's nginx" {
    local nginx=$BUILD/unpacked/usr/sbin/nginx
    "$nginx" -v || skip "nginx is not unpacked"
    needs curl
    needs_namespaces
    seq 20000 >page.txt
    echo "daemon off; user root; worker_processes 2; pid pid; events {} http { access_log off; gzip on; gzip_types *;
        $(printf '%s_temp_path temporary; ' client_body proxy fastcgi uwsgi scgi)
        server { listen 127.0.0.1:8080; root .; location /proxy/ { proxy_pass http://127.0.0.1:8080/; } } }" >nginx.conf
    # shellcheck disable=SC2016
    timeout 60 unshare -rn bash -ec 'ip link set lo up
        ftrail record --lossless "$1" -p . -c nginx.conf -e errors & trap "kill $!; wait" EXIT
        fetch() { curl -sSf --noproxy "*" --compressed --retry 20 --retry-delay 1 --retry-connrefused "http://127.0.0.1:8080/$1"; }
        until [[ -s pid ]]; do sleep 0.05; done
        for round in 1 2; do
            fetch "proxy/page.txt?[1-10]" | cmp - <(for _ in {1..10}; do cat page.txt; done)
            kill -HUP "$(<pid)"
        done' - "$nginx" 3>&-
    equal "$(count ngx_http_process_request)" 40
    run ! grep -E 'alert|exited on signal' errors
}
