#!/usr/bin/env bash
# Runs a command as root in another Debian suite, which debootstrap puts in DIRECTORY on first use. The checkout and the
# current directory keep their paths there. Usage: debian_root.sh SUITE DIRECTORY COMMAND...
set -euo pipefail

if (($# < 3)); then
    echo "Usage: $0 SUITE DIRECTORY COMMAND..." >&2
    exit 2
fi
if ((EUID != 0)); then
    echo "Making or entering a Debian root needs root." >&2
    exit 1
fi

# Every mount, also debootstrap's, is made in a namespace that ends with the command, so none is left behind.
if [[ $1 != --unshared ]]; then
    exec unshare --mount --propagation private "$0" --unshared "$@"
fi

checkout=$(realpath "$(dirname "$0")/..")
suite=$2
root=$(realpath -m "$3")
shift 3

# Prints nothing if apt has no Debian source, which leaves the choice to debootstrap.
configured_mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' 2>/dev/null | sed -n 1p || true
}

make_root() {
    local mirror
    mirror=$(configured_mirror)
    if [[ -n $(ls -A "$root" 2>/dev/null) && ! -d $root/debootstrap ]]; then
        echo "$root is not empty, and holds no Debian root." >&2
        exit 1
    fi
    echo "Making a Debian $suite root in $root"
    mkdir -p "$root"
    debootstrap --variant=minbase --include=make "$suite" "$root" ${mirror:+"$mirror"} >"$root.log" 2>&1 ||
        { tail "$root.log" >&2 && exit 1; }
    # It reaches the mirror as this machine does, and its packages start no services.
    { apt-config dump 2>/dev/null || true; } | sed -n '/^Acquire::\(https\?::\|Check-\)/p' >"$root/etc/apt/apt.conf.d/50host"
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
    echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
}

[[ -e $root/usr/sbin/policy-rc.d ]] || make_root
cp -L /etc/{hosts,resolv.conf} "$root/etc"

mount --bind "$root" "$root"
for directory in /dev /proc /sys; do
    mount --rbind "$directory" "$root$directory"
done
for directory in "$checkout" "$PWD"; do
    mkdir -p "$root$directory"
    mount --bind "$directory" "$root$directory"
done

# Not chroot, inside which the kernel refuses the user namespaces that tests make.
directory=$PWD
cd "$root"
pivot_root . mnt
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C.UTF-8
unset TMPDIR
hash -r
umount --lazy /mnt
cd "$directory"
exec "$@"
