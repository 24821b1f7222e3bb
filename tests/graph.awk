# Reads `ftrail report -O funcgraph-proc,funcgraph-tail`, and prints "TID DEPTH NAME" for each call.
# Fails unless each thread's indentation and closing names agree with its braces.

function fail(reason) {
    print "line " NR ": " reason ": " $0 >"/dev/stderr"
    exit 1
}

/^#/ || /^ -+$/ || /^$/ || /^ *[0-9?]+\) .* => / { next }
/ (==========>|<==========) \|$/ { next }
/^CPU:/ { fail("records were lost") }

{
    if (split($0, columns, /\|/) < 3)
        fail("not a graph line")
    tid = columns[1]
    sub(/.*-/, "", tid)
    tid += 0
    text = substr($0, length(columns[1] columns[2]) + 5)
    match(text, /^ */)
    depth = RLENGTH / 2
    text = substr(text, RLENGTH + 1)
    is_exit = text ~ /^}/
    # A fork's child starts inside its parent's calls, and exec starts afresh.
    if (!(tid in open) || (text == "main() {" && depth == 0))
        open[tid] = depth + is_exit

    if (is_exit) {
        name = substr(text, 6, length(text) - 8)
        # A resumed coroutine ends calls that left the stack when it was suspended.
        if (depth == open[tid] && columns[2] !~ /us/)
            next
        open[tid]--
        if (((tid, open[tid]) in names) && names[tid, open[tid]] != name)
            fail("closes " names[tid, open[tid]])
    }
    # Indentation stops growing at this depth.
    if (depth != (open[tid] < 1024 ? open[tid] : 1024))
        fail("should be at depth " open[tid])
    if (is_exit)
        next
    name = text
    sub(/\(\)( \{|;)$/, "", name)
    print tid, open[tid], name
    if (text ~ /\{$/)
        names[tid, open[tid]++] = name
}
