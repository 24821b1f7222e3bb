#!/usr/bin/env bash
# Makes the man pages from the command's own help and from the headers. Usage: manual.sh FTRAIL DIRECTORY
set -euo pipefail

here=$(dirname "$0")
ftrail=$(realpath "$1")
rm -rf "$2"
mkdir -p "$2"/man{1,3,5}
version=$("$ftrail" --version)

# page NAME SECTION SUMMARY: formats standard input.
page() {
    awk -v name="$1" -v section="$2" -v summary="$3" -v version="$version" -f "$here/manual.awk" >"$out/man$2/$1.$2"
}

out=$2
"$ftrail" --help | page ftrail 1 "Linux ftrace for ordinary programs"
"$ftrail" --help | sed -n 's/^  \([a-z]*\)   */\1 /p' | while read -r command summary; do
    "$ftrail" "$command" --help | page "ftrail-$command" 1 "$summary"
done
"$ftrail" help files | sed -E '1,/cat trace_pipe/!s/^([^ ]+) +/  \1  /' | page ftrail 5 "the control files of a live trail"
{
    echo "usage: cc app.c \$(pkg-config --cflags --libs ftrail)"
    for header in ftrail.h ftrail/{event,tracepoint,marker,control}.h; do
        printf '\n<%s>\n\n' "$header"
        sed -n '1d; /\*\//q; s/^ \* \?/ /p' "$here/../include/$header"
    done
} | page ftrail 3 "events, tracepoints and markers in a program"
