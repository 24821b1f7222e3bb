#!/usr/bin/env bash
# Runs the commands of a transcript in the current directory, and prints a transcript of the same form.
# "$ " starts a command, "  | " a line of its output, and "  => " its errno.
export LC_ALL=C

while IFS= read -r line; do
    [[ $line == '$ '* ]] || { [[ $line == '  '[\|=]* ]] || echo "$line"; continue; }
    echo "$line"
    eval "${line#\$ }" >"$1/output" 2>"$1/errors" </dev/null
    sed -E 's/^.* [0-9.]+: (tracing_mark_write)/\1/; s/^/  | /; s/ +$//' "$1/output"
    sed -E 's/.*Invalid argument.*/EINVAL/; s/.*Permission denied.*/EACCES/; s/.*not permitted.*/EPERM/
        s/.*resource busy.*/EBUSY/; s/.*No such process.*/ESRCH/; s/.*No such file.*/ENOENT/; s/.*Bad file desc.*/EBADF/
        s/.*allocate memory.*/ENOMEM/; s/.*too large for.*/EOVERFLOW/; s/.*File exists.*/EEXIST/
        s/.*No such device.*/ENODEV/; s/.*temporarily unavailable.*/EAGAIN/; s/^/  => /' "$1/errors"
done
