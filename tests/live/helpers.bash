# shellcheck shell=bash
# What the tests of live control share.

# start_puppet [COMMAND]...: starts live/puppet.c, by default under "ftrail run". Its pid is $puppet.
start_puppet() {
    [[ -e puppet ]] || with_events gcc puppet "$SITES" "$ROOT/tests/live/puppet.c"
    (($#)) || set -- ftrail run
    rm -f orders answers
    mkfifo orders answers
    "$@" ./puppet <orders >answers 3>&- &
    puppet=$!
    started+=("$puppet")
    exec {orders}>orders {answers}<answers
    tell switch
}

tell() {
    echo "$*" >&"$orders"
    read -r -t 20 -u "$answers" _
}

build_changer() {
    gcc -O2 -Wall -Werror ${SANITIZED:+-fsanitize=address} -I"$ROOT/include" -I"$ROOT/tests/programs" "$ROOT/tests/live/changer.c" -o changer \
        -L"$BUILD" -Wl,-rpath,"$BUILD" -lftrail-control
}

# Takes the columns off lines of a trace, in either layout.
bare() {
    sed -E '/^#|^ -+$|^$| => /d; s/^.*[0-9]: ([a-z_]+(:| <-))/\1/; s/^[^|]*\|  //; s/\} \/\*.*/}/'
}

# taken [DIRECTORY/]: what the trace holds, which is then cleared.
taken() {
    read_through bare -- get "${1-}trace"
    ftrail set "${1-}trace"
}

needs_fuse() {
    [[ -r /dev/fuse && -w /dev/fuse ]] || skip "needs access to /dev/fuse"
    needs_namespaces
}
