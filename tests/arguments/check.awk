# Checks each line of a report of steady.c or of ../injection/disturbed.c: `twice` is 2n, `text` is n, and a result is
# 3n. Prints the first line that is wrong, or else how many lines had arguments and how many had a result.
function number(name) {
    return match($0, "[( ]" name "=\"?-?[0-9]+") ? substr($0, RSTART + length(name) + 2, RLENGTH - length(name) - 2) : ""
}

function refuse() {
    print "wrong: " $0
    is_wrong = 1
    exit 1
}

{
    gsub(/"/, "")
    n = number("n")
    depth = match($0, /[^ ]/)
}

/\?/ { refuse() }

n != "" {
    arguments++
    open[depth] = n
    if ((/twice=/ && number("twice") != 2 * n) || (/text=/ && number("text") != n) || (/same=/ && number("same") != 7))
        refuse()
}

match($0, /( = |ret=)-?[0-9]+/) {
    results++
    result = substr($0, RSTART, RLENGTH)
    sub(/.*= ?/, "", result)
    # An exit whose entry is not in the report has nothing to be compared with.
    if (depth in open ? result != 3 * open[depth] : result % 3)
        refuse()
}

!/\{/ { delete open[depth] }

END { if (!is_wrong) print arguments + 0, results + 0 }
