# shellcheck shell=bash
# What the bats files share. Each test runs in its own directory, with its own live trails.

bats_require_minimum_version 1.5.0

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
BUILD=${BUILD:-$ROOT/build}
# For a test program that includes headers from src/.
# shellcheck disable=SC2034
SOURCE_INCLUDES=(-I"$ROOT/src" -I"$ROOT/src/arch/$(uname -m)/include" -I"$ROOT/include")
# What a real kernel printed.
REFERENCE=${REFERENCE:-$ROOT/tests/fixtures/kernel-6.12}
PATH=$BUILD:$PATH
# An empty SITES builds programs without patch sites.
SITES=${SITES--fpatchable-function-entry=5}
export NO_RSEQ=GLIBC_TUNABLES=glibc.pthread.rseq=0
export BATS_TEST_TIMEOUT=${BATS_TEST_TIMEOUT:-240}

# "COMPILER LEVEL RSEQ [no-sites]". Each pair of the first three occurs; THOROUGH has the whole matrix.
VARIANTS=("gcc -O0 0" "gcc -O2 1" "clang -O0 1" "clang -O2 0 no-sites")
[[ -z ${THOROUGH-} ]] || VARIANTS=({gcc,clang}\ -O{0,2}\ {0,1}{\ no-sites,})

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    FTRAIL_DIR=$(mktemp -d /dev/shm/ftrail-test.XXXXXX)
    export FTRAIL_DIR XDG_STATE_HOME=$BATS_TEST_TMPDIR/state FTRAIL_CACHE=$BATS_RUN_TMPDIR/cache
    unset FTRAIL_NAME DEBUGINFOD_URLS
    started=()
}

