#!/usr/bin/env bash
# Fails if the runtime's objects need a symbol that is not on a list. Usage: check_imports.sh STAMP LIST OBJECT...
# A compiler's flags can make up calls, as _FORTIFY_SOURCE does of __memcpy_chk. In a hook, such a call into libc
# would overwrite the program's vector registers.
set -euo pipefail

unlisted=$(nm --print-file-name --extern-only "${@:3}" | awk -v list="$2" '
    BEGIN { while ((getline line <list) > 0) if (line !~ /^#/) known[line] }
    $(NF - 1) ~ /^[Uwv]$/ { sub(/:$/, "", $1); users[$NF] = $1; next }
    { known[$NF] }
    END { for (name in users) if (!(name in known)) print "  " name ", in " users[name] }' | sort)
if [[ -n $unlisted ]]; then
    echo "The runtime would import these, which could corrupt a traced program's registers:" >&2
    echo "$unlisted" >&2
    echo "Remove the flag in CFLAGS that adds them, or if no hook can reach them, list them in $2." >&2
    exit 1
fi
touch "$1"
