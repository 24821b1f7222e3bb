#!/usr/bin/env bats
# Android's markers, and the files that atrace and systrace keep them in.
# shellcheck disable=SC2016,SC2154

load helpers
load logs/helpers

frame() {
    echo '# tracer: nop'
    markers '70@100:B|70|doFrame' '70@150:S|70|fetch|1' '70@160:C|70|queued|1' '70@300:B|70|upload' '71@350:B|70|decode' \
        '70@400:S|70|fetch|2' '70@700:E|70' '71@850:E' '71@900:F|70|fetch|1' '71@910:C|70|queued|-3' '70@1100:E|70' '72@2400:F|70|fetch|2'
}

FRAME='fetch [span],2,2750000, doFrame,1,1000000,600000 decode,1,500000,500000 upload,1,400000,400000'

pack() {
    python3 -c 'import sys, zlib; sys.stdout.buffer.write(zlib.compress(sys.stdin.buffer.read()))'
}

@test "slices become calls, under each name that kernels and tools give a marker" {
    frame >log
    run -0 --separate-stderr ftrail profile log
    equal "$stderr" ""
    for name in 'tracing_mark_write:' '0:' 'print:   tracing_mark_write:' 'print: 0xffffff8008166a24:' 'mali_tracing_mark_write:'; do
        equal "$(sed "s/tracing_mark_write:/$name/" log | figures -)" "$FRAME"
    done
    equal "$(sed 's/tracing_mark_write:/sched_note:/' log | figures -)" ""
    equal "$(ftrail export -F folded log | xargs -d'\n')" "decode 500000 doFrame 600000 doFrame;upload 400000"
    equal "$(sed 's/(   70) //' log | objects 'select(.name == "decode").pid' -)" 70
    equal "$(ftrail report log | figures -)" "$FRAME"
}

@test "spans and counters are such in JSON, and narrow as calls do" {
    frame >log
    local spans='select(.kind == "span") | "\(.name),\(.pid),\(.time_ns % 1e9),\(.duration_ns),\(.exact)"'
    equal "$(objects "$spans" log)" "fetch,70,150000,750000,true fetch,70,400000,2000000,true"
    equal "$(objects "$spans" --from 5.001 log)" "fetch,70,400000,2000000,true"
    equal "$(objects "$spans" --to 5.0002 log)" "fetch,70,150000,750000,true"
    equal "$(objects "$spans" --min-duration 1ms log)" "fetch,70,400000,2000000,true"
    equal "$(objects 'select(.kind == "counter") | "\(.name)=\(.value)"' log)" "queued=1 queued=-3"
    equal "$(objects .kind --function queued log) $(objects .kind --function fetch log)" "counter counter span span"
    equal "$(objects 'select(.kind == "event")' log)" ""
    equal "$(figures --from 5.001 --only fetch log)" "fetch [span],1,1400000,"
    equal "$(ftrail profile --json --slowest fetch log | jq -c 'map(.duration_ns)')" "[2000000,750000]"
    equal "$(ftrail profile --json --histogram fetch log | jq 'map(.calls) | add')" 2

    markers '70@1:C|70|load|0.25' '70@2:G|70|network|GET /a|7' '70@3:G|70|network|GET /b|8' '71@5:H|70|network|7' '71@9:H|70|network|GET /b|8' \
        '70@10:S|70|fetch|1' '70@11:S|80|fetch|1' '70@13:F|70|fetch|1' '70@17:F|80|fetch|1' >log
    equal "$(objects '"\(.pid),\(.track // ""),\(.name),\(.value // .duration_ns)"' log)" \
        "70,,load,0.25 70,network,GET /a,3000 70,network,GET /b,6000 70,,fetch,3000 80,,fetch,6000"
    equal "$(figures --only fetch log)" "fetch [span],2,9000,"
}

@test "Perfetto gets a track for each counter, and for spans that overlap" {
    needs protoc
    frame | ftrail export -F perfetto -
    # For each event on a track other than its thread's: the track's name, its number, the event's type and a value.
    equal "$(protoc --decode_raw <trace.pftrace | awk '
        /^1 \{/ { split("", field); next }
        /^  [0-9]+ \{/ { message = $1 }
        /^    [0-9]+: / { field[message, $1 + 0] = $2 }
        /^}/ && ((60, 2) in field) { tracks[field[60, 1]] = field[60, 2] "#" ++count }
        /^}/ && ((11, 11) in field) { print tracks[field[11, 11]] ":" field[11, 9] ":" field[11, 30] }' | xargs)" \
        "fetch#1:1: fetch#1:2: queued#2:4:1 fetch#3:1: fetch#3:2: queued#2:4:18446744073709551613"
}

@test "markers without a partner are counted, and make no figure wrong" {
    markers '70@1:E|70' '70@2:F|70|early|1' '70@3:C|70|level|high' '70@4:B|nobody' '70@10:S|70|endless|1' '70@20:B|70|open' \
        '70@30:B|70|whole' '70@40:E' >log
    equal "$(figures log)" "endless [span],1,30000, open,1,20000,10000 whole,1,10000,10000"
    equal "$(objects 'select(.exact == false).name' log)" "endless open"
    equal "$(objects 'select(.kind == "event").text' log)" "E|70 F|70|early|1 C|70|level|high B|nobody"
    matches "$(ftrail profile log 2>&1)" "lacks their beginnings: 2.*for lack of a pid, a name or a number: 2"

    # The end of one and the beginning of another may both be among what was lost, on any CPU.
    markers '70@10:B|70|first' '70@11:S|70|fetch|1' 'CPU:3 [LOST 9 EVENTS]' '70@500:E' '70@501:F|70|fetch|1' '70@600:B|70|next' '70@650:E' >log
    equal "$(objects 'select(.exact) | "\(.name),\(.depth),\(.duration_ns)"' log)" "next,0,50000"

    # Drivers name their ends. They have ended what they never began, and misspelt what they did.
    markers '70@10:B|70|commit' '70@20:E|70|power_on' '70@30:B|70|wait_kms' '70@50:E|70|wait_ksm' '70@90:E|70|commit' >log
    equal "$(figures log)" "commit,1,80000,60000 wait_kms,1,20000,20000"

    yes "$(markers '70@1:B|70|leak')" | head -600 >log
    equal "$(figures log | cut -d, -f1,2,5)" "leak,500,100"
}

@test "a slice's name may be any text" {
    local names=('Choreographer#doFrame 81' 'load [/data/a.so]' 'f(x) {' $'\a"a",b')
    for name in "${names[@]}"; do markers "70@1:B|70|$name" '70@2:E'; done >log
    markers '70@3:B|70|PostTask|queue=default|toplevel' '70@4:E|70|PostTask|queue=default|toplevel' >>log
    equal "$(objects '.text // .name' log)" "${names[*]:0:3} \\x07\"a\",b B|70|PostTask|queue=default|toplevel PostTask"
}

@test "atrace -z is read, also as adb shell spoils it" {
    needs python3
    # Enough packed bytes to have newlines and returns among them.
    { frame && seq 20000 | sed 's/^/# /'; } | pack >stream
    for ending in '\n' '\r\n' '\r\r\n'; do
        { echo $'capturing trace... done\nTRACE:' && cat stream; } | LC_ALL=C sed -z "s/\n/$ending/g" >packed
        run -0 --separate-stderr ftrail profile packed
        equal "$(figures packed)$stderr" "$FRAME"
    done
    equal "$(gzip <packed | figures -) $(figures stream)" "$FRAME $FRAME"

    head -c 9000 packed >short
    equal "$(figures short) $(lost_records short)" "$FRAME 1"
    matches "$(ftrail profile short 2>&1)" "packed text is cut short"
    printf 'TRACE:\nx\234\377\377\377' >damaged
    run -1 ftrail profile damaged
    matches "$output" "packed text is damaged"
}

@test "a packed text beyond the limit is refused before it is parsed" {
    needs python3
    # A block that has been flushed can stand any number of times.
    markers '70@1:C|70|n|1' | python3 -c 'import sys, zlib
line = sys.stdin.buffer.read()
packer = zlib.compressobj(9)
blocks = [packer.compress(line * 200000) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2)]
sys.stdout.buffer.write(b"TRACE:\n" + blocks[0] + blocks[1] * 150)' >huge
    run -1 ftrail profile huge
    matches "$output" "more than 2048 MB"
}

