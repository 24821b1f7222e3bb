#!/usr/bin/env bash
# Formatting, layers, warnings under both compilers, clang-tidy, shellcheck and ruff. Usage: lint.sh BUILD_DIRECTORY
set -euo pipefail

mkdir -p "$1"
build=$(realpath "$1")
cd "$(dirname "$0")/.."

files() {
    git ls-files --cached --others --exclude-standard "$@"
}

echo "clang-format"
files '*.c' '*.h' '*.cpp' | xargs clang-format --dry-run -Werror

echo "layers"
scripts/layers.sh

echo "style"
scripts/check_style.sh src examples bench

echo "tracers and settings"
scripts/check_tracers.sh

echo "ports"
scripts/check_arch.sh

echo "shellcheck"
files '*.sh' '*.bash' '*.bats' .ci/run | xargs shellcheck -x

echo "ruff"
# Debian 12 has no package of it.
PATH=$PATH:$build/ruff/bin
command -v ruff >/dev/null || micromamba create -q -y -p "$build/ruff" -c conda-forge ruff >/dev/null
files '*.py' | xargs ruff check --quiet --no-cache

# Some of GCC's warnings come from its optimizer. Clang's all come from its front end.
declare -A level=([gcc]=2 [clang]=0)
for compiler in gcc clang; do
    echo "$compiler -Wall -Wextra -Werror"
    [[ -e $build/lint-$compiler/build.ninja ]] ||
        CC=$compiler meson setup "$build/lint-$compiler" --werror -Ddebug=false -Doptimization="${level[$compiler]}" >/dev/null
    ninja -k0 -C "$build/lint-$compiler" | grep -v '^\[\|^ninja: [En]' || ((PIPESTATUS[0] == 0))
done

# tidy LANGUAGE_FLAG: checks the files named on standard input. Its count of hidden warnings is noise.
tidy() {
    xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- "$1" -Xclang -analyzer-config -Xclang max-nodes=75000 \
        -D_GNU_SOURCE -DHAVE_LIBTRACECMD -Isrc -I"src/arch/$(uname -m)/include" -Iinclude -Ibench -Itests/programs -Itests/events -I/usr/include/fuse3 \
        -I/usr/share/duktape -isystem /usr/include/tracefs -isystem /usr/include/traceevent -isystem /usr/include/trace-cmd \
        -DFTRAIL_VERSION='""' -DRUNTIME_FROM_BINDIR='""' -DCOMMAND_FROM_LIBDIR='""' -DDECODER_LIBRARY_DIRECTORY='""' -DLIBLZMA_DIRECTORY='""' -DLIBZ_DIRECTORY='""' -DKERNEL_SAMPLES='""' -DNAME=name 2> >(grep -v 'warnings\? generated' >&2)
}

echo "clang-tidy"
files '*.c' | tidy -std=gnu11
files '*.cpp' | tidy -std=c++17
