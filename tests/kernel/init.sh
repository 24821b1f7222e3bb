#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process.
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
mount -t tmpfs tmpfs /dev/shm
chmod 1777 /tmp
echo 'nobody:x:65534:65534::/tmp:/bin/sh' >/etc/passwd
sh /tests.sh >/dev/ttyS0 2>&1
poweroff -f
