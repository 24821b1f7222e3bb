#!/usr/bin/env bash
# Makes a static library. Usage: static_library.sh OUTPUT EXPORTS OBJECT...
# The objects become one, in which only the names in EXPORTS are global. The runtime's private malloc and memcpy,
# and the wrappers that need a dynamic linker, must not replace libc's.
set -euo pipefail

object=${1%.a}.o
trap 'rm -f "$object"' EXIT
read -ra compiler <<<"$CC"
"${compiler[@]}" -r -nostdlib "${@:3}" -l:libiberty.a -o "$object"
# The renaming does what src/runtime/variables.ld does for the shared runtime.
objcopy --rename-section .bss=.data.zeros,alloc,load,contents,data --wildcard --keep-global-symbols="$2" "$object"
rm -f "$1"
ar rcsD "$1" "$object"
