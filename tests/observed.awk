# Reads a program's messages, its CSV profile and a "DEPTH NAME" line for each depth of each function.
# Prints each of its "expect" lines with the value that the trace has.

FILENAME == ARGV[1] && $1 == "expect" {
    kinds[++count] = $2
    sub(/^expect [a-z]+ [^ ]+ /, "")
    names[count] = $0
}
FILENAME == ARGV[2] { split($0, row, ","); calls[row[1]] = row[2] }
FILENAME == ARGV[3] { depths[$2] = depths[$2] " " $1 }

END {
    for (i = 1; i <= count; i++)
        print "expect " kinds[i] (kinds[i] == "calls" ? " " (calls[names[i]] + 0) : depths[names[i]]), names[i]
}
