#!/usr/bin/env bash
# Measures ftrail against its goals and guards (docs/benchmarks.md). Run nothing else meanwhile.
# Usage: [ROUNDS=N] [FUNTRACE=DIRECTORY] [PROTOTYPE=DIRECTORY] bench/run.sh BUILD_DIRECTORY [SECTION]...
# The sections use these variables:
# shellcheck disable=SC2034
set -Eeuo pipefail
shopt -s inherit_errexit
export LC_ALL=C

die() {
    echo "bench: $*" >&2
    exit 2
}

[[ -x ${1-}/ftrail ]] || die "usage: run.sh BUILD_DIRECTORY [SECTION]..., where the directory holds a built ftrail"
root=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
ftrail=$build/ftrail
shift

ROUNDS=${ROUNDS:-7}
[[ $ROUNDS =~ ^[1-9][0-9]*$ ]] || die "ROUNDS must be a positive number, and is '$ROUNDS'"
for peer in FUNTRACE PROTOTYPE; do
    [[ -z ${!peer-} || -d ${!peer} ]] || die "$peer must be a directory, and is '${!peer}'"
    export "$peer=${!peer:+$(realpath "${!peer}")}"
done

for file in "$root"/bench/*.sh; do
    # shellcheck source=/dev/null
    [[ $file == */run.sh ]] || source "$file"
done

# These come first, in this order, and then any others.
mapfile -t sections < <(
    for name in calls lanes arguments streaming threads proportions tail off events system budget exits start live \
        attach stalls reading index why memory $(compgen -A function section_ | cut -d_ -f2-); do
        ! declare -F "section_$name" >/dev/null || echo "$name"
    done | awk '!seen[$0]++'
)
for name in "$@"; do
    declare -F "section_$name" >/dev/null || die "there is no section '$name'; these are: ${sections[*]}"
done
(($# == 0)) || sections=("$@")

mapfile -t cpus < <("$root/scripts/cpus.sh")
((${#cpus[@]} >= 2)) || die "the benchmarks need two CPUs"
one_core=(taskset -c "${cpus[1]}")
other_core=(taskset -c "${cpus[0]}")
two_cores=(taskset -c "${cpus[0]},${cpus[1]}")
# uftrace at its cheapest: no library calls, no scheduler events.
uftrace_record=(uftrace record -P . --no-libcall --no-event)

mkdir -p "$build/workloads"
cd "$build/workloads"
FTRAIL_DIR=$(mktemp -d /dev/shm/ftrail-bench.XXXXXX)
export FTRAIL_DIR FTRAIL_CACHE=$PWD/cache
unset FTRAIL_NAME
trap 'rm -rf "$FTRAIL_DIR" "$FTRAIL_CACHE" ./*.trail ./*.trail.old uftrace.data uftrace.data.old troubles' EXIT

# The ticks that a hypervisor gave to others, and those in which a CPU had work.
stolen_and_busy() {
    awk '/^cpu / { print $9, $2 + $3 + $4 + $7 + $8 + $9 }' /proc/stat
}

# A section that cannot measure fails the run, but does not stop the others.
run_section() {
    local before status start=$SECONDS
    before=$(stolen_and_busy)
    : >troubles
    set +e
    (
        set -e
        trap 'note_trouble "${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND ended with status $?"' ERR
        trap 'jobs -p | xargs -r kill 2>/dev/null' EXIT
        "section_$1"
    )
    status=$?
    set -e
    if [[ -s troubles || $status != 0 ]]; then
        printf '\nThe section %s **FAILED** to measure:\n\n' "$1"
        sed 's/^/    /' troubles
    fi
    echo "$before $(stolen_and_busy)" | awk '{ share = 100 * ($3 - $1) / ($4 - $2 + 1) }
        share >= 2 { printf "\nThe host withheld %.0f%% of the CPU time meanwhile.\n", share }'
    printf '\n<!-- %s took %d s -->\n' "$1" $((SECONDS - start))
}

results=$build/bench.md
{
    echo "$(awk -F': ' '/^model name/ { print $2; exit }' /proc/cpuinfo), $(nproc) CPUs," \
        "Linux $(uname -r | cut -d- -f1), GCC $(gcc -dumpfullversion), $(uftrace --version | cut -d' ' -f1,2);" \
        "ROUNDS=$ROUNDS."
    for name in "${sections[@]}"; do
        run_section "$name"
    done
} | tee "$results"

count() {
    grep -cF -- "$1" "$results" || true
}

failed=$(count '**FAILED**')
printf '\nGoals: %d met, %d missed. Guards: %d held. Failures: %d. Skipped: %d.\n' "$(count ': met ')" \
    "$(count '**missed**')" "$(count ': held ')" "$failed" "$(count 'skipped: ')" | tee -a "$results"
echo "That took $SECONDS s, and is saved in $results."
((failed == 0))
