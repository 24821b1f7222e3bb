#!/usr/bin/env bats
# What is installed, and what later versions must keep.

load helpers

FIXTURES=$ROOT/tests/fixtures

install_as() {
    meson install -C "$BUILD" --no-rebuild --quiet --destdir "$PWD/staged"
    mv "$(dirname "$(find staged -name bin)")" "$1"
}

# uses_whole_api PROGRAM
uses_whole_api() {
    "$@"
    texts -t api 2>/dev/null | diff - "$FIXTURES/api-0.1.txt"
    ftrail rm api
}

@test "an installed tree works wherever it is moved" {
    build shop
    install_as "moved here"
    "moved here/bin/ftrail" record ./shop
    equal "$(count tokenize)" 4
    equal "$(ls -A "$FTRAIL_DIR")" ""
    mv "moved here" again
    # shellcheck disable=SC2046
    build shop $(PKG_CONFIG_PATH=$PWD/again/lib/pkgconfig pkg-config --libs ftrail)
    equal "$(./shop)" sold
    ftrail record ./shop
    equal "$(count tokenize)" 4
    export PKG_CONFIG_PATH=$PWD/again/lib/pkgconfig
    local flags
    for flags in "$(pkg-config --cflags --libs ftrail)" "-static $(pkg-config --static --cflags --libs ftrail)" \
        "-static-pie $(pkg-config --cflags --libs ftrail-static)"; do
        # shellcheck disable=SC2086
        gcc "$ROOT"/tests/events/shop_{main,close}.c -o shop $flags
        equal "$(again/bin/ftrail stat -x, -e shop_order ./shop 2>&1)" 2,shop:shop_order
    done
    # shellcheck disable=SC2046
    gcc -I"$ROOT/tests/programs" "$ROOT/tests/live/changer.c" -o changer $(pkg-config --cflags --libs ftrail-control)
    ./changer 5 1
}

@test "outside projects build against it with CMake and with Meson" {
    needs cmake
    install_as prefix
    cmake -S "$ROOT/tests/outside" -B cmake -G Ninja -DCMAKE_PREFIX_PATH="$PWD/prefix"
    PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig meson setup meson "$ROOT/tests/outside"
    local tool
    for tool in cmake meson; do
        ninja -C "$tool"
        uses_whole_api "$tool/shared"
        uses_whole_api "$tool/static"
    done
    matches "$(readelf -d meson/shared)" "libftrail.so.0\]"
    lacks 'NEEDED.*ftrail' readelf -d cmake/static
}

# gdb's two symbols are left out, since nothing can be linked to them.
exports() {
    nm -g --defined-only "$@" | awk 'NF == 3 && $3 !~ /^FTRAIL_|[^@]@FTRAIL_DEBUGGER$/ { print $3 }' | LC_ALL=C sort
}

@test "the libraries export the API, and the runtime also the wrappers that the docs name" {
    equal "$(exports -D "$BUILD/libftrail-control.so" | xargs)" "$(printf 'ftrail_%s@@FTRAIL_0.1\n' get last_error set | xargs)"
    equal "$(exports "$BUILD/libftrail-control.a" | xargs)" "ftrail_get ftrail_last_error ftrail_set"
    exports -D "$BUILD/libftrail.so" | diff - "$FIXTURES/exports-0.1.txt"
    equal "$(exports "$BUILD/libftrail.a" | grep -vxFf <(cut -d@ -f1 "$FIXTURES/exports-0.1.txt"))" ""
}

@test "a plugin with the static runtime inside can be closed" {
    install_as prefix
    # shellcheck disable=SC2046
    echo '#include <ftrail.h>
        void work(void) { trace_printk("in the plugin"); }' |
        gcc -shared -fPIC -x c - -x none -o plugin.so $(PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --cflags --libs ftrail-static)
    echo '#include <dlfcn.h>
        #include <unistd.h>
        int main(void) { void *plugin = dlopen("./plugin.so", RTLD_NOW); ((void (*)(void))dlsym(plugin, "work"))();
            return dlclose(plugin) || usleep(50000); }' | gcc -x c - -o host
    ftrail set tracing_on 1
    FTRAIL_NAME=default ./host
    matches "$(texts -t default)" "in the plugin"
}

