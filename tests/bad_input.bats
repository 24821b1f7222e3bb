#!/usr/bin/env bats
# Each mistake gets one line that names the cause and the cure.

load helpers

# refused STATUS PATTERN ARGUMENT...
refused() {
    run "-$1" ftrail "${@:3}"
    matches "$output" "^ftrail: [^"$'\n'"]*$"
    matches "$output" "$2"
}

@test "no such program" {
    build shop
    echo keep >trace.trail
    refused 127 'no such program: ./shoq; check its path' record ./shoq
    refused 127 'did you mean ./shop' record shop
    refused 126 'Permission denied' record ./trace.trail
    echo '#!/no/interpreter' >script
    chmod +x script
    refused 127 'its interpreter is missing' record ./script
    equal "$(cat trace.trail*)" keep
    equal "$(ls -A "$FTRAIL_DIR")" ""
}

@test "no traceable function" {
    build shop -fpatchable-function-entry=0
    run -3 ftrail record -O nomove-code -l parse ./shop 3
    equal "${lines[1]}" "ftrail: ./shop has no traceable function; build it with -fpatchable-function-entry=5, or leave out -O nomove-code"
    equal "${#lines[@]}" 3
    build shop -static
    run -0 ftrail record ./shop
    matches "$output" "statically linked; link it dynamically"
}

@test "a trace with no records reads as empty" {
    build shop
    ftrail record -l never_called ./shop
    run -0 ftrail report
    equal "$(grep -vc '^#' <<<"$output") ${#lines[@]}" "0 4"
    run -0 ftrail profile --csv
    equal "$output" function,calls,total_ns,self_ns,min_ns,p50_ns,p99_ns,p999_ns,max_ns,quality,reason,calls_quality,total_quality,self_quality,durations_quality
}

@test "a glob that never matched" {
    build shop
    run -0 ftrail record -l parse -l 'handel_req*st' -n zzz ./shop
    matches "${lines[1]}" "no function matches 'handel_req\*st' \(did you mean handle_request\?\); it may have been inlined"
    matches "${lines[2]}" "no function matches 'zzz'; it may"
    equal "$(count parse)" 2
    refused 1 "did you mean tokenize" report --function tokenise
    run -0 ftrail record -l parse -n parse ./shop
    matches "$output" "the filters leave no function"
    run -0 ftrail record -l tokenize -g parse ./shop
    matches "$output" "the filters leave no function"
}

@test "bad settings are refused before the program starts" {
    refused 2 "unknown tracer 'graph'; choose one of nop, function, function_graph" record -p graph touch ran
    refused 2 "unknown clock 'utc'; choose one of local" record -C utc touch ran
    refused 2 "unknown option 'funcgraph-prok' \(did you mean funcgraph-proc" record -O funcgraph-prok touch ran
    refused 2 "buffer_size_kb takes a number" record -b 10M touch ran
    refused 2 "buffer_size_kb takes a number" record -b 0 touch ran
    refused 1 "passes the cap of 4095 MB" record -b 99999999999 touch ran
    refused 2 "max_graph_depth takes a whole number" record --max-graph-depth -1 touch ran
    refused 2 "tracing_thresh takes microseconds" record --thresh 1,5 touch ran
    refused 2 "cannot time calls" record --thresh 5 -C counter touch ran
    refused 2 "would ignore -g" record -p function -g main touch ran
    refused 2 "is empty" record -l '' touch ran
    refused 2 "unknown control file 'nope'" record --set nope=1 touch ran
    refused 2 "choose one" record --flight --lossless touch ran
    refused 2 "choose one" record --lossy --lossless touch ran
    refused 2 "unknown flag --fligth" record --fligth touch ran
    refused 2 "-o needs a value" record -o
    refused 2 "name the program" record
    refused 2 "did you mean record" recrod
    equal "$(ls -A)" ""
}

@test "an unwritable output is refused before the program starts" {
    refused 1 "cannot write missing/out.trail: No such file or directory; choose another" record -o missing/out.trail touch ran
    refused 1 "Is a directory" record -o . touch ran
    refused 1 "No space left" record -o /dev/full touch ran
    equal "$(find . "$FTRAIL_DIR" -mindepth 1)" ""
}

@test "an existing output is kept as FILE.old" {
    echo earlier >out.trail
    ftrail record -o out.trail true
    equal "$(<out.trail.old)" earlier
    ftrail report out.trail
}

@test "not a trail" {
    refused 1 "cannot open trace.trail: No such file or directory; 'ftrail record" report
    seq 100 >text
    : >empty
    refused 1 "cannot read text as a trace: none of its lines is ftrace's text \(line 1: 1\)" report text
    refused 1 "cannot read empty as a trace: it is empty" profile empty
    mkdir none
    refused 1 "the directory none has no \*.trail file" report none
    refused 1 "a line of more than 64 KB" report /dev/zero
    refused 1 "not an x86-64 ELF" list --functions text
    printf '\211FTRAIL\n\011\0\0\0\0\0\0\0' >future
    refused 1 "format version 9" report future
}

@test "a small file that unpacks to gigabytes" {
    build inflate -D_GNU_SOURCE "${SOURCE_INCLUDES[@]}" -lzstd
    ./inflate catalog 40000 >trace.trail
    refused 1 "its names and formats unpack to more than 256 MB, which is the limit" report
    local type
    # Info, clock, end, start, remark, longest and host.
    for type in 0 2 5 6 7 8 9; do
        ./inflate "$type" 40000 >trace.trail
        refused 1 "unpack to more than 16 MB, which is the limit" profile
    done
    ./inflate catalog 256 >trace.trail
    ftrail report

    ./inflate calls 200 >calls.trail
    local command
    for command in "profile calls.trail" "profile --diff calls.trail" "export -F folded calls.trail"; do
        # shellcheck disable=SC2086
        FTRAIL_READ_LIMIT_MB=20 refused 1 "need more than [24]0 MB of memory, which is the limit" $command
    done
    FTRAIL_READ_LIMIT_MB=20 refused 1 "which is the limit" export -F perfetto calls.trail
    [[ ! -e trace.pftrace ]]
    FTRAIL_READ_LIMIT_MB=lots refused 1 "FTRAIL_READ_LIMIT_MB takes a number" report
}

@test "bad selections" {
    build shop
    ftrail record ./shop
    refused 1 "'5' is not a time" report --from 5
    refused 1 "later than --to" report --from 9ms --to 1ms
    refused 1 "give it a unit" profile --min-duration 5
    refused 1 "no thread has the id or name 'nobody'; trace.trail has shop-[0-9]+" report --thread nobody
    refused 2 "give a live trail or files" report -t default trace.trail
}

@test "a trail's name cannot leave its directory" {
    touch victim
    refused 1 "not a trail name" rm "../../..$PWD/victim"
    refused 1 "no live trail is named 'default'" extract
    [[ -e victim ]]
}

@test "the tests' own helpers do not take a failed reader for an empty trace" {
    local helper
    for helper in texts graph lost records "count leaf"; do
        # shellcheck disable=SC2086
        matches "$($helper 2>/dev/null)" "ended with status 1"
    done
}

@test "every command fails if its output cannot be written" {
    build shop
    ftrail run ./shop >/dev/null
    local words
    for words in --version --help "help files" "ls --help" ls "top -n 1 -d 10ms" "get trace" "list --functions ./shop"; do
        run -1 bash -c "ftrail $words >/dev/full"
        matches "$output" "cannot write.*No space left"
    done
}
