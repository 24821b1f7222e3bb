#!/usr/bin/env bash
# Fails if the runtime's objects define a writable variable outside SOURCE, other than those that the comment in SOURCE
# lists. Usage: check_variables.sh STAMP SOURCE OBJECT...
# shellcheck disable=SC2016
set -euo pipefail

listed=$(sed -n 's/^ \*   - `\(\w*\)`:.*/\1/p' "$2" | xargs)
# A constant that holds an address lies in .data.rel.ro. The compiler makes the symbols that start with a dot or DW.ref.
unlisted=$(nm --defined-only --format=sysv "${@:3}" | awk -F' *[|] *' -v listed=" $listed " -v own="$(basename "$2").o" '
    /^Symbols from / { object = substr($0, 14, length($0) - 14); is_own = object ~ ("core_" own "$") }
    !is_own && $3 ~ /^[BbCDdGgSsuVv]$/ && $7 !~ /^\.(rodata|data\.rel\.ro|(init|fini)_array)/ && $1 !~ /^(\.|DW\.ref\.)/ &&
        !index(listed, " " $1 " ") { print "  " $1 ", in " object }')
if [[ -n $unlisted ]]; then
    echo "The runtime would have these writable variables of its own:" >&2
    echo "$unlisted" >&2
    echo "Make each const, or a member of the struct in its folder's state.h. $2 explains." >&2
    exit 1
fi
touch "$1"
