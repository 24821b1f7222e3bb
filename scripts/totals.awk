# Reads TAP, in which "== NAME" starts each program's part. Repeats the failures, and prints the totals.

BEGIN { EDGE_LINES = 25 }

# Of a long output, the start has the failed command and the end has the reason.
function repeat_failure(    i) {
    for (i = 1; i <= held; i++)
        if (i <= EDGE_LINES || i > held - EDGE_LINES)
            print substr(lines[i], 1, 400)
        else if (i == EDGE_LINES + 1)
            print "# ... " held - 2 * EDGE_LINES " more lines are in " FILENAME
    held = 0
}

/^(== |(not )?ok [0-9-])/ { repeat_failure() }
/^== / { part = $2 ": "; next }
/^(not )?ok [0-9].*# (skip|SKIP)/ { skipped++; next }
/^ok [0-9]/ { passed++ }
/^not ok [0-9-]/ { failed++; lines[held = 1] = "FAILED " part substr($0, 8); next }
held { lines[++held] = $0 }

END {
    repeat_failure()
    printf "%d passed, %d failed%s\n", passed, failed, skipped ? ", " skipped " skipped" : ""
    exit failed || !passed
}
