#!/usr/bin/env bash
# Checks that each folder of src/ includes only from those that the table in docs/architecture.md allows it,
# and that the table has no cycle.
# shellcheck disable=SC2016
set -euo pipefail
cd "$(dirname "$0")/.."

status=0

# The folders in the last column of a row, one on each line.
uses_of() {
    grep -m1 "^| \`$1\` |" docs/architecture.md | awk -F'|' '{ print $4 }' | { grep -oP '(?<=`)[a-z]+(?=`)' || true; }
}

# check ROW ALWAYS_ALLOWED PATH...
check() {
    local uses
    if ! uses=$(uses_of "$1"); then
        echo "docs/architecture.md has no row for $1"
        status=1
    fi
    ! grep -HrnP "^#include \"(?!($2|${uses//$'\n'/|})/)" "${@:3}" || status=1
}

# The contract of a port lies below every folder, and the ports themselves above those that they serve.
check arch 'arch|port' src/arch/*.h src/arch/*/include
check arch/CPU 'arch|port|base' src/arch/*/
for path in src/*/; do
    folder=$(basename "$path")
    [[ $folder == arch ]] || check "$folder" "arch|base|$folder" "$path"
done
((status == 0)) || echo "The table in docs/architecture.md does not allow that."

# Each line names a folder and one that it uses. tsort lists the folders of any cycle.
dependencies() {
    local path folder used
    echo "base arch"
    for path in src/*/; do
        folder=$(basename "$path")
        [[ $folder == arch ]] || echo "$folder base"
        for used in $(uses_of "$folder"); do
            echo "$folder $used"
        done
    done
}
if ! dependencies | tsort >/dev/null; then
    echo "The table in docs/architecture.md has a cycle."
    status=1
fi
exit "$status"
