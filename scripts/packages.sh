#!/usr/bin/env bash
# Installs, with apt, dnf or pacman, the packages that the named tasks need and this machine lacks.
# Usage: packages.sh TASK...
# The lists and functions of a package manager are reached by its name.
# shellcheck disable=SC2034,SC2317
set -euo pipefail

declare -A apt_needs=(
    [build]="gcc libc6-dev meson ninja-build pkg-config libzstd-dev libiberty-dev libfuse3-dev libtracefs-dev
             libtraceevent-dev libtracecmd-dev zlib1g-dev libncurses-dev libzydis-dev libdw-dev liblzma-dev
             libdebuginfod-dev"
    [demo]="duktape-dev"
    [test]="g++ clang llvm lld mold libclang-rt-dev libc++-dev libc++abi-dev libunwind8 libboost-context-dev libjemalloc2
            bats libcmocka-dev duktape-dev googletest uftrace gdb valgrind procps bsdutils util-linux
            strace trace-cmd fuse3 linux-perf jq tmux libxml2-utils protobuf-compiler
            cmake zsh man-db elfutils python3 sqlite3 redis-tools curl iproute2 rustc
            musl-tools luajit mono-runtime mono-mcs gcc-multilib golang-go xz-utils zstd debuginfod dwz systemtap-sdt-dev"
    [root]="debootstrap"
    [deb]="dpkg-dev"
    [kernel]="qemu-system-x86 busybox-static cpio"
    [bench]="clang redis-tools sqlite3 python3 duktape-dev uftrace time liblttng-ust-dev lttng-tools rt-tests jq"
    [lint]="git clang clang-format clang-tidy shellcheck"
    [fuzz]="g++ clang libclang-rt-dev systemtap-sdt-dev"
)
[[ " $* " != *" wild "* ]] || apt_needs[wild]=$(sed 's/#.*//' "$(dirname "$0")/../tests/wild/packages.txt")
# In sid, libc++-dev no longer brings LLVM's unwinder, whose package is named after Clang's version.
[[ " $* " != *" sid "* ]] ||
    apt_needs[sid]="binutils-gold mono-devel $(apt-cache depends clang | sed -n 's/.*Depends: clang-\([0-9]*\)$/libunwind-\1-dev/p')"

declare -A dnf_needs=(
    [build]="gcc glibc-devel meson ninja-build pkgconf-pkg-config libzstd-devel binutils-devel fuse3-devel libtracefs-devel
             libtraceevent-devel libtracecmd-devel zlib-devel ncurses-devel zydis-devel elfutils-devel xz-devel
             elfutils-debuginfod-client-devel"
    [test]="gcc-c++ clang llvm lld mold binutils-gold compiler-rt libasan libubsan libtsan glibc-static libstdc++-static
            libcxx-devel libcxxabi-devel libunwind boost-devel jemalloc bats libcmocka-devel uftrace gdb valgrind procps-ng
            util-linux util-linux-script strace trace-cmd fuse3 perf jq tmux libxml2 protobuf-compiler
            cmake zsh man-db elfutils python3 sqlite curl iproute rust musl-gcc luajit mono-core
            glibc-devel.i686 golang xz elfutils-debuginfod dwz systemtap-sdt-devel"
    [root]="debootstrap"
    [lint]="git clang clang-tools-extra ShellCheck"
    [fuzz]="gcc-c++ clang compiler-rt systemtap-sdt-devel"
)

declare -A pacman_needs=(
    [build]="gcc glibc meson ninja pkgconf zstd binutils fuse3 libtracefs libtraceevent trace-cmd zlib ncurses zydis libelf xz
             debuginfod"
    [test]="clang llvm lld mold compiler-rt libc++ libc++abi libunwind boost jemalloc bats cmocka gdb valgrind procps-ng
            util-linux strace perf jq tmux libxml2 protobuf cmake zsh man-db elfutils python sqlite curl iproute2 rust
            musl luajit mono lib32-glibc go"
    [root]="debootstrap debian-archive-keyring"
    [lint]="git clang shellcheck"
    [fuzz]="clang compiler-rt"
)

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")

# Each manager has three functions: whether a package is installed, which of some it offers, and installing those.

apt_has() {
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
}

apt_offers() {
    # A new machine has no lists yet.
    [[ -n $(apt-cache madison bash) ]] || "${as_root[@]}" apt-get update -qq >&2
    apt-cache madison "$@" 2>/dev/null | awk '{ print $1 }'
}

apt_install() {
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get -o DPkg::Lock::Timeout=900 install -y -qq --no-install-recommends "$@" >/dev/null
}

dnf_has() {
    rpm --quiet --query --whatprovides "$1" 2>/dev/null
}

dnf_offers() {
    local package
    for package in "$@"; do
        [[ -z $(dnf --quiet repoquery --whatprovides "$package") ]] || echo "$package"
    done
}

dnf_install() {
    "${as_root[@]}" dnf --quiet --assumeyes --setopt=install_weak_deps=False install "$@"
}

pacman_has() {
    pacman --deptest "$1" >/dev/null 2>&1
}

pacman_offers() {
    local package
    for package in "$@"; do
        ! pacman --sync --print "$package" >/dev/null 2>&1 || echo "$package"
    done
}

# Without --refresh: Arch does not support new packages on a system that has not been upgraded.
pacman_install() {
    "${as_root[@]}" pacman --sync --needed --noconfirm "$@"
}

# A machine may have several of these commands, but only one of them has installed its shell.
manager=
for candidate in apt dnf pacman; do
    [[ -n $manager ]] || ! "${candidate}_has" bash || manager=$candidate
done
if [[ -z $manager ]]; then
    echo "This system has none of apt, dnf and pacman, so nothing is installed. scripts/packages.sh lists what '$*' needs." >&2
    exit 0
fi

declare -n needs=${manager}_needs
missing=()
for task in "$@"; do
    if [[ -z ${apt_needs[$task]+known} ]]; then
        echo "There is no task '$task'." >&2
        exit 2
    fi
    [[ -n ${needs[$task]+known} ]] || echo "'$task' is made for Debian, so $manager installs nothing for it." >&2
    for package in ${needs[$task]-}; do
        [[ " ${missing[*]} " == *" $package "* ]] || "${manager}_has" "$package" || missing+=("$package")
    done
done
((${#missing[@]})) || exit 0

# Releases differ in what they have. The build, or a test, says so if it cannot do without one.
offered=$("${manager}_offers" "${missing[@]}")
wanted=()
for package in "${missing[@]}"; do
    if grep -qxF "$package" <<<"$offered"; then
        wanted+=("$package")
    else
        echo "$manager does not offer $package, so it is left out." >&2
    fi
done
((${#wanted[@]})) || exit 0

echo "Installing with $manager: ${wanted[*]}"
"${manager}_install" "${wanted[@]}"
