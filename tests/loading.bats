#!/usr/bin/env bats
# Programs that the runtime cannot be loaded into, or has no room in, run as they do untraced.
# shellcheck disable=SC2016

load helpers

WAYS=(execve execvp fexecve vfork spawn spawnp system popen raw)

# starter NAME COMPILER [FLAG]...
starter() {
    needs "$2"
    compile "$2" loading/starter.c "$1" "${@:3}" 2>compiler.err || skip "$2 ${*:3} cannot link: $(tail -1 compiler.err)"
    PATH=$PATH:$PWD
}

# same_as_plain [COMMAND... --] PROGRAM...: COMMAND comes before ftrail. Leaves what ftrail said in $said.
same_as_plain() {
    local before=() plain=0 traced=0
    if [[ " $* " == *" -- "* ]]; then
        while [[ $1 != -- ]]; do
            before+=("$1")
            shift
        done
        shift
    fi
    echo "${before[*]} ftrail ${HOW:-record} $*"
    rm -f trace.trail
    "${before[@]}" "$@" >plain.out 2>plain.err || plain=$?
    # shellcheck disable=SC2086
    "${before[@]}" ftrail ${HOW:-record -b 64} "$@" >traced.out 2>traced.err || traced=$?
    said=$(grep '^ftrail: ' traced.err || true)
    equal "$traced $(<traced.out) $(grep -v '^ftrail: ' traced.err)" "$plain $(<plain.out) $(<plain.err)"
    equal "$plain" "${STATUS:-3}"
}

# runs_untraced NAME REASON [CALLS]: ./NAME is a starter that cannot be traced. With 0, nor can its children.
runs_untraced() {
    local way
    starter native gcc
    same_as_plain "./$1"
    matches "$said" "^ftrail: ./$1 was not traced: [^:]*$2[^:]*ftrail: 0 calls"
    matches "$(ftrail report 2>&1)" "$1 was not traced: .*$2"
    HOW=run same_as_plain "./$1"
    matches "$said" "$1 runs untraced: .*$2"

    for way in "${WAYS[@]}"; do
        # It is started in that way, and starts a traceable program likewise.
        same_as_plain ./native "$way" "./$1" "$way" ./native
        matches "$said" "was not traced: .*$2"
        equal "$(count greet)" "${3:-1}"
    done

    printf '#! %s\n' "$PWD/$1" >script
    chmod +x script
    STATUS=100 same_as_plain ./native execve ./script nothing
    matches "$said" "script was not traced: .*$2"
}

@test "a musl program runs untraced, with the reason, and its children are traced" {
    starter musl musl-gcc
    runs_untraced musl "its libc is musl"
}

