#!/usr/bin/env bats
# Reading what other tracers wrote: ftrace's text, as people save it, and trace.dat.
# shellcheck disable=SC2016

load helpers

GRAPH=$ROOT/tests/views/graph.txt

figures() {
    read_through sed 1d -- profile --csv "$@" 2>/dev/null | cut -d, -f1-4
}

body() {
    grep -v '^#' || true
}

@test "a graph that starts and ends in mid-call gives exact figures" {
    equal "$(figures "$GRAPH" | xargs -d'\n')" "read_page [ext4],3,3014000,3014000 walk,2,21000,6500 begun_earlier,1,4000,1000 \
warm,2,2000,2000 never_ends,1,2000,1000 tick,1,500,500"
    equal "$(figures "$GRAPH" --thread db) $(figures "$GRAPH" --function '*:mod:ext4' | wc -l)" "read_page [ext4],1,3000000,3000000 1"
    matches "$(ftrail report "$GRAPH")" $'\\|      /\\* block_rq: dev=8 sector=16 \\*/\n.*==========> \\|\n.* tick\\(\\);\n.*<========== \\|'
}

@test "a log gives the same result however it was saved" {
    ftrail report -O funcgraph-abstime,funcgraph-proc "$GRAPH" >clean
    while IFS= read -r command; do
        echo "$command"
        bash -c "$command" <"$GRAPH" >variant
        ftrail report -O funcgraph-abstime,funcgraph-proc variant 2>/dev/null | diff clean -
        ftrail report -O funcgraph-abstime,funcgraph-proc - < <(cat variant) 2>/dev/null | diff clean -
    done <<'VARIANTS'
sed 's/$/\r/'
sed 's/$/\r\r/'
tr '\n' '\r'
printf '\357\273\277'; grep -v '^#'
iconv -t UTF-16
iconv -t UTF-16BE
sed 's/$/\r/' | iconv -t UTF-16LE | gzip
sed -E 's/ +/ /g; s/^ //'
sed 's/  /\t/g'
sed 's/ /\xc2\xa0/g'
sed 's/walk/\x1b[01;31m&\x1b[m/'
echo 'root@phone:/d/tracing # cat trace'; sed '7a 1) look at this; it is odd\n\n...'; echo '$ exit'
sed -E 's/[;{}]$|\*\/$/& <-- slow (why?)/'
sed -E 's/\}$/} (hmm)/; s,\} /\* (\w+) \*/,} (\1),'
head -c -1
gzip
VARIANTS
}

@test "skipped lines are counted, and the first is shown" {
    sed -e '6a what is this?' -e '9a and this' "$GRAPH" >noted
    run -0 ftrail profile noted
    matches "$output" "2 lines were skipped; the first is line 7: what is this\?"
    gzip <"$GRAPH" | head -c -20 >cut.gz
    matches "$(ftrail profile cut.gz 2>&1)" "walk.*gzip file is cut short"
}

@test "ftrail's own text reads back, under any choice of columns" {
    pin
    build shop
    ftrail record ./shop
    figures >expected
    for options in funcgraph-cpu nofuncgraph-cpu funcgraph-proc,funcgraph-tail funcgraph-abstime,nofuncgraph-overhead \
        latency-format,funcgraph-overrun classic-format,funcgraph-tail; do
        echo "$options"
        ftrail report -O "$options" >text
        # A long duration is printed with fewer digits.
        join -t, <(sort expected) <(figures text | sort) | awk -F, '$2 != $5 || ($3 - $6) ^ 2 > 400 { exit 1 } END { exit NR < 5 }'
    done
    for options in nofuncgraph-duration nocontext-info; do
        equal "$(ftrail report -O $options | figures - | cut -d, -f1,2 | sort)" "$(cut -d, -f1,2 expected | sort)"
    done

    ftrail record -p function -e kmem -l 'parse:stacktrace' ./shop
    for options in irq-info noirq-info record-tgid classic-format; do
        diff <(read_through body -- report -O $options) <(ftrail report -O $options | ftrail report -O $options - | body)
    done
    equal "$(ftrail report -O latency-format,sym-offset,sym-addr | figures -)" "$(figures)"
    equal "$(ftrail report | ftrail profile --callers tokenize --csv - | cut -d, -f1,2)" "$(read_through cut -d, -f1,2 -- profile --callers tokenize --csv)"
}

