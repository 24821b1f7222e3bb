#!/usr/bin/env bash
# Runs tests/kernel/tests.sh on Debian's real-time kernel, in an emulated guest that has no network and no disk.
# Usage: test_kernel.sh BUILD_DIRECTORY [PART OF A TEST'S NAME]
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
guest=$build/guest
mkdir -p "$guest"
cd "$guest"

# The image is only unpacked, never installed.
fetch_kernel() {
    local package
    package=$(apt-cache depends linux-image-6.12-rt-amd64 | awk '$1 == "Depends:" { print $2; exit }')
    apt-get download -qq "$package" 2>download.log || { cat download.log >&2 && return 1; }
    dpkg -x "$package"_*.deb unpacked
    mv unpacked/boot/vmlinuz-* vmlinuz
    rm -rf unpacked "$package"_*.deb
}

if [[ ! -e vmlinuz ]]; then
    if ! apt-cache show linux-image-6.12-rt-amd64 >/dev/null 2>&1; then
        echo "ok - the kernel's side # skip apt does not know linux-image-6.12-rt-amd64"
        echo "0 passed, 0 failed, 1 skipped"
        exit 0
    fi
    fetch_kernel
fi

rm -rf tree
mkdir -p tree/{bin,dev,proc,sys,tmp,etc}
cp "$build"/{ftrail,ftrail-calibrate,ftrail-selftest,libftrail.so.0} "$(command -v busybox)" tree/bin
strip -g tree/bin/{ftrail,libftrail.so.0}
cp "$root/tests/kernel/init.sh" tree/init
cp "$root/tests/kernel/tests.sh" tree
for source in "$root/tests/kernel/calls.c" "$root/tests/system/story.c"; do
    gcc -O2 -Wall -Werror -fpatchable-function-entry=5 -I"$root/tests/programs" "$source" -pthread -o "tree/bin/$(basename "$source" .c)"
done
# The runtime's start would let the collector run too early.
gcc -O2 -Wall -Werror -static -I"$root/tests/programs" "$root/tests/kernel/flood.c" -pthread -o tree/bin/flood
ldd tree/bin/ftrail | grep -o '/[^ ]*' | xargs cp -L --parents -t tree
echo "${2-}" >tree/wanted
(cd tree && find . | cpio --quiet -o -H newc -R 0:0) >initrd

# With a thread for each CPU, QEMU can run code that the kernel has just patched away, and the guest panics.
timeout "${GUEST_SECONDS:-600}" qemu-system-x86_64 -accel tcg,thread=single -cpu qemu64 -smp 2 -m 1024 -nodefaults -display none -no-reboot -nic none \
    -kernel vmlinuz -initrd initrd -append "console=ttyS1 quiet panic=-1 mitigations=off nokaslr noautogroup" \
    -serial stdio -serial file:console.log </dev/null | tr -d '\r' | tee tests.log || true

grep -q '^1\.\.' tests.log || { echo "not ok - the guest did not finish" | tee -a tests.log && tail -20 console.log; }
awk -f "$root/scripts/totals.awk" tests.log