@test "the program of version 0.1 builds as C and as C++, and records the same" {
    local compiler
    for compiler in "gcc -std=c11" "clang -std=c11" "g++ -std=c++17 -x c++" "clang++ -std=c++17 -x c++"; do
        $compiler -O2 -Wall -Wextra -Werror -I"$ROOT/include" "$FIXTURES/api-0.1.c" -o api -L"$BUILD" -Wl,-rpath,"$BUILD" -lftrail -lftrail-control
        uses_whole_api ./api
    done
    local name
    while read -r name; do
        grep -qw "$name" "$FIXTURES"/api-*.c || fail "no fixture uses $name"
    done < <(grep -rhoP '^#define \K(?!FTRAIL_|ftrail_)\w+|^FTRAIL_INLINE \w+ \Ktrac\w+' "$ROOT/include")
}

@test "the headers give the same code, sites and USDT notes under -masm=intel" {
    local compiler syntax
    for compiler in "gcc -O0 -fPIC" "clang -O2 -fPIE" "g++ -O2 -x c++" "clang++ -O0 -std=c++17 -x c++"; do
        echo "$compiler"
        for syntax in att intel; do
            # shellcheck disable=SC2086
            with_events ${compiler%% *} shop ${compiler#* } -masm=$syntax -Wl,--build-id=none shop_main.c shop_close.c
            objdump --full-contents shop >$syntax.txt
        done
        diff att.txt intel.txt
        ftrail record -e all ./shop
        texts | diff - "$ROOT/tests/events/shop_expected.txt"
    done
}

@test "the trails of every format read as they did" {
    local trail format
    for trail in "$FIXTURES"/format-*.trail; do
        ftrail report -O funcgraph-abstime,funcgraph-proc "$trail" 2>/dev/null | diff - "${trail%.trail}.txt"
        for format in perfetto trace-cmd jsonl; do
            ftrail export -F $format -o out "$trail"
        done
    done
}

@test "a runtime and a command of different layouts refuse each other clearly" {
    build shop
    mkdir other
    # The layout's number follows its name, wherever the code has that.
    local file
    for file in ftrail libftrail.so.0; do
        perl -0777 -pe 's/ftrlive[\x01-\x1f]/ftrlive\x63/g' "$BUILD/$file" >"other/$file"
    done
    chmod +x other/ftrail
    other/ftrail set tracing_on 1
    run -1 ftrail run ./shop
    matches "$output" "from another version of ftrail \(layout 99"
    ftrail rm default

    cp "$BUILD/ftrail" other
    run -0 other/ftrail record ./shop
    matches "$output" "^sold.*its runtime is from another version of ftrail \(layout 99"
    equal "$(other/ftrail run ./shop)" sold
    matches "$(ftrail report -t default 2>&1)" "its runtime is from another version"
}

commands() {
    ftrail --help | awk '/^  [a-z]/ { print $1 }'
}

@test "every command has help with an example, and a man page with all of its flags" {
    needs man
    install_as prefix
    local command flag
    (($(commands | wc -l) >= 20))
    for command in $(commands); do
        matches "$(ftrail "$command" --help)" "^usage: ftrail $command.*"$'\n'"example: .*ftrail $command"
        LC_ALL=C MANWIDTH=200 man --warnings -M prefix/share/man "ftrail-$command" >page 2>warnings
        equal "$(<warnings)" ""
        for flag in $(ftrail --complete 1 "$command" - | grep -vx -- --help); do
            grep -qe "$flag" page || fail "the page of $command lacks $flag"
        done
    done
    matches "$(man -M prefix/share/man 5 ftrail)" set_graph_function
    matches "$(man -M prefix/share/man 3 ftrail)" TRACE_EVENT
}

shows() {
    tmux -S socket capture-pane -p | grep -qF -- "$1"
}

@test "bash and zsh complete commands, flags, events, functions and files" {
    needs tmux
    needs zsh
    install_as prefix
    with_events gcc shop shop_main.c shop_close.c
    ftrail record -o saved.trail ./shop >/dev/null
    ftrail set tracing_on 1
    printf '%s\n' 'PS1="ready> "' "source prefix/share/bash-completion/completions/ftrail" >rc
    printf '%s\n' 'PS1="ready> "' "fpath=($PWD/prefix/share/zsh/*(/) \$fpath); bindkey -e; autoload compinit; compinit -u -D" >.zshrc
    local shell typed later whole
    for shell in "bash --rcfile rc" "env ZDOTDIR=$PWD zsh -d"; do
        tmux -S socket -f /dev/null new-session -d -x 150 "$shell" 3>&-
        started+=("$(tmux -S socket display -p '#{pid}')")
        wait_until shows "ready>"
        while IFS='|' read -r typed later whole; do
            tmux -S socket send-keys -l "ftrail $typed$later"
            [[ -z $later ]] || tmux -S socket send-keys -N ${#later} Left
            tmux -S socket send-keys Tab
            wait_until shows "ftrail $whole"
            tmux -S socket send-keys C-e C-u
        done <<'CASES'
prof||profile
record --lossl||record --lossless
record -e shop:shop_ord| ./shop|record -e shop:shop_order
record -l close_s| ./shop|record -l close_shop
report saved.trail --function clo||report saved.trail --function close_shop
get options/funcgraph-ta||get options/funcgraph-tail
set current_tracer lockh||set current_tracer lockhold
report sav||report saved.trail
CASES
        tmux -S socket kill-server
        wait_until eval '! tmux -S socket has-session 2>/dev/null'
    done
}

# The selftest would use the kernel's own tracer, which is left to tests/kernel.
without_tracefs() {
    # shellcheck disable=SC2016
    unshare -rm sh -ec 'for place in $(awk "\$3 ~ /^(tracefs|debugfs)\$/ { print \$2 }" /proc/self/mounts); do
            [ ! -d "$place" ] || mount -t tmpfs none "$place"
        done; exec "$@"' - "$@"
}

@test "doctor says what is missing, and how to get it" {
    run -0 env "$NO_RSEQ" ftrail doctor
    matches "$output" "ok +shared memory.*missing +rseq [^"$'\n'"]*GLIBC_TUNABLES"
    local name
    for name in TSC FUSE ptrace perf tracefs; do
        matches "$output" "(ok|missing) +$name "
    done
    FTRAIL_DIR=/proc/none run -1 ftrail doctor
    matches "$output" "missing +shared memory .*set FTRAIL_DIR"
    equal "$(ls -A "$FTRAIL_DIR")" ""
}

@test "doctor --selftest passes, and fails where tracing does" {
    needs_namespaces
    install_as prefix
    strip prefix/lib/ftrail-selftest
    run -0 without_tracefs ftrail doctor
    matches "$output" "missing +tracefs"
    run -0 without_tracefs prefix/bin/ftrail doctor --selftest
    local tracer
    for tracer in function function_graph nop lockhold hwlat hwlat_detector; do
        matches "$output" "passed +$tracer "
    done
    matches "$output" "skipped +wakeup .*it needs tracefs"
    cp /bin/true prefix/lib/ftrail-selftest
    run -1 without_tracefs prefix/bin/ftrail doctor --selftest
    matches "$output" "FAILED +function_graph "
}

# stand_in COMMAND SCRIPT: takes the place of a command for scripts/packages.sh.
stand_in() {
    mkdir -p stand-ins
    printf '#!/bin/bash\n%s\n' "$2" | install /dev/stdin "stand-ins/$1"
}

# shellcheck disable=SC2016,SC2154
@test "packages.sh has dnf or pacman install what is missing and on offer" {
    local packages=(env PATH="$PWD/stand-ins:$PATH" "$ROOT/scripts/packages.sh")
    stand_in sudo '"$@"'
    stand_in dpkg-query false
    stand_in rpm '[[ ${!#} != @(meson|zydis-devel|libtracecmd-devel) ]]'
    stand_in dnf 'if [[ $* == *" install "* ]]; then echo "dnf ${*: -3}"; else [[ ${!#} == libtracecmd-devel ]] || echo found; fi'
    run -0 --separate-stderr "${packages[@]}" build build
    equal "${lines[-1]}" "dnf install meson zydis-devel"
    equal "$stderr" "dnf does not offer libtracecmd-devel, so it is left out."

    stand_in rpm false
    stand_in pacman 'case $* in --deptest*) [[ $2 != @(ninja|zydis) ]] ;; *--print*) [[ $3 != zydis ]] ;; *) echo "pacman $*" ;; esac'
    run -0 --separate-stderr "${packages[@]}" build deb
    equal "${lines[-1]}" "pacman --sync --needed --noconfirm ninja"
    matches "$stderr" "'deb' is made for Debian.*does not offer zydis"
    run -2 "${packages[@]}" no-such-task

    stand_in pacman false
    run -0 "${packages[@]}" build
    matches "$output" "nothing is installed"
}
