#!/usr/bin/env bats
# The cache of the branch analysis. How much time it saves is for the benchmarks.

load helpers

# Builds ./cached, and gives the test a cache of its own.
prepare() {
    export FTRAIL_CACHE=$PWD/cache
    SITES='' build cached -Wl,--build-id=0xabcdef "$@"
}

# runs_traced [PREFIX]...
runs_traced() {
    equal "$("$@" ftrail record ./cached 2>messages) $(count count_down)" "12 1"
}

# A miss always writes a new file.
entries() {
    find "${1:-cache}" -type f -printf '%f %i %T@\n' | sort
}

count_entries() {
    entries "$@" | wc -l
}

@test "a second start takes the analysis from the cache, and traces the same" {
    prepare
    runs_traced
    local first graph
    first=$(entries) graph=$(graph)
    matches "$first" '^abcdef-[0-9a-f]{16}\.analysis [0-9 .]+$'
    equal "$(stat -c %a cache cache/* | xargs)" "700 600"
    runs_traced
    equal "$(entries)" "$first"
    equal "$(graph)" "$graph"
}

@test "a stripped program has the same functions and calls with the cache as without" {
    needs sqlite3
    export FTRAIL_CACHE=$PWD/cache
    local cache profiles=()
    for cache in '' "$FTRAIL_CACHE" "$FTRAIL_CACHE"; do
        FTRAIL_CACHE=$cache ftrail record -l '*' -l ':mod:libsqlite*' sqlite3 :memory: 'select 6 * 7' >answer 2>messages
        equal "$(<answer)" 42
        profiles+=("$(ftrail profile --csv | cut -d, -f1,2 | sort)")
    done
    equal "$(count_entries)" 2
    matches "${profiles[0]}" sqlite3_step
    equal "${profiles[1]}" "${profiles[0]}"
    equal "${profiles[2]}" "${profiles[0]}"
}

@test "a file that is edited or stripped is analysed again, though it keeps its build id, inode and time" {
    prepare -DLOOPS
    mv cached edited
    prepare
    equal "$(cmp -l cached edited | wc -l)" 1
    runs_traced
    touch -r cached edited
    cp -p edited cached
    equal "$(ftrail record ./cached 2>messages) $(count count_down) $(count main)" "30 0 1"
    strip cached
    equal "$(ftrail record ./cached 2>messages) $(count_entries)" "30 3"
}

@test "a debug file that appears later counts" {
    prepare
    objcopy --only-keep-debug cached symbols
    strip cached
    cp symbols cached.debug
    objcopy --add-gnu-debuglink=cached.debug cached
    rm cached.debug
    ftrail record ./cached
    mv symbols cached.debug
    runs_traced
    equal "$(count_entries)" 2
}

@test "an entry that is damaged, another file's, or not private is replaced" {
    prepare -DLOOPS
    ftrail record ./cached
    mv cache/* other
    prepare
    runs_traced
    local entry damage
    entry=$(echo cache/*)
    cp "$entry" sound
    # shellcheck disable=SC2016
    for damage in 'truncate -s -1 $1' 'truncate -s 7 $1' ': >$1' 'echo >>$1' 'cp other $1' 'truncate -s 1G $1' \
        'printf "\377" | dd of=$1 bs=1 seek=100 conv=notrunc' 'chmod 666 $1' 'ln -sf ../sound $1' 'rm $1; mkfifo $1'; do
        sh -c "$damage" - "$entry"
        runs_traced
        equal "$(stat -c '%a %F' "$entry")" "600 regular file"
        cmp "$entry" sound
    done
}

@test "another build of the runtime does not use the entry" {
    prepare
    runs_traced
    ftrail set current_tracer function_graph
    equal "$(LD_PRELOAD=$BUILD/tests/injection/libftrail.so.0 FTRAIL_NAME=default ./cached) $(count count_down -t default)" "12 1"
    equal "$(count_entries)" 2
}

@test "the folder follows the environment, and only the command makes it" {
    prepare
    unset FTRAIL_CACHE XDG_CACHE_HOME
    mkdir home other
    HOME=$PWD/home runs_traced
    HOME=$PWD/home XDG_CACHE_HOME=$PWD/xdg runs_traced
    equal "$(count_entries home/.cache/ftrail) $(count_entries xdg/ftrail)" "1 1"
    HOME=$PWD/other FTRAIL_CACHE='' runs_traced
    HOME=$PWD/other FTRAIL_CACHE=relative runs_traced
    HOME=$PWD/other XDG_CACHE_HOME=/dev/null runs_traced
    HOME=$PWD/other/missing runs_traced
    HOME=$PWD/home ftrail record env HOME="$PWD/other" ./cached
    equal "$(count count_down) $(find other -mindepth 1)" "1 "
    [[ ! -e relative ]]
}

@test "a folder that others can write to is not used" {
    prepare
    mkdir -m 777 cache
    runs_traced
    equal "$(entries)" ""
}

@test "root leaves another user's home, folder and entries alone" {
    needs_root
    prepare
    runs_traced
    chown 65534 cache/*
    runs_traced
    equal "$(stat -c %u cache/*)" 0
    rm cache/*
    mkdir home
    chown 65534 cache home
    runs_traced
    runs_traced env -u FTRAIL_CACHE -u XDG_CACHE_HOME HOME="$PWD/home"
    equal "$(find cache home -mindepth 1)" ""
}

@test "a full or read-only folder does no harm" {
    needs_namespaces
    prepare
    mkdir cache
    unshare -rm sh -ec 'mount -t tmpfs -o size=4k,mode=700 none cache; echo >cache/ballast
        ftrail record -o full.trail ./cached; ls cache
        mount -o remount,ro cache; ftrail record ./cached' >output
    equal "$(xargs <output) $(count count_down full.trail) $(count count_down)" "12 ballast 12 1 1"
}

@test "a limit on the size of files does not kill the program" {
    prepare
    equal "$(ftrail record sh -c 'ulimit -f 0; exec ./cached' 2>messages) $(count count_down)" "12 1"
    equal "$(entries)" ""
}

@test "nothing is written under a seccomp filter that the trail's maker did not have" {
    prepare
    SITES='' compile gcc programs/no_renaming.c killing
    SITES='' compile gcc programs/no_renaming.c allowing -DACTION=SECCOMP_RET_ALLOW
    ftrail set current_tracer function_graph
    equal "$(./killing ftrail run ./cached) $(count count_down -t default) $(entries)" "12 1 "
    # As in a container.
    runs_traced ./allowing
    equal "$(count_entries)" 1
    equal "$(./killing ftrail run ./cached) $(count count_down -t default)" "12 2"
}

@test "programs that start together leave one whole entry" {
    prepare
    ftrail record sh -c 'for i in 1 2 3 4 5 6 7 8; do ./cached & done; wait' >output
    equal "$(sort -u output) $(count count_down) $(count_entries)" "12 8 1"
    local first
    first=$(entries)
    runs_traced
    equal "$(entries)" "$first"
}

@test "the oldest entries and leftovers go when the cache is full, and no other file does" {
    prepare
    mkdir cache
    truncate -s 100M cache/{a.analysis,b.analysis.123,c.analysis,notes}
    touch -d '3 days ago' cache/{notes,a.analysis}
    touch -d '2 days ago' cache/b.analysis.123
    touch -a cache/a.analysis
    runs_traced
    matches "$(cd cache && LC_ALL=C && echo *)" '^a.analysis abcdef-[^ ]* c.analysis notes$'
    rm cache/*
    touch cache/{1..1002}.analysis
    runs_traced
    equal "$(count_entries) $(entries | grep -c ^abcdef)" "1000 1"
}
