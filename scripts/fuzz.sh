#!/usr/bin/env bash
# Runs libFuzzer targets under ASan and UBSan.
# Usage: fuzz.sh BUILD_DIRECTORY SECONDS [trail] [elf] [event] [hist] [text] [live] [index] [span] [usdt]
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
seconds=$2
shift 2
(($#)) || set -- trail elf event hist text live index span usdt

[[ -e $build/fuzz/build.ninja ]] ||
    CC=clang meson setup "$build/fuzz" "$root" -Dfuzz=true -Db_sanitize=address,undefined -Db_lundef=false >/dev/null
ninja -C "$build/fuzz" tests/fuzz/{trail,elf,event,hist,text,live,index,span,usdt}_fuzz >/dev/null
cd "$build/fuzz"
mkdir -p corpus/{trail,elf,event,hist,text,live,index,span,usdt}

# The seeds are real programs and their real trails.
flags=(-O2 -fpatchable-function-entry=5 -I"$root/tests/programs" -pthread)
gcc "${flags[@]}" "$root/tests/programs/busy.c" -o corpus/elf/busy
gcc "${flags[@]}" "$root/tests/safety/coroutines.c" -s -o corpus/elf/coroutines
gcc -O2 -I"$root/tests/programs" "$root"/tests/any/endings.{c,S} -o corpus/elf/endings
gcc "${flags[@]}" "$root/tests/system/story.c" -o corpus/elf/story
clang++ "${flags[@]}" "$root/tests/programs/names.cpp" -o corpus/elf/names
gcc "${flags[@]}" -g "$root/tests/arguments/calls.c" -lm -o arguments
gcc "${flags[@]}" -I"$root/include" "$root"/tests/events/shop_{main,close}.c -s -o corpus/elf/events \
    -L"$build" -Wl,-rpath,"$build" -lftrail
for syntax in att intel; do
    gcc -E -include sys/sdt.h -xc /dev/null >/dev/null 2>&1 || break
    gcc -O2 -masm=$syntax "$root/tests/usdt/values.c" -o "corpus/elf/usdt_$syntax"
    readelf -n "corpus/elf/usdt_$syntax" | sed -n 's/^ *Arguments: //p' | split -l 1 - "corpus/usdt/$syntax"
done
# Three notes of one probe, whose sites and semaphore lie in the target's own small file.
for arguments in '8@%rdi -4@8+a(%rip)' '8@-8(%rbp,%rax,4) 1@%ah' '8f@%xmm9'; do
    printf '.long 8, 2f - 1f, 3; .asciz "stapsdt"; 1: .quad %d, 1, 8; .asciz "python", "line", "%s"; 2: .balign 4, 0\n' \
        ${#arguments} "$arguments"
done | as -o notes.o && objcopy -O binary -j .text notes.o corpus/usdt/notes
# Where a parser's result is NULL: a file without sections (e_shoff and e_shnum are 0), and a Rust name that is empty.
cp corpus/elf/busy corpus/elf/no_sections
dd if=/dev/zero of=corpus/elf/no_sections bs=1 seek=40 count=8 conv=notrunc status=none
dd if=/dev/zero of=corpus/elf/no_sections bs=1 seek=60 count=4 conv=notrunc status=none
echo 'void _RC0(void) {} int main(void) {}' | gcc "${flags[@]}" -xc - -o corpus/elf/empty_name
echo 'path ~ "a*" && !(count & 4 || real <= 1e3) || COMM == "x"' >corpus/event/filter
echo '(count.function == f(int))||count.function != "a b" && count.function==0x10' >corpus/event/functions
echo 'Thu, 31 Dec 2026 02:02:05,123 PM +0100 CET' >corpus/event/date
echo '"%s %*d %.2f", __print_flags(REC->byte, "|", {1, "a"}), 2, REC->half ? -1 : (int)REC->prev_comm[1], 1.5 / 3' \
    >corpus/event/print
# shellcheck disable=SC2016
printf %s 'r:a/b lib:f x=+8(-4($arg1)):s16[3] @g+1:b2@1/8 $comm %ax:symbol +0($retval):string \7' >corpus/event/probe
# shellcheck disable=SC2016
printf %s 'f f p.k=$arg1>>32:s8{A=-1,B=2} p.q.b=%si:bool@1 u=$unknown +8($tls):cstring? +0(%di):f32[+8(%si):s32] %dx:char[\3] %cx:char[$arg2*$arg3]' \
    >corpus/event/values
echo 'wake u64 lat; unsigned int n pid_t pid; char comm[16]; char[] text; long[] stack' >corpus/event/synthetic
printf '%s\n' 'wait=q<a, b>::f(+0(x):u8,common_tgid) y if path ~ "a..b"..s:e(count,path) size=99' \
    '"%s %pS" "%d\n", __get_str(path), REC->count, (int)REC->prev_comm[1]' >corpus/span/definition
# shellcheck disable=SC2016
printf '%s\n' 'hist:keys=prev_pid:ts=common_timestamp.usecs,p=path,s=stacktrace:size=128' \
    'hist:name=n:keys=prev_pid,real,common_pid.execname:vals=wide.graph,$d:d=common_timestamp.usecs-$ts:sort=$d.descending' \
    'hist:keys=prev_pid:m=(count+1)*-tiny/half:onmax($m).save($p,$s):onchange($m).snapshot():onmatch(sched.sample).pair($m,$p)' \
    'hist:keys=huge.sym,count.buckets=7,prev_comm:vals=hitcount.percent:nohitcount' 'hist:key=byte.log2:val=half.hex' >corpus/hist/triggers
grep -oh "hist:[^'|]*" "$root"/tests/hist*.bats | sed -E 's/\b(len|pid|next_pid)\b/count/g' | split -l 2 - corpus/hist/tests
number=0
while read -ra arguments; do
    "$build/ftrail" record -o "corpus/trail/$((number++)).trail" "${arguments[@]}" >/dev/null 2>&1 || true
done <<'SEEDS'
corpus/elf/names
corpus/elf/coroutines
corpus/elf/busy 3 20 kill
--flight -b 8 corpus/elf/busy 0 2000
--flight -b 8 -O nooverwrite corpus/elf/busy 2 2000
--thresh 0.05 corpus/elf/busy 2 200
-C counter corpus/elf/names
-p function corpus/elf/names
-p function_graph -e all corpus/elf/events
-e all -O stacktrace -l main:stacktrace corpus/elf/events
-p function_graph -e sched,kmem,signal,lock,wait,page_fault_user -l main:usage corpus/elf/story
-p lockhold corpus/elf/story
--span block=kmalloc(ptr)..kfree(ptr) corpus/elf/story
-e kmalloc -R hist:keys=call_site.sym,stacktrace:vals=bytes_req:b=bytes_req:onmax($b).save(ptr,comm) corpus/elf/story
-O funcgraph-retval --libcalls corpus/elf/names
-O funcgraph-args,funcgraph-retaddr --libcalls ./arguments
--flight -b 8 --budget 1 corpus/elf/busy 1 5000000
-p hwlat --thresh 1 --set hwlat_detector/window=5000 --set hwlat_detector/width=300 sleep 0.05
SEEDS
# With names and lines from a debug file.
gcc "${flags[@]}" -g "$root/tests/symbolize/oven.c" -o oven.debug
strip oven.debug -o oven
"$build/ftrail" record -o corpus/trail/symbolized.trail -p function -e kmem -O stacktrace ./oven 2>/dev/null
DEBUGINFOD_URLS='' "$build/ftrail" symbolize corpus/trail/symbolized.trail 2>/dev/null
"$build/ftrail" export -F trail --from 20us -o corpus/trail/cut.trail corpus/trail/0.trail 2>/dev/null
"$build/ftrail" export -F trail --thread worker1 -o corpus/trail/sparse.trail corpus/trail/2.trail 2>/dev/null
"$build/ftrail" export -F trail -o corpus/trail/merged.trail corpus/trail/{1,2,8}.trail 2>/dev/null
rm -f corpus/trail/*.old
for ((seed = 0; seed < number; seed++)); do
    for options in irq-info funcgraph-proc,funcgraph-abstime,record-tgid latency-format,classic-format; do
        "$build/ftrail" report -O "$options" "corpus/trail/$seed.trail" 2>/dev/null | sed -n 1,60p >"corpus/text/$seed-$options"
    done
done

gcc "${flags[@]}" "$root/tests/programs/napping.c" -o napping
"$build/ftrail" record -o index.trail -b 8 ./napping 2 9 80 2>/dev/null

cp "$root"/tests/fixtures/kernel-6.1-rt/*.txt "$root"/tests/logs/seeds/* corpus/text

# live_trail NAME [FILE=TEXT]... -- ARGUMENT...: makes a trail for the target "live" to scribble on, by writing control
# files and then running a program.
live_trail() {
    local name=$1
    "$build/ftrail" set -t "$name" buffer_size_kb 8
    while shift && [[ $1 != -- ]]; do
        "$build/ftrail" set -t "$name" "${1%%=*}" "${1#*=}"
    done
    "$build/ftrail" run -t "$name" "${@:2}" >/dev/null 2>&1 || (($? > 128))
}

FTRAIL_DIR=$(mktemp -d /dev/shm/ftrail-fuzz.XXXXXX)
export FTRAIL_DIR
live_trail events instances=second instances/second/set_event='shop:*' snapshot=1 -- \
    -p function_graph -e all -l main:stacktrace corpus/elf/events
live_trail killed function_profile_enabled=1 stack_tracer_enabled=1 -- -p function_graph corpus/elf/busy 2 20 kill
live_trail snapshot -- -p function -l main:snapshot corpus/elf/coroutines
live_trail wrapped -- -p function_graph corpus/elf/busy 1 2000
# shellcheck disable=SC2016
live_trail hists -- -e kmalloc -R 'hist:keys=stacktrace,common_pid.execname:b=bytes_req:size=128:onmax($b).save(comm)' corpus/elf/story
live_trail latency -- -p lockhold corpus/elf/story
for ((seed = 1; seed <= 40; seed++)); do
    head -c $((seed * 16)) /dev/urandom >"corpus/live/$seed"
done
rm -rf trails
cp -r --sparse=always "$FTRAIL_DIR" trails
rm -r "$FTRAIL_DIR"

# fuzz SECONDS TARGET
fuzz() {
    if "tests/fuzz/$2_fuzz" -max_total_time="$1" -max_len=65536 -timeout=20 -verbosity=0 -print_final_stats=1 "corpus/$2" \
        >"$2.log" 2>&1; then
        echo "$2: $(sed -n 's/^stat:://p' "$2.log" | xargs)"
    else
        echo "$2 failed; $PWD/$2.log ends with:"
        tail -100 "$2.log"
        return 1
    fi
}
export -f fuzz
printf '%s\n' "$@" | xargs -n1 -P "$(nproc)" bash -c 'fuzz "$@"' - "$seconds"