@test "systrace's page is read, in both of its forms" {
    viewer() {
        printf '<!DOCTYPE html>\n<html>\n<script>\n | draw();\nfind("<script class=\\"trace-data\\"");%100000s;\n</script>\n' ''
    }
    local section='  <script class="trace-data" type="application/text">'
    {
        viewer
        printf '%s\n' "$section" 'PROCESS DUMP' 'USER PID PPID VSZ' 'u0 70 1 9' 'USER PID TID CMD' 'u0 70 71 Render Thread' '  </script>' "$section"
        frame | sed 's/  app-71 /<...>-71 /'
        printf '%s\n' 'a note' '  </script>' "$section" '{"traceEvents": []}  </script>' '</html>'
    } >page.html
    equal "$(figures page.html) $(objects 'select(.name == "decode").thread' page.html)" "$FRAME Render Thread"
    matches "$(ftrail profile page.html 2>&1)" "1 line was skipped; the first is line 28: a note.*not ftrace's text: 1"

    { viewer && printf '%s\n' '<script>' '  var linuxPerfData = "'\\ && frame | sed 's/$/\\n\\/; $s/\\$/";/' && echo '</script>'; } >old.html
    run -0 --separate-stderr ftrail profile old.html
    equal "$(figures old.html)$stderr" "$FRAME"
    viewer >empty.html
    run -1 ftrail profile empty.html
    matches "$output" "web page without systrace's data"
}

@test "a real kernel's markers agree in its text and its trace.dat, and within a graph are spans" {
    local shape='select(.kind != "quality") | "\(.kind),\(.name),\(.depth // .value // "")"'
    for file in "$REAL_TIME"/marks.{txt,dat}; do
        equal "$(objects "$shape" "$file")" "span,fetch, span,fetch, counter,queue,2 call,draw,1 call,frame,0 counter,queue,0"
    done
    equal "$(figures "$REAL_TIME/dmesg-graph.txt" --sort function | sed -E 's/(,[0-9]+),[0-9]*,[0-9]*/\1/g')" \
        "draw [span],1 fetch [span],2 frame [span],1 rw_verify_area,11 security_file_permission,11 vfs_write,11"
    # The function tracer's lines stay beside slices.
    matches "$({ markers '70@1:B|70|draw' && echo 'app-70 [001] 5.000002: kfree <-drain' && markers '70@3:E'; } | reported -)" 'kfree <-drain'
}
