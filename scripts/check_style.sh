#!/usr/bin/env bash
# The rules of style that no linter has. Usage: check_style.sh [FOLDER...]
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
complain() {
    echo "$1"
    status=1
}

sources() {
    git ls-files --cached --others --exclude-standard "$@" | grep '\.[ch]$'
}

# The file with its comments, strings and characters taken out.
code_of() {
    sed -zE 's@/\*([^*]|\*+[^*/])*\*+/|"(\\.|[^"\\])*"|'"'(\\\\.|[^'\\\\])'@@g" "$1"
}

# A second ? before the expression ends, or in parentheses that are one whole branch of the first.
parentheses='(\((?:[^()]++|(?1))*\))'
chain="\?(?:[^;,?(){}]++|$parentheses)*+\?[^;]*|[?:]\s*\((?:[^;,?(){}]++|(?1))*+\?[^;]*"
for file in $(sources "${@:-src}"); do
    ! found=$(code_of "$file" | grep -Pzo "$chain" | tr -s ' \n' ' ' | tr '\0' '\n') ||
        complain "$file: write this chain of conditional operators with if or switch: $found"
done

# A debugger and a search both need a tag to name one type.
for tag in $(sources src include | xargs grep -ohP '\b(struct|union|enum) \K\w+(?= \{)' | sort | uniq -d); do
    files=$(sources src include | xargs grep -lP "\b(struct|union|enum) $tag \{")
    ! grep -qF -f <(printf '%s\n' "${@:-/}") <<<"$files" || complain "two types have the tag $tag: ${files//$'\n'/ }"
done

exit "$status"