@test "hwlat's lines are read in both spellings" {
    printf '%s\n' '<...>-1144 [001] dn... 52.530895: #1     inner/outer(us):   54/4065  ts:1798171791.749187316 count:12' \
        $'Binder thread-2-7 ( 5) [000] d..2 53.000001: cnt:2\tts:1500000000.0123456789\tinner:0\touter:12' >text
    equal "$(ftrail export -F jsonl text | jq -r '"\(.thread) \(.tid) \(.pid) \(.name) \(.field_inner_us) \(.field_outer_us)"')" \
        $'<...> 1144 null hwlat 54 4065\nBinder thread-2 7 5 hwlat 0 12'
}

@test "a real kernel's logs print back as they were" {
    while read -r name options; do
        echo "$name"
        # Most samples are cut, and what their headers count beyond that would be shown as lost.
        diff <(body <"$REFERENCE/$name.txt") <(grep -v '^# entries' "$REFERENCE/$name.txt" | ftrail report ${options:+-O $options} - 2>/dev/null | body)
    done <<'LOGS'
graph-default
graph-proc funcgraph-proc
graph-nocpu nofuncgraph-cpu
graph-overflow-cpu0
graph-overhead-marks
graph-tracing_thresh
function
hwlat
nop-events
nop-events-noirq-info noirq-info
nop-events-stacktrace
trace_pipe-lost-events
LOGS
    for name in abstime latency-format overrun proc proc-abstime-tail tail; do
        equal "$(figures "$REFERENCE/graph-$name.txt")" "$(figures "$REFERENCE/graph-set_graph_function.txt")"
    done
    for log in "$REFERENCE"/{graph,function,nop,wakeup}*; do
        run -0 ftrail profile "$log"
        [[ $output != *skipped* ]] || fail "$log: $output"
    done
}

@test "a real kernel's trace.dat agrees with trace-cmd's report, in versions 6 and 7" {
    needs trace-cmd
    trace-cmd convert -i "$REFERENCE/trace-v7-zstd.dat" -o six.dat --file-version 6 --compression none >/dev/null
    for file in "$REFERENCE/trace-v7-zstd.dat" six.dat; do
        equal "$(figures "$file")" "$(figures "$REFERENCE/trace-v7-zstd.report.txt")"
        equal "$(gzip <"$file" | ftrail export -F jsonl - | jq -r 'select(.name == "sched_process_exec") | .field_filename' | head -1)" /bin/sh
    done
}

@test "a trace.dat's entries count under the name that funcgraph-retaddr gives them" {
    build shop
    ftrail record ./shop
    ftrail export -F trace-cmd
    # The format keeps its length.
    LC_ALL=C sed -z 's/name: funcgraph_entry\(\nID: [0-9]*\nformat:\n\tfield:\)unsigned short/name: fgraph_retaddr_entry\1u_int16_t/' \
        trace.dat >retaddr.dat
    grep -qa fgraph_retaddr_entry retaddr.dat
    matches "$(figures retaddr.dat)" tokenize
    equal "$(figures retaddr.dat)" "$(figures trace.dat)"
}

@test "a damaged trace.dat never crashes the reader" {
    build shop
    ftrail record ./shop
    ftrail export -F trace-cmd
    RANDOM=1
    for ((round = 0; round < 40; round++)); do
        cp trace.dat bad.dat
        ((round % 4)) || truncate -s $((12 + RANDOM % 9000)) bad.dat
        printf '\377\377\377' | dd of=bad.dat bs=1 seek=$((10 + RANDOM % 5000)) conv=notrunc status=none
        run timeout 20 ftrail profile bad.dat
        ((status <= 1)) || fail "round $round: $status"
    done
}

