#!/bin/sh
# package.sh BUNDLE BINARY VERSION ARCH OUT makes one architecture's tarball,
# .deb and .rpm in OUT, from a bundle and that architecture's binary.
set -eu
umask 022
export VERSION="$3" ARCH="$4"
out=$5 name=pmdaib-$VERSION-linux-$ARCH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$1" "$work/$name"
install -m 755 "$2" "$work/$name/pmdaib"

mkdir -p "$out"
tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -czf "$out/$name.tar.gz" "$name"

export STAGE="$work/root"
DESTDIR=$STAGE PREFIX=/usr PCP_PMDAS_DIR=/var/lib/pcp/pmdas "$work/$name/install.sh"
for format in deb rpm; do
	build/tools/nfpm package --config packaging/nfpm.yaml --packager $format --target "$out/"
done
