#!/usr/bin/env bash
# Installs the Debian packages that the named tasks need and this machine lacks.
set -euo pipefail

declare -A needs=(
    [build]="gcc libc6-dev meson ninja-build pkg-config libzstd-dev libiberty-dev libfuse3-dev libtracefs-dev
             libtraceevent-dev libtracecmd-dev zlib1g-dev libncurses-dev libzydis-dev libdw-dev"
    [demo]="duktape-dev"
    [test]="g++ clang lld mold libclang-rt-dev libc++-dev libc++abi-dev libunwind8 libboost-context-dev libjemalloc2
            bats libcmocka-dev duktape-dev googletest uftrace gdb valgrind procps bsdutils util-linux
            strace trace-cmd fuse3 linux-perf jq tmux libxml2-utils protobuf-compiler
            cmake zsh man-db elfutils python3 sqlite3 redis-tools curl iproute2 rustc
            musl-tools luajit mono-runtime mono-mcs"
    [root]="debootstrap"
    [deb]="dpkg-dev"
    [kernel]="qemu-system-x86 busybox-static cpio"
    [bench]="g++ clang googletest duktape-dev uftrace time liblttng-ust-dev lttng-tools rt-tests jq"
    [lint]="git clang clang-format clang-tidy shellcheck"
    [fuzz]="g++ clang libclang-rt-dev"
)
[[ " $* " != *" wild "* ]] || needs[wild]=$(sed 's/#.*//' "$(dirname "$0")/../tests/wild/packages.txt")

if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. scripts/packages.sh lists what '$*' needs." >&2
    exit 0
fi

missing=()
for task in "$@"; do
    for package in ${needs[$task]}; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
done
((${#missing[@]})) || exit 0

echo "Installing Debian packages: ${missing[*]}"
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get -o DPkg::Lock::Timeout=900 install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