@test "input that is no trace, or is beyond a limit, is refused with the reason" {
    while IFS='|' read -r reason command; do
        run -1 timeout 20 bash -c "$command | ftrail report -"
        matches "$output" "cannot read standard input as a trace: .*$reason"
    done <<'INPUTS'
header but no records|echo '# tracer: nop'
only blanks and comments|echo
none of its lines is ftrace's text \(line 1: int f\(\) \{\)|echo 'int f() {'
16 MB of it go by|yes
16 MB of it go by|yes '' 2>&- | gzip -1
line of more than 64 KB|cat /dev/zero
nest more than 500 deep|yes ' 0) | f() {' 2>&- | head -501
cannot be read|printf '\037\213\010\0\0\0\0\0\0\003garbage'
INPUTS
    truncate -s 3G huge
    run -1 timeout 5 ftrail report huge
    matches "$output" "more than 2048 MB"
}

@test "a compressed trail or log opens, or the message names the compressor" {
    needs xz
    needs zstd
    ftrail export -F trail -o plain.trail "$GRAPH" 2>/dev/null
    local packer input whole
    whole=$(figures "$GRAPH")
    # Comments make it longer than any buffer.
    { cat "$GRAPH" && head -c 150000 /dev/urandom | base64 | sed 's/^/# /'; } >log
    for packer in gzip xz zstd; do
        for input in plain.trail log; do
            # Two frames, as parallel compressors write them.
            { head -c 100 $input | $packer -1 && tail -c +101 $input | $packer -1; } >packed
            equal "$(figures packed) $(figures - <packed)" "$whole $whole"
        done
        run -0 ftrail profile <(head -c -20 packed)
        matches "$output" "walk.*the $packer file is cut short"
        run -1 ftrail profile <(head -c 12 packed)
        matches "$output" "the $packer file is cut short"
        run -1 ftrail profile <(head -c 12 packed && tail -c +40 packed)
        matches "$output" "cannot be (unpacked|read)"
        run -1 ftrail profile <(zstd <packed)
        matches "$output" "compressed with zstd, and before that with $packer"
    done
    run -1 ftrail profile - <<<'BZh91AY&SY'
    matches "$output" "compressed with bzip2; unpack it first"
    mkdir kept
    zstd <plain.trail >kept/a.trail.zst
    equal "$(figures kept)" "$whole"
    cp plain.trail kept/a.trail
    equal "$(figures kept)" "$whole"
}

@test "indentation shows which brace is missing" {
    printf '%s\n' ' 0) |  outer() {' ' 0) |    inner() {' ' 0) 1.000 us |      leaf();' '[snip]' ' 0) 900.000 us |  }' ' 0) 2.000 us |  next();' >snipped
    equal "$(ftrail export -F folded snipped 2>/dev/null | xargs -d'\n')" \
        "next 2000 outer 899000 outer;[estimated: inferred end] 0 outer;inner;[estimated: inferred end] 0 outer;inner;leaf 1000"
    # One CPU's log of a task that sleeps here and wakes elsewhere, and the other way round.
    for lines in $' 0) |  sys_read() {\n 0) |    schedule() {' $' 0) 1.000 us |    } /* io_wait */\n 0) |    copy() {\n 0) 1.000 us |      leaf();\n 0) 2.000 us |    }\n 0) 5.000 us |  } /* sys_read */'; do
        for _ in {1..600}; do echo "$lines"; done >migrating
        equal "$(figures migrating --only sys_read | cut -d, -f2)" 600
        run -1 grep 'sys_read.*sys_read' <(ftrail export -F folded migrating)
    done
}

@test "task switches are followed without the CPU column" {
    printf '%s\n' '|  reads() {' ' 0)  a-10  =>  b-20' '|  writes() {' ' 0)  b-20  =>  a-10' '! 100.000 us |  }' >switches
    equal "$(ftrail profile --csv --per-thread --only reads switches 2>/dev/null | sed 1d | cut -d, -f3,10)" 100000,10
}

@test "odd names, arguments and remarks leave a function's line as it is" {
    printf '%s\n' 'a-1 [000] ..... 1.0: read <-sys  look:' '#b-2 [000] d.. 1.1: read <-sys' ' -3 [000] ..... 1.2: read(file=0x1, n=2) <-sys' \
        'a-1 1...1. 1.3: read <-sys' 'a-1 [000] 1.4: (+100000) function: read <-- sys' >calls
    equal "$(figures calls)" read,5,,
    for remark in '(1.5ms)' '/* slow. */'; do
        equal "$(sed -E "s,\}$,} $remark," "$GRAPH" | figures -)" "$(figures "$GRAPH")"
    done
    matches "$(printf '%s\n' '0) 1.000 us | } /* in */' '0) 2.000 us | } /* out */' | ftrail profile - 2>&1)" "none is indented"
}

@test "a gzip file that is cut short is not refused for the size that its last bytes seem to give" {
    # Large enough that 4 GB could have been packed into it.
    { { cat "$GRAPH"; head -c 4500000 /dev/urandom | base64 | sed 's/^/# /'; } | gzip -1 | head -c -8; printf '\0\0\0\0\377\377\377\377'; } >wrong.gz
    run ftrail profile wrong.gz
    [[ $output != *"2048 MB"* ]]
}
