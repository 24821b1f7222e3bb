# Turns a help text into a man page. Set name, section, summary and version.

function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    return "\\&" text
}

function enter(title) {
    if (title != current)
        print ".SH " title
    current = title
}

function verbatim(text) {
    print ".nf\n" escaped(text) "\n.fi"
}

BEGIN {
    printf ".TH %s %s \"\" \"%s\"\n.ad l\n.nh\n.SH NAME\n%s \\- %s\n", toupper(name), section, version, name, summary
}

sub(/^usage: /, "") || (current == "SYNOPSIS" && sub(/^ +/, "")) {
    enter("SYNOPSIS")
    print ".B " escaped($0) "\n.br"
    next
}

sub(/^example: /, "") {
    enter("EXAMPLE")
    verbatim($0)
    next
}

{ enter("DESCRIPTION") }

/^$/ {
    if (!at_start)
        print ".PP"
    at_start = 1
    in_item = 0
    next
}

{ at_start = 0 }

section == 3 && /^ / {
    verbatim($0)
    next
}

# A flag or a name, and then what it does.
match($0, /^  [^ ]+(,? [^ ]+)*  +/) || match($0, /^  -[^ ]+( [A-Z:|]+)? /) {
    term = substr($0, 3, RLENGTH - 2)
    sub(/ +$/, "", term)
    print ".TP\n.B " escaped(term) "\n" escaped(substr($0, RLENGTH + 1))
    in_item = 1
    next
}

/^ / && !in_item {
    verbatim($0)
    next
}

{
    sub(/^ +/, "")
    print escaped($0)
}

END {
    print ".SH SEE ALSO\n.BR ftrail (1),\n.BR ftrail (3),\n.BR ftrail (5),\nand the manual in share/doc/ftrail."
}
