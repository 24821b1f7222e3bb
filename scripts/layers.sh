#!/usr/bin/env bash
# Checks that each folder of src/ includes only from those that the table in docs/architecture.md allows it.
# shellcheck disable=SC2016
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
for path in src/*/; do
    folder=$(basename "$path")
    if ! row=$(grep -m1 "^| \`$folder\` |" docs/architecture.md); then
        echo "docs/architecture.md has no row for $path"
        status=1
    fi
    allowed=$(awk -F'|' '{ print $4 }' <<<"$row" | tr -cs '[:lower:]' '|')
    ! grep -rnP "^#include \"(?!(base|$folder|$allowed)/)" "$path" || status=1
done
((status == 0)) || echo "The table in docs/architecture.md does not allow that."
exit "$status"
