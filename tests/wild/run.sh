#!/usr/bin/env bash
# Runs Debian's programs plain, recorded and attached to, and compares their output and status.
# Usage: [FILTER=GLOBS] [EVENTS=PATTERNS] [TIMEOUT=SECONDS] run.sh BUILD_DIRECTORY [PROGRAM]...
#
# FILTER is what ftrail gets for -l: every module, unless a failure is to be narrowed down. TIMEOUT limits each run.
# EVENTS is what it gets for -e, such as the wait,sched,page_fault_user that "ftrail why" uses.
# The calls of `attach` are those that its rings held at the end, which is a few million at most.
# The output of a program that fails is kept in BUILD_DIRECTORY/wild/PROGRAM.
set -uo pipefail

here=$(realpath "$(dirname "$0")")
# shellcheck source=tests/wild/drive.bash
source "$here/drive.bash"
# shellcheck source=tests/wild/programs.bash
source "$here/programs.bash"

FILTER=${FILTER:-:mod:*}
TIMEOUT=${TIMEOUT:-120}

die() {
    echo "$*" >&2
    exit 2
}

[[ -x ${1-}/ftrail ]] || die "usage: run.sh BUILD_DIRECTORY [PROGRAM]..., where the directory holds a built ftrail"
build=$(realpath "$1")
mapfile -t programs < <(compgen -A function program_ | cut -d_ -f2-)
(($# == 1)) || programs=("${@:2}")
for name in "${programs[@]}"; do
    declare -F "program_$name" >/dev/null ||
        die "there is no program '$name'; these are: $(compgen -A function program_ | cut -d_ -f2- | xargs)"
done

# Servers run as nobody, who may be unable to read the source tree, so everything that runs is copied here.
scratch=$(mktemp -d /tmp/ftrail-wild.XXXXXX) && trails=$(mktemp -d /dev/shm/ftrail-wild.XXXXXX) || exit 2
trap 'rm -rf "$scratch" "$trails"' EXIT
trap 'exit 130' INT TERM
mkdir "$scratch/bin"
cp "$build"/{ftrail,libftrail.so.?} "$scratch/bin"
cp -r "$here/workloads" "$scratch"
chmod -R a+rX "$scratch" "$trails"
WORKLOADS=$scratch/workloads
export PATH=$scratch/bin:/usr/bin:/usr/sbin:/bin LC_ALL=C.UTF-8
ulimit -c 0

# unpack PACKAGE: puts its files under ./usr. Installing it would start its service.
unpack() {
    "$here/../../scripts/unpack.sh" "$build/unpacked/$1" "$1" && cp -r "$build/unpacked/$1/usr" .
}

row() {
    printf '%-12s %-6s %13s %9s %8s%s\n' "${@:1:5}" "${6:+  ${6//$'\n'/$'\n'$(printf '%54s' '')}}"
}

# calls_in MESSAGES: the count in ftrail's last line, or 0.
calls_in() {
    sed -n 's/^ftrail: \([0-9]*\) calls\?, .* lost.*/\1/p' "$1" | awk '{ sum += $1 } END { print sum + 0 }'
}

# reasons_in MESSAGES: why modules were not traced. That glibc is not says nothing of this program.
reasons_in() {
    grep -a ' was not traced: ' "$1" | grep -av '/\(libc\.so\|ld-linux\)[^/]* was not traced' |
        sed 's/^ftrail: \([^ ]*\/\)\?//' | awk '!seen[$0]++'
}

# reason_for PROGRAM MESSAGES: why the program itself was not traced.
reason_for() {
    reasons_in "$2" | sed -n "s/^${1##*/} was not traced: //p"
}

# judge MODE PROGRAM: prints what is wrong with that run, if anything.
judge() {
    sed "s/^/$1: /" "$1.trouble"
    if ! cmp -s plain.transcript "$1.transcript"; then
        diff -au --label plain --label "$1" plain.transcript "$1.transcript" | cut -c-200 | cat -v |
            awk '{ lines[NR] = $0 } END { for (i = 1; i <= NR; i++) if (i <= 24 || i > NR - 4) print lines[i] }'
    elif [[ -s $1.refusals ]]; then
        # A refusal counts only for a reason that `record` gave too. Any other is a failure to attach.
        grep -vFf <(reason_for "$2" recorded.messages) "$1.refusals" | sed "s/^ftrail/$1/"
    elif (($(calls_in "$1.messages") == 0)) && [[ -z $(reason_for "$2" "$1.messages") ]]; then
        echo "$1: no call was recorded, and ftrail gave no reason"
        cat "$1.messages"
    fi
}

# compare STATUS COMMAND...: runs the three modes, and writes ../faults. STATUS is what the plain run must end with.
compare() {
    command -v "$2" >/dev/null || { echo "$2 is not installed; tests/wild/packages.txt lists the packages" && exit 1; }
    set +e
    cd ..
    (drive plain "${@:2}")
    if [[ -s plain.trouble || $(tail -n1 plain.transcript) != "status $1" ]] ||
        (($(grep -acx 'done' plain.transcript) != repeats)); then
        echo "the plain run must do all its work, print the same in each round, and end with status $1"
        cat plain.trouble
        tail -n 20 plain.transcript run/log 2>/dev/null | cut -c-200 | cat -v
        exit 1
    fi
    (drive recorded "${@:2}")
    (drive attached "${@:2}")
    { judge recorded "$2"; judge attached "$2"; } >faults
}

# check NAME: prints its row, and what went wrong.
check() {
    local directory=$scratch/$1 start=$SECONDS result=ok mode counts=()
    RUN=$directory/run
    mkdir -p "$directory/prepared"
    (set -e; cd "$directory/prepared"; "program_$1") </dev/null >"$directory/setup" 2>&1
    cd "$directory" || exit 2
    [[ -e faults ]] || { echo "it could not be run:" && tail -n 50 setup; } >faults
    [[ ! -s faults ]] || result=FAILED
    for mode in recorded attached; do
        [[ -e $mode.messages ]] && counts+=("$(calls_in $mode.messages)") || counts+=(-)
    done
    [[ ! -e attached.refusals ]] || counts[1]=refused
    row "$1" $result "${counts[@]}" $((SECONDS - start)) "$(reasons_in <(cat ./*.messages 2>/dev/null))"
    sed 's/^/    /' faults
    rm -rf prepared run "$build/wild/$1"
    [[ $result == ok ]] || { mkdir -p "$build/wild" && cp -r "$directory" "$build/wild"; }
    cd / && rm -rf "$directory"
    [[ $result == ok ]]
}

# Without this, a machine on which nothing can be traced would pass, with a reason for each program.
FTRAIL_DIR=$trails/first ftrail record -o /dev/null -l ':mod:*' bash -c : 2>"$scratch/first"
(($(calls_in "$scratch/first"))) || die "ftrail records no calls here: $(<"$scratch/first")"

passed=0 failed=()
row Program Result "Calls: record" attach Seconds "ftrail's reasons"
for name in "${programs[@]}"; do
    # A condition around the call would switch off the `set -e` inside it.
    check "$name"
    case $? in
    0) passed=$((passed + 1)) ;;
    *) failed+=("$name") ;;
    esac
done
((${#failed[@]} == 0)) || echo "Failed: ${failed[*]}. Their output is in $build/wild."
echo "$passed passed, ${#failed[@]} failed"
((${#failed[@]} == 0))
