# shellcheck shell=bash disable=SC2016,SC2154,SC2317
# The programs. Each function prepares files in its own directory, and ends with one of the kinds in drive.bash.
# Each mode runs in a copy of that directory, $RUN. A new program needs such a function, and a line in packages.txt.

# Language runtimes

program_bash() { rounds 3 bash "$WORKLOADS/shell.sh"; }
program_zsh() { rounds 3 zsh "$WORKLOADS/shell.sh"; }
program_chicken() { rounds 3 csi -s "$WORKLOADS/chicken.scm"; }
program_ecl() { rounds 3 ecl --norc --shell "$WORKLOADS/lisp.lisp"; }
program_emacs() { rounds 3 emacs -Q --script "$WORKLOADS/emacs.el"; }
program_erlang() { erlc "$WORKLOADS/work.erl" && rounds 3 erl +S 2:2 +sbwt none -noshell -run work; }
program_gawk() { rounds 3 gawk -M -f "$WORKLOADS/gawk.awk"; }
program_gforth() { rounds 3 gforth "$WORKLOADS/forth.fs"; }
program_ghostscript() { rounds 1 gs -q -sDEVICE=png16m -r30 -o page.png "$WORKLOADS/postscript.ps"; }
program_gjs() { rounds 3 gjs "$WORKLOADS/javascript.js"; }
program_guile() { rounds 3 guile --no-auto-compile "$WORKLOADS/guile.scm"; }
program_java() { javac -d . "$WORKLOADS/Work.java" && rounds 3 java -Xmx64m -XX:+UseG1GC -XX:-UsePerfData Work; }
program_jsc() { rounds 3 jsc "$WORKLOADS/javascript.js"; }
program_lua() { rounds 3 lua5.4 "$WORKLOADS/lua.lua"; }
program_luajit() { rounds 3 luajit "$WORKLOADS/lua.lua"; }
program_mono() { mcs -out:work.exe "$WORKLOADS/mono.cs" && rounds 3 mono work.exe; }
program_node() { rounds 3 node --expose-gc "$WORKLOADS/javascript.js"; }
program_perl() { rounds 3 perl "$WORKLOADS/perl.pl"; }
program_pypy() { rounds 3 pypy3 "$WORKLOADS/python.py"; }
program_python() { rounds 3 python3 "$WORKLOADS/python.py"; }
program_r() { rounds 3 Rscript --vanilla --default-packages=stats "$WORKLOADS/r.R"; }
program_racket() { rounds 3 racket "$WORKLOADS/racket.rkt"; }
program_ruby() { rounds 3 ruby "$WORKLOADS/ruby.rb"; }
program_sbcl() { rounds 3 sbcl --script "$WORKLOADS/lisp.lisp"; }
program_swipl() { rounds 3 swipl -q "$WORKLOADS/prolog.pl"; }
program_tcl() { rounds 3 tclsh "$WORKLOADS/tcl.tcl"; }

program_php() {
    rounds 3 php -dopcache.{enable_cli=1,jit=tracing,jit_buffer_size=16M,file_update_protection=0} "$WORKLOADS/php.php"
}

# The emulator is what is traced. Tracing the emulated program too takes 600 million calls a round.
program_qemu() { rounds 3 qemu-x86_64 -U LD_PRELOAD /usr/bin/lua5.4 "$WORKLOADS/lua.lua"; }

# ocaml_by COMPILER LIBRARY_SUFFIX
ocaml_by() {
    cp "$WORKLOADS/ocaml.ml" .
    "$1" -g -I +unix -I +threads {unix,threads}."$2" ocaml.ml -o work
    rounds 3 ./work
}

program_ocaml() { ocaml_by ocamlopt cmxa; }
program_ocamlrun() { ocaml_by ocamlc cma; }

# Tools

# numbered COUNT TEXT: that many copies of TEXT, in which each NN is the copy's number.
numbered() {
    seq "$1" | TEXT=$2 awk '{ text = ENVIRON["TEXT"]; gsub(/NN/, $1, text); print text }'
}

# The GHC program.
program_shellcheck() {
    numbered 12 'fNN() { for x in $(ls *.NN); do [ $x == "$1" ] && echo `cat $x | wc -l`; done; cd $2; }' >input
    filter 1 shellcheck -s sh -
}

# A static Go program.
program_shfmt() {
    numbered 20000 'fNN(){ for x in a b;do case $x in a)echo "${x:-NN}"|cat;;esac;done;}' >input
    filter 0 shfmt
}

