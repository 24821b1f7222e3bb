#!/usr/bin/env bash
# Makes BUILD_DIRECTORY/ftrail_VERSION_ARCHITECTURE.deb. Usage: deb.sh BUILD_DIRECTORY
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
umask 022

# With the paths of a Debian system, which are built into the command.
[[ -e $build/deb/build.ninja ]] ||
    meson setup "$build/deb" "$root" --prefix=/usr --libdir="lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)" -Ddebug=false >/dev/null
cd "$build/deb"
rm -rf debian
mkdir -p debian/ftrail/DEBIAN
meson install --quiet --strip --destdir "$PWD/debian/ftrail" >/dev/null
touch debian/control

version=$(./ftrail --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
libraries=$(dirname "$(find debian/ftrail -name libftrail.a)")
find debian/ftrail/usr/share/man -type f -exec gzip -9n {} +
cp "$root/LICENSE" debian/ftrail/usr/share/doc/ftrail/copyright
# The loader finds them there by itself.
# shellcheck disable=SC2016
sed -i 's/ -Wl,-rpath,${libdir}//' "$libraries"/pkgconfig/*.pc

printf 'lib%s 0 ftrail (>= %s)\n' ftrail "$version" ftrail-control "$version" >debian/ftrail/DEBIAN/shlibs
echo "activate-noawait ldconfig" >debian/ftrail/DEBIAN/triggers
needs=$(dpkg-shlibdeps -O -xftrail --warnings=0 debian/ftrail/usr/bin/ftrail "$libraries"/*.so.*.*)
zydis=$(dpkg-query -S "*/$(basename "$(realpath "$(cc -print-file-name=libZydis.so)")")" | cut -d: -f1)
cat >debian/ftrail/DEBIAN/control <<CONTROL
Package: ftrail
Version: $version
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-The ftrail project}
Section: devel
Priority: optional
Installed-Size: $(du -sk debian/ftrail/usr | cut -f1)
Depends: ${needs#*=}, $zydis
Recommends: fuse3, libdebuginfod1
Description: Linux ftrace for ordinary programs
 Records the function graph, events and stalls of any process, with no root,
 daemon or kernel option. It has the command, the libraries and their headers.
CONTROL
dpkg-deb --root-owner-group --build debian/ftrail "$build/ftrail_${version}_$architecture.deb"