teardown() {
    ((${#started[@]} == 0)) || kill -9 "${started[@]}" 2>/dev/null || true
    rm -rf "$FTRAIL_DIR" "${open_directory-}"
}

fail() {
    echo "$*" >&2
    return 1
}

equal() {
    # Two readers that fail in the same way do not agree (see read_through).
    [[ $1 != *"'ftrail "*"' ended with status "* ]] || fail "$1" || return
    [[ $1 == "$2" ]] || fail "expected:"$'\n'"$2"$'\n'"but got:"$'\n'"$1"
}

matches() {
    [[ $1 =~ $2 ]] || fail "expected a match for: $2"$'\n'"but got:"$'\n'"$1"
}

# lacks PATTERN COMMAND...: the command succeeds, and no line of its output matches. A pipe into grep would also pass
# if the command crashed.
lacks() {
    local text
    text=$("${@:2}") || fail "'${*:2}' ended with status $?" || return
    ! grep -E -- "$1" <<<"$text" || fail "'${*:2}' printed a match for: $1"
}

# scaled USUAL THOROUGH: the one that applies to this run.
scaled() {
    [[ -z ${THOROUGH-} ]] && echo "$1" || echo "$2"
}

needs() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

needs_time() {
    [[ -n ${THOROUGH-} ]] || skip "needs THOROUGH=1"
}

needs_perf() {
    [[ $(ftrail stat -x, -e sched_switch true 2>&1) != *"left out"* ]] || skip "needs perf_event_open"
}

needs_root() {
    ((EUID == 0)) || skip "needs root"
}

# compile COMPILER SOURCE OUTPUT [FLAG]...: COMPILER is gcc or clang; SOURCE is relative to tests/.
compile() {
    local compiler=$1
    [[ $2 != *.cpp ]] || compiler=$([[ $1 == gcc ]] && echo g++ || echo clang++)
    "$compiler" -O2 ${SITES:+"$SITES"} -Wall -Werror -I"$ROOT/tests/programs" "$ROOT/tests/$2" -o "$3" -pthread "${@:4}" || return
    # Without sites, only a filter keeps a function untraced.
    UNTRACED=()
    [[ -n $SITES ]] || mapfile -t UNTRACED < <(sed -n 's/.*UNTRACED[^(]*[ *~]\(\w*\)(.*/-n\1\n-n*::~\1/p' "$ROOT/tests/$2")
}

# build NAME [FLAG]...: tests/programs/NAME.c or .cpp becomes ./NAME.
build() {
    local source=programs/$1.c
    [[ -e $ROOT/tests/$source ]] || source+=pp
    compile gcc "$source" "$1" "${@:2}"
}

# with_events COMPILER OUTPUT SOURCE [FLAG or SOURCE]...: links the runtime. Sources are in tests/events.
with_events() {
    local word words=()
    for word in "${@:3}"; do
        [[ -n $word ]] || continue
        [[ $word =~ ^[a-z_]+\.(c|cpp)$ ]] && words+=("$ROOT/tests/events/$word") || words+=("$word")
    done
    "$1" -O2 -Wall -Wextra -Werror -I"$ROOT/include" -I"$ROOT/tests/programs" "${words[@]}" -o "$2" -pthread \
        -L"$BUILD" -Wl,-rpath,"$BUILD" -lftrail
}

# read_through FILTER... -- ARGUMENT...: filters what ftrail prints. If ftrail fails, the result is a sentence that says
# so, since a command substitution hides the status, and many tests expect "" or 0.
read_through() {
    local filter=() status
    while [[ $1 != -- ]]; do
        filter+=("$1")
        shift
    done
    ftrail "${@:2}" | "${filter[@]}"
    status=${PIPESTATUS[0]}
    ((status == 0)) || { echo "'ftrail $2' ended with status $status" && return 1; }
}

# Each record's text, without the columns before it.
texts() {
    read_through sed '/^#/d' -- report -O nocontext-info "$@"
}

# The example, as ./server and ./client.
build_server() {
    with_events gcc server "$SITES" "$ROOT/examples/server/server.c"
    gcc -O2 -Wall -Werror "$ROOT/examples/server/client.c" -o client
}

# in_background COMMAND...: it is ended with the test, and its pid is $!.
in_background() {
    "$@" 3>&- &
    started+=($!)
}

# Runs ./server in the live trail, with two busy clients. Their pids are $server and $clients.
start_busy_server() {
    in_background ftrail run "$@" ./server socket
    server=$!
    wait_until test -S socket
    in_background ./client socket 0
    clients=($!)
    in_background ./client socket 0
    clients+=($!)
}

# A client ends as soon as a request fails.
server_is_well() {
    kill -0 "$server" "${clients[@]}"
    ./client socket 100
}

as_nobody() {
    setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
}

# The graph alone, with no columns. Closing names depend on migrations, so they are dropped.
graph() {
    read_through sed -E '/^#|^ -+$|^$| => |^<?=+>?$/d; s/\} \/\*.*/}/' -- report -O nocontext-info "$@"
}

# Runs graph.c, which is built on first use.
check_graph() {
    local checker=$BATS_RUN_TMPDIR/graph
    [[ -e $checker ]] || (SITES='' compile gcc graph.c "$checker.$BASHPID" && mv "$checker.$BASHPID" "$checker")
    "$checker"
}

# "TID DEPTH NAME" for each call, after checking that the graph is well formed.
# shellcheck disable=SC2120
calls() (
    set -o pipefail
    ftrail report -O funcgraph-proc,funcgraph-tail "$@" | check_graph
)

# column FUNCTION NUMBER [FLAG]...: a column of the function's row in the CSV profile; 0 if it has none.
column() {
    # shellcheck disable=SC2016
    read_through awk -F, -v name="$1" -v number="$2" '$1 == name { value = $number } END { print value == "" ? 0 : value }' \
        -- profile --csv "${@:3}" 2>/dev/null
}

count() {
    column "$1" 2 "${@:2}"
}

# qualities FUNCTION: those of its calls, total, self time and durations, with the hooks' cost left in.
qualities() {
    # shellcheck disable=SC2016
    read_through awk -F, -v name="$1" 'NR == 1 { for (i = 1; i <= NF; i++) if ($i == "calls_quality") first = i }
        $1 == name { print $first, $(first + 1), $(first + 2), $(first + 3) }' -- profile --csv --raw 2>/dev/null
}

# No call in trace.trail was abandoned, or has an end that is inferred.
has_true_ends() {
    lacks 'inferred' ftrail profile --csv --raw
}

# How many calls were only counted. A profile for each thread leaves those out.
only_counted() {
    # shellcheck disable=SC2016
    local sum=(awk '-F,' '{ sum += $2 } END { printf "%.0f\n", sum }' -- profile --csv)
    echo $(($(read_through "${sum[@]}" 2>/dev/null) - $(read_through "${sum[@]}" --per-thread 2>/dev/null)))
}

# The sum of a report's LOST lines.
lost() {
    # shellcheck disable=SC2016
    read_through env LC_ALL=C awk '/^CPU:.* \[LOST / { sum += $3 } END { printf "%.0f\n", sum }' -- report "$@"
}

# Checks trace.trail against the "expect" lines in FILE (see programs/program.h).
check_expectations() {
    grep -q '^expect ' "$1" || fail "the program stated no expectation"
    calls >calls.txt
    ftrail profile --csv >profile.csv 2>/dev/null
    cut -d' ' -f2,3 calls.txt | uniq | LC_ALL=C sort -u >depths.txt
    equal "$(awk -f "$ROOT/tests/observed.awk" "$1" profile.csv depths.txt)" "$(grep '^expect ' "$1")"
}

is_deserted() {
    [[ $(ftrail ls) == *" 0 processes"* ]]
}

# traced HOW [FLAG]... COMMAND...: leaves all of its trace in trace.trail, and returns its status. HOW is "record",
# or "run", under which it has a control thread, and has stubs for its exits.
traced() {
    if [[ $1 == record ]]; then
        ftrail record --lossless -b "${RING_KB:-1024}" "${UNTRACED[@]}" "${@:2}"
        return
    fi
    local status=0
    ftrail run -p function_graph -O nopatch-exits -b "${RUN_KB:-16384}" "${UNTRACED[@]}" "${@:2}" || status=$?
    wait_until is_deserted
    ftrail extract 2>extract.err
    ftrail rm default
    return "$status"
}

# harmless COMMAND...: it prints and ends the same whether traced or not, and its trace is as it expects.
harmless() {
    local plain=0 status how
    "$@" >plain.out 2>plain.err || plain=$?
    ((plain != 77)) || skip "this system lacks: $(<plain.err)"
    ((plain == ${STATUS:-0})) || fail "untraced, it ends with $plain: $(<plain.err)"
    for how in run record; do
        echo "under $how"
        status=0
        traced "$how" "$@" >traced.out 2>traced.err || status=$?
        ((status == plain)) || fail "traced, it ends with $status: $(<traced.err)"
        diff plain.out traced.out
        # Nothing drains a live trail, and preempted writers without rseq push the others into small rings.
        [[ $how == run && $* == *"$NO_RSEQ"* && $(<extract.err) == *"no longer held"* ]] || check_expectations traced.err
    done
}

# harmless_everywhere SOURCE [FLAG]...: in each of VARIANTS whose compiler is among COMPILERS.
harmless_everywhere() {
    local variant compiler level rseq sites
    for variant in "${VARIANTS[@]}"; do
        read -r compiler level rseq sites <<<"$variant"
        [[ ${COMPILERS:-$compiler} == *$compiler* ]] || continue
        echo "$variant"
        [[ $sites == no-sites ]] && sites= || sites=$SITES
        SITES=$sites compile "$compiler" "$1" program "$level" "${@:2}"
        if ((rseq)); then
            SITES=$sites harmless ./program
        else
            SITES=$sites harmless env "$NO_RSEQ" ./program
        fi
    done
}

# wait_until COMMAND...
wait_until() {
    local tries
    for ((tries = 0; tries < 1000; tries++)); do
        ! "$@" || return 0
        sleep 0.02
    done
    fail "never became true: $*"
}

needs_ptrace() {
    [[ $(ftrail doctor) =~ ok\ +ptrace ]] || skip "needs ptrace"
}

needs_namespaces() {
    unshare -rm true 2>/dev/null || skip "needs user namespaces"
}

# in_namespace SCRIPT: runs it with private mounts.
in_namespace() {
    unshare -rm bash -ec "$1"
}

first_cpu() {
    "$ROOT/scripts/cpus.sh" | sed -n 1p
}

# Keeps the rest of the test on one CPU: a migration splits a leaf call into two lines.
pin() {
    taskset -pc "$(first_cpu)" $BASHPID >/dev/null
}

# on_terminal COMMAND: runs a shell command with a terminal as its standard streams.
on_terminal() {
    TERM=xterm script -qec "$1" /dev/null </dev/null
}

# How many records a graph's lines stand for.
records() {
    read_through awk '/^#/ { next } /\);$/ { sum += 2 } /[{}]/ { sum++ } END { printf "%.0f\n", sum }' \
        -- report -O nocontext-info "$@" 2>/dev/null
}

# start_program WORD COMMAND...: starts a command in the background, and waits until its program says "WORD PID".
# Sets $first, which is the command's pid, and $program.
start_program() {
    : >out
    "${@:2}" >out 2>messages 3>&- &
    first=$!
    started+=("$first")
    wait_until grep -q "$1" out
    program=$(awk '{ print $2; exit }' out)
    started+=("$program")
}
