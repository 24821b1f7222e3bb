#!/usr/bin/env bash
# Unpacks a Debian package without installing it, which would start its service. Usage: unpack.sh DIRECTORY PACKAGE
set -euo pipefail

mkdir -p "$1"
cd "$1"
[[ ! -e usr/share/doc/$2 ]] || exit 0
if apt-get download -qq "$2" 2>/dev/null; then
    dpkg-deb -x "$2"_*.deb .
    rm "$2"_*.deb
else
    echo "$2 could not be fetched, so its test will be skipped." >&2
fi