# A Go program that calls a C++ library, which calls back into Go.
program_hugo() {
    mkdir assets layouts content
    ln -s /dev/stdin site.toml
    { echo 'disableKinds = ["taxonomy", "term", "RSS", "sitemap"]' && numbered 50 'params.pNN = NN'; } >input
    numbered 100 '@mixin mNN($x) { width: $x * NNpx; }' >assets/_mixins.scss
    echo '@import "mixins";
        @for $i from 1 through 300 { .c#{$i} { @include m7($i); &:hover { @extend .c1; } } }' >assets/a.scss
    echo '{{ (resources.Get "a.scss" | toCSS).Content | safeHTML }} {{ .Site.Params }}' >layouts/index.html
    after() { cat public/index.html; }
    filter 0 hugo --quiet --config site.toml --cacheDir "$RUN/cache"
}

cxx_input() {
    echo '#include <utility>' >input
    numbered 20 'template <int N> int fNN(int x) { if constexpr (N) return fNN<N - 1>(x * NN) + x; else throw x; }
        int gNN(int x) { int unused; try { return fNN<5>(x); } catch (int y) { return std::exchange(y, 0); } }' >>input
}

program_clang() { cxx_input && filter 0 clang++ -std=c++17 -Wall -O2 -S -o - -x c++ -; }

program_gcc() {
    cxx_input && g++ -std=c++17 -E -P -x c++ input -o whole && mv whole input
    filter 0 "$(g++ -print-prog-name=cc1plus)" -quiet -fpreprocessed -std=c++17 -Wall -O2 -o -
}

program_cmake() { rounds 1 cmake -P "$WORKLOADS/cmake.cmake"; }

program_ffmpeg() {
    ffmpeg -v error -f lavfi -i testsrc2=s=320x240:d=4 -f lavfi -i sine=d=4 -c:v mpeg4 -bf 2 -c:a mp2 -f nut input
    # Its output depends on memory that it has not initialised, also when untraced. This gives that memory one value.
    export MALLOC_PERTURB_=77
    filter 0 ffmpeg -v error -threads 2 -probesize 32 -i - -vf scale=176:144,unsharp -ar 48000 -c:v libx264 \
        -preset veryfast -threads 2 -c:a aac -fflags +bitexact -f framemd5 -
}

program_gdb() {
    cp "$WORKLOADS/gdb.txt" request
    rounds 0 gdb -q -nx -iex 'set debuginfod enabled off' -ex 'set prompt' -ex 'set confirm off'
}

program_git() {
    git init -q --bare repository
    numbered 1500 "$(printf '%s\n' 'commit refs/heads/main' 'committer A <a> NN +0000' 'data <<END' 'Change NN' END \
        'M 644 inline directory/NN' 'data <<END' 'Text NN' END)" | git -C repository fast-import --quiet
    git -C repository rev-list main | tac >input
    filter 0 git -C repository diff-tree --stdin --pretty --stat -p -M -C --word-diff
}

# Git's threads.
program_git-pack() {
    git init -q --bare from
    git init -q --bare to
    numbered 300 "$(printf '%s\n' blob 'data <<END' "$(seq -s ' NN ' 200)" END)" | git -C from fast-import --quiet
    git -C from cat-file --batch-all-objects --batch-check='%(objectname)' | git -C from pack-objects -q --stdout >input
    after() { git -C to cat-file --batch-all-objects --batch | cksum; }
    filter 0 git -C to index-pack --stdin --strict --threads=2
}

program_gpg() {
    local gpg=(gpg --homedir . -q --batch --no-autostart --no-permission-warning --passphrase word)
    seq 300000 | "${gpg[@]}" --s2k-count 65536 -c -z 1 >input
    filter 0 "${gpg[@]}" -d
}

program_imagemagick() {
    convert -size 300x300 gradient:red-blue -swirl 90 ppm:input
    filter 0 convert -limit thread 2 ppm:- -blur 0x2 -rotate 17 -resize 70% -colors 64 jpeg:-
}

program_jq() {
    numbered 3000 '{"id": NN, "tags": ["aNN", "b"], "text": "word NN and more"}' >input
    filter 5 jq -c '(try error(.tags) catch .[0]), (.text | gsub("(?<n>[0-9]+)"; "<\(.n)>")),
        first(label $out | range(9) | select(. > 3) | ., break $out), if .id == 3000 then halt_error else empty end'
}

program_make() {
    numbered 40 $'all: NN.out\nNN.out: ; @echo $(words $(foreach n,$(shell seq NN),$(subst 1,x,$n))) >$@' >input
    echo 'all: ; @cat *.out; exit 3' >>input
    filter 2 make -j3 -f /dev/stdin
}

# Its ciphers and its arithmetic are written in assembly.
program_openssl() {
    openssl genpkey -quiet -algorithm RSA -out key.pem
    openssl req -x509 -key key.pem -subj /CN=wild -out certificate.pem
    seq 200000 | openssl cms -encrypt -binary -aes256 -outform DER certificate.pem >input
    filter 0 openssl cms -decrypt -binary -inform DER -inkey key.pem
}

# The Rust program.
program_ripgrep() {
    numbered 50000 'line NN: the quick brown fox NN jumps' >input
    filter 0 rg -n -e '(\w+) (\d*77) j' -r '$2 $1'
}

program_sqlite() {
    cp "$WORKLOADS/sqlite.sql" request
    rounds 0 sqlite3 database
}

program_vim() {
    numbered 2000 'line NN of the text' >input
    filter 1 vim -u NONE -i NONE -N -n -es -S "$WORKLOADS/vim.vim" /dev/stdin
}

program_xz() {
    seq 500000 >input
    filter 0 xz -1 -T2 --block-size=200KiB
}

# Servers

# redis STATUS [VARIABLE=VALUE]...
redis() {
    # The package of the tools has the server too, under another name, and no service.
    ln -s /usr/bin/redis-check-rdb redis-server
    ask() { limited redis-cli -s socket "$@"; }
    is_ready() { ask ping; }
    has_saved() { ask info | grep bgsave_in_progress:0; }
    client() {
        limited redis-benchmark -s socket -n 100 -c 8 -t incr,lpush,sadd,zadd -r 1 >/dev/null &&
            ask <"$WORKLOADS/redis.txt" && await "end of the saving child" has_saved && ask info | grep bgsave_status
    }
    server "$1" env "${@:2}" ./redis-server --port 0 --unixsocket socket --io-threads 2 --save '' \
        --enable-debug-command yes
}

program_redis() {
    stop() { ask shutdown nosave; }
    redis 0
}

# Its crash report walks all stacks, and tests every anonymous mapping by overwriting it.
program_redis-crash() {
    stop() { ask debug segfault >/dev/null 2>&1; }
    after() { grep -aoE '^(=== REDIS BUG REPORT [A-Z]+|------ [A-Z ]+|Fast memory test [A-Z]+)' log; }
    # It overwrites its own rseq area too, so the kernel kills even a plain Redis that is preempted meanwhile.
    redis 139 GLIBC_TUNABLES=glibc.pthread.rseq=0
}

program_nginx() {
    unpack nginx
    cp "$WORKLOADS/nginx.conf" .
    seq 5000 >page.txt
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -subj /CN=localhost \
        -out certificate.pem 2>/dev/null
    ask() { limited curl -sS --noproxy '*' --unix-socket front --cacert certificate.pem --compressed "$@"; }
    is_ready() { ask https://localhost/page.txt && (($(processes | wc -w) == 3)); }
    processes() { cat pid && pgrep -P "$(<pid)"; }
    client() {
        ask 'https://localhost/proxy/page.txt?[1-10]' | cksum &&
            ask -w '%{http_code}\n' https://localhost/{old/42,missing,broken/} &&
            ask -r 10-29 https://localhost/page.txt
    }
    # After a reload, new workers are forked from a master that is traced.
    stop() {
        local workers
        workers=$(pgrep -d, -P "$(<pid)")
        kill -HUP "$(<pid)" && await "end of the old workers" eval "! ps -p $workers" &&
            client && kill -QUIT "$(<pid)"
    }
    after() { grep -a 'alert\|exited on signal' log; }
    server 0 usr/sbin/nginx -p . -c nginx.conf -e stderr
}

program_postgresql() {
    unpack "$(apt-cache depends postgresql | grep -om1 'postgresql-[0-9]\+')"
    local bin=(usr/lib/postgresql/*/bin)
    unprivileged "${bin[0]}/initdb" -D data -U wild -A trust --no-sync --no-locale
    ask() { limited psql -X -h "$PWD" -U wild postgres "$@"; }
    is_ready() { ask -c ''; }
    client() { ask -f "$WORKLOADS/postgresql.sql"; }
    stop() { kill -INT "$(head -n1 data/postmaster.pid)"; }
    after() { grep -ao 'terminated by signal.*\|database system is shut down' log; }
    server 0 "${bin[0]}/postgres" -D data -k "$RUN" -h '' -F -c dynamic_shared_memory_type=mmap \
        -c shared_preload_libraries=llvmjit
}

program_mariadb() {
    mkdir data
    ask() { limited mariadb --no-defaults -S data/socket "$@"; }
    is_ready() { ask -e 'select 1'; }
    client() { ask --force <"$WORKLOADS/mariadb.sql"; }
    stop() { ask -e shutdown; }
    server 0 mariadbd --no-defaults --datadir="$RUN/data" --socket=socket --skip-networking \
        --skip-grant-tables --innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=0
}