# The system's own, without a version and a symbol that came with 2.35. The new name has the same hash.
make_older_glibc() {
    local file
    mkdir older
    for file in libc.so.6 ld-linux-x86-64.so.2; do
        LC_ALL=C sed 's/GLIBC_2\.35\x00/GLIBC_2.3X\x00/; s/__rseq_size\x00/__rseq_sjYe\x00/' "$(gcc -print-file-name=$file)" >older/$file
    done
    chmod +x older/*
}

@test "so does a program with an older glibc" {
    make_older_glibc
    starter old gcc "-Wl,--dynamic-linker=$PWD/older/ld-linux-x86-64.so.2,-rpath,$PWD/older"
    run -3 ./old
    run -1 env LD_PRELOAD="$BUILD/libftrail.so" ./old
    [[ -n ${THOROUGH-} ]] || WAYS=(execvp spawn system)
    runs_untraced old "its glibc is older"
}

@test "so does a 32-bit program, and so do its children" {
    starter narrow gcc -m32
    ./narrow || (($? == 3)) || skip "this kernel runs no 32-bit programs"
    runs_untraced narrow "32-bit" 0
}

# hides_from_children NAME: ./NAME is a starter whose execs the runtime cannot hear of.
hides_from_children() {
    local before
    for before in "" "./native execve" "./native system"; do
        # shellcheck disable=SC2086
        same_as_plain $before "./$1" space=6000 raw ./native
        matches "$said" "any program started by ./$1 was not traced: .*put 'ftrail record' after it"
    done
    HOW=run same_as_plain "./$1" space=6000 raw ./native
    same_as_plain prlimit --as=$((600 << 20)):unlimited -- "./$1" raw ./native
    FTRAIL_KEEP_PRELOAD=1 same_as_plain "./$1" raw ./native
    equal "$(count greet)" 1
    [[ $said != *"any program started"* ]]
    "./$1" raw "$BUILD/ftrail" record ./native || true
    equal "$(count greet)" 1
    needs_namespaces
    make_root
    same_as_plain unshare -r -- "./$1" root=root raw /native
}

@test "the children of a static program get nothing of ftrail's, unless that is asked for" {
    [[ -z ${SANITIZED-} ]] || skip "AddressSanitizer cannot start under limits"
    starter native gcc
    starter static gcc -static -DPAST_LIBC
    hides_from_children static
}

@test "nor do those of a program that makes the system call itself, which is traced" {
    [[ -z ${SANITIZED-} ]] || skip "AddressSanitizer cannot start under limits"
    starter native gcc
    local variant
    for variant in "clang -O0" "gcc -O0" "gcc -O2"; do
        starter direct "${variant% *}" "${variant#* }" -DPAST_LIBC
        same_as_plain ./direct space=6000 raw ./native
        equal "$(count main)" 1
    done
    hides_from_children direct
}

@test "nor do those of a Go program that links libc" {
    needs go
    needs_time
    starter native gcc
    GOCACHE=$PWD/cache CGO_ENABLED=0 go build -buildmode=pie -o gopher "$ROOT/tests/loading/gopher.go"
    same_as_plain ./gopher /bin/sh -c 'echo "$LD_PRELOAD"; exit 3'
    matches "$said" "any program started by ./gopher was not traced"
    matches "$said" "gopher was not traced: it is a Go program"
    FTRAIL_KEEP_PRELOAD=1 same_as_plain ./gopher ./native
    equal "$(count greet)" 1
}

@test "a sanitizer's own exec does not cost a program its children" {
    starter native gcc
    starter checked gcc -fsanitize=address -static-libasan
    same_as_plain ./checked execve ./native
    equal "$(count greet)" 1
}

@test "no import of the preloaded copy means another function without its version" {
    readelf -W --dyn-syms "$(gcc -print-file-name=libc.so.6)" | awk '
        split($8, parts, "@+") == 2 && $7 != "UND" {
            if ($8 ~ /@@/) newest[parts[1]] = $2; else if (parts[2] == "GLIBC_2.2.5") first[parts[1]] = $2
        }
        END { for (name in first) if (first[name] != newest[name]) print name }' | sort >changed
    grep -qx realpath changed
    equal "$(nm -Du "$BUILD/ftrail-preload/libftrail.so.0" | awk '{ print $2 }' | sort | comm -12 - changed)" ""
}

# A root with a shell and ./native, and without ftrail.
make_root() {
    local file
    mkdir -p root/bin
    cp native root
    cp /bin/sh root/bin
    for file in $(ldd ./native /bin/sh | grep -o '/[^ ]* (' | cut -d' ' -f1); do
        cp --parents -L "$file" root
    done
}

@test "a child in a root or a mount namespace without the runtime hears nothing of it" {
    needs_namespaces
    starter native gcc
    make_root
    local way
    for way in execve vfork spawn system popen raw; do
        same_as_plain unshare -r -- ./native root=root "$way" /native
        matches "$said" "was not traced: it cannot open libftrail.so"
    done
    same_as_plain unshare -r -- unshare -m sh -c 'mount -t tmpfs none "$0" && ./native' "$BUILD"
    matches "$said" "native was not traced: it cannot open libftrail.so"
    same_as_plain unshare -r -- unshare -m sh -c 'mount -t tmpfs none "$FTRAIL_DIR" && ./native'
    matches "$said" "native was not traced: it cannot open the trail"
}

# copy_ftrail DIRECTORY
copy_ftrail() {
    mkdir -p "$1/ftrail-preload"
    cp "$BUILD/ftrail" "$BUILD/libftrail.so.0" "$1"
    cp "$BUILD/ftrail-preload/libftrail.so.0" "$1/ftrail-preload/x86_64"
    PATH=$PWD/$1:$PATH
}

@test "nor does a child whose user may not read the runtime, and its other preloads stay" {
    needs_root
    copy_ftrail private
    chmod 700 private
    same_as_plain env LD_PRELOAD=libm.so.6 -- setpriv --reuid=65534 --regid=65534 --clear-groups sh -c 'echo "$LD_PRELOAD"; exit 3'
    matches "$said" "sh was not traced: it runs as another user"
}

@test "a path with a space is preloaded through a link that no other user could make again" {
    needs_namespaces
    copy_ftrail 'two words'
    build shop
    mkdir -m 1777 shared
    # Only in a root of its own can the test have a directory that is private all the way up.
    mkdir -p root/{home,usr,proc,dev,tmp,etc} "root$PWD"
    chmod 755 root root/home
    cp -P /bin /lib /lib64 root
    cat >inside <<'END'
cd "$1"
preloaded() { 'two words/ftrail' record sh -c './shop >&2; echo "$LD_PRELOAD"'; }
HOME=$PWD/shared XDG_CACHE_HOME=$PWD/shared preloaded 2>refusal || true
HOME=/home XDG_CACHE_HOME=$PWD/shared preloaded >path
test -f "$(cat path)"
END
    env -u XDG_RUNTIME_DIR unshare -rm bash -ec 'for part in /usr /proc /dev /etc "$PWD"; do mount --rbind "$part" "root$part"; done
        chroot root sh -e "$PWD/inside" "$PWD"'
    matches "$(<refusal)" "no place for a link that other users cannot reach"
    matches "$(<path)" "^/home/.cache/ftrail/runtime-"
    equal "$(count tokenize) $(find shared "$FTRAIL_DIR" -mindepth 1)" "4 "
}

needs_limits() {
    [[ -z ${SANITIZED-} ]] || skip "AddressSanitizer cannot start under limits"
    compile gcc loading/hungry.c hungry
}

# Either the program was traced, or ftrail named the limit.
traced_or_explained() {
    [[ $said == *"(ulimit $1)"* ]] || equal "$(count take)" 1
}

# least OPTION COMMAND...: the lowest value of a limit, in KB, under which the command ends with 3.
least() {
    local low=0 high=1000000 middle
    while ((high - low > 4)); do
        middle=$(((low + high) / 2))
        prlimit "$1=$((middle * 1024))" "${@:2}" &>/dev/null || (($? != 3)) && low=$middle || high=$middle
    done
    echo "$high"
}

@test "a program gets all the memory that its limit allows, whoever set it" {
    needs_limits
    local pair option flag megabytes kb
    for pair in --as:-v --data:-d; do
        option=${pair%:*} flag=${pair#*:}
        for megabytes in $(scaled "16 70" "$(seq 10 15 200)") 600; do
            kb=$(($(least "$option" ./hungry "$megabytes") + 16))
            same_as_plain prlimit "$option=$((kb * 1024))" -- ./hungry "$megabytes"
            traced_or_explained "$flag"
            HOW="run -b 64" same_as_plain prlimit "$option=$((kb * 1024))" -- ./hungry "$megabytes"
            same_as_plain bash -c "ulimit $flag $kb; ./hungry $megabytes; exit"
            traced_or_explained "$flag"
        done
        # With room to pad the limit, it is traced, and gets no more than its own either.
        equal "$(count take)" 1
        same_as_plain prlimit "$option=$((kb * 1024)):unlimited" -- ./hungry "$megabytes"
        equal "$(count take)" 1
        STATUS=1 same_as_plain bash -c "ulimit $flag $kb; ./hungry $((megabytes + 16)); exit"
    done
    same_as_plain prlimit --as=$((16 << 30)) -- ./hungry 1000
    equal "$(count take)" 1
}

@test "a traced program can limit itself, and its children get its own limit" {
    needs_limits
    same_as_plain ./hungry 30 40
    equal "$(count take)" 1
    starter native gcc
    starter static gcc -static
    local way
    for way in execve vfork spawn system popen raw; do
        same_as_plain ./native space=6000 "$way" ./native
        matches "$said" "native was not traced: .*ulimit -v"
        same_as_plain ./native space=500000 "$way" ./native
        equal "$(count greet)" 1
    done
    same_as_plain ./native space=6000 execve ./static
    same_as_plain ./native space=500000 execve /usr/bin/env -i ./native
}

@test "a program runs under any limit on its stack, its files' size and its descriptors" {
    needs_limits
    local value
    for value in $(scaled "32 64" "$(seq 32 8 160)"); do
        same_as_plain prlimit --stack=$((value * 1024)) -- ./hungry 1
        traced_or_explained -s
        HOW="run -b 64" same_as_plain prlimit --stack=$((value * 1024)) -- ./hungry 1
        same_as_plain sh -c "ulimit -s $value; ./hungry 1"
        traced_or_explained -s
    done
    equal "$(count take)" 1
    for value in $(scaled "4 285000" "4 $(seq 20000 30000 500000)") 1000000; do
        rm -f "$FTRAIL_DIR/default"
        HOW=run same_as_plain prlimit --fsize=$((value * 1024)) -- ./hungry 1
        HOW=record same_as_plain prlimit --fsize=$((value * 1024)) -- ./hungry 1
        traced_or_explained -f
    done
    equal "$(count take)" 1
    same_as_plain bash -c '(ulimit -f 0; ./hungry 1) | cat; exit 3'
    equal "$(count take)" 1
    # bats has descriptors of its own.
    for value in $(scaled "4 7 15" "$(seq 4 20)"); do
        same_as_plain prlimit --nofile="$value" -- ./hungry 1 3>&- 4>&-
        traced_or_explained -n
        HOW=run same_as_plain prlimit --nofile="$value" -- ./hungry 1 3>&- 4>&-
        same_as_plain prlimit --nofile="$value" ./hungry 1 3>&- 4>&-
        equal "$(count take)" 1
    done
}

@test "a decoder library with an import that the runtime cannot supply is not used" {
    needs_namespaces
    SITES='' build shop
    local zydis
    zydis=$(realpath "$(gcc -print-file-name=libZydis.so)")
    LC_ALL=C sed 's/\x00memset\x00/\x00memzap\x00/; s/\x00memcpy\x00/\x00memzip\x00/' "$zydis" >changed.so
    nm -Du changed.so | grep -q memz || skip "this Zydis imports neither memset nor memcpy"
    run -0 in_namespace "mount --bind changed.so $zydis; ftrail record ./shop"
    matches "$output" "^sold.*shop was not traced: .*Zydis.* is damaged, or needs more of libc"
}
