#!/usr/bin/env bash
# Builds as other distributions' packagers do, and tests each build.
# Usage: [FILES="NAME..."] test_flags.sh BUILD_DIRECTORY [fedora|arch|intel]...
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
shift

hardening="-fexceptions -Wp,-D_GLIBCXX_ASSERTIONS -Werror=format-security -fstack-clash-protection -fcf-protection"
frame_pointers="-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"
# Fedora sets -fPIE and -z now through specs files, and Arch's compiler has PIE and the stack protector built in.
declare -A compiling=(
    [fedora]="-O2 -flto=auto -ffat-lto-objects -g -grecord-gcc-switches -pipe -Wall -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3
              -fstack-protector-strong -m64 -march=x86-64 -mtune=generic -fasynchronous-unwind-tables -mtls-dialect=gnu2
              $hardening $frame_pointers"
    [arch]="-march=x86-64 -mtune=generic -O2 -pipe -fno-plt -Wp,-D_FORTIFY_SOURCE=3 -Wformat -fstack-protector-strong -g
            -flto=auto $hardening $frame_pointers"
    [intel]="-O2 -masm=intel"
)
declare -A linking=(
    [fedora]="-Wl,-z,relro -Wl,--as-needed -Wl,-z,pack-relative-relocs -Wl,-z,now -Wl,--build-id=sha1"
    [arch]="-Wl,-O1 -Wl,--sort-common -Wl,--as-needed -Wl,-z,relro -Wl,-z,now -Wl,-z,pack-relative-relocs -flto=auto"
    [intel]=""
)

(($#)) || set -- fedora arch intel
for name in "$@"; do
    [[ -n ${compiling[$name]-} ]] || { echo "There are no flags named '$name'. Choose from: ${!compiling[*]}" >&2 && exit 2; }
done

logs=()
for name in "$@"; do
    echo "== Building with the flags '$name'"
    directory=$build/flags-$name
    [[ -e $directory/build.ninja ]] ||
        CFLAGS=${compiling[$name]} LDFLAGS=${linking[$name]} meson setup "$directory" "$root" --buildtype=plain -Db_pie=true >/dev/null
    ninja -C "$directory" | sed '/^\[[0-9]*\/[0-9]*\] /d'
    # A failure shows in the totals.
    "$root/scripts/test.sh" "$directory" || true
    logs+=("$directory/tests.log")
done
echo "== All of: $*"
awk -f "$root/scripts/totals.awk" "${logs[@]}"
