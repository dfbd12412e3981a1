#!/bin/sh
# Copies pmdaib into PREFIX (/usr/local) and PCP's folder of agents, all under
# DESTDIR if that is set. With --uninstall, unregisters and deletes it again.
# Neither touches the config or the instance numbers.
# shellcheck disable=SC1091
set -e
umask 022

case ${1-} in
'' | --uninstall) ;;
*)
	echo "usage: [PREFIX=DIR] [DESTDIR=DIR] $0 [--uninstall]" >&2
	exit 2
	;;
esac

case ${DESTDIR:=} in
'' | /*) ;;
*) DESTDIR=$PWD/$DESTDIR ;;
esac
cd "$(dirname "$0")"
: "${PREFIX:=/usr/local}"
if [ -f "${PCP_DIR-}/etc/pcp.env" ]; then
	. "${PCP_DIR-}/etc/pcp.env"
elif [ -z "$DESTDIR" ]; then
	echo "PCP is not installed. Install the package pcp first." >&2
	exit 1
fi
agent=$DESTDIR${PCP_PMDAS_DIR:-/var/lib/pcp/pmdas}/infiniband
prefix=$DESTDIR$PREFIX

. ./agent/setup.sh
if [ -z "$DESTDIR" ]; then
	refuse_if_packaged "$agent"
	if [ ! -w "$PCP_PMDAS_DIR" ]; then
		echo "Only root can change $PCP_PMDAS_DIR. Run this again with sudo." >&2
		exit 1
	fi
fi

# copy_tree FROM TO replaces each file rather than writing through it, so that
# a running agent or a symbolic link comes to no harm.
copy_tree() {
	mkdir -p "$2"
	cp -R --remove-destination "$1/." "$2"
}

if [ "${1-}" = --uninstall ]; then
	[ -n "$DESTDIR" ] || [ ! -f "$agent/setup.sh" ] || "$agent/Remove"
	find share -type f | while read -r file; do rm -f "$prefix/$file"; done
	for file in agent/*; do rm -rf "${agent:?}/${file#agent/}"; done
	rm -rf "$agent/pmdaib" "$prefix/bin/pmdaib" "$prefix/share/doc/pmdaib"
	[ ! -d "$agent" ] || rmdir --ignore-fail-on-non-empty "$agent"
	exit
fi

install -D -m 755 pmdaib "$prefix/bin/pmdaib"
copy_tree share "$prefix/share"
rm -rf "$agent/pcp"
copy_tree agent "$agent"
ln -sf "$PREFIX/bin/pmdaib" "$agent/pmdaib"
[ -n "$DESTDIR" ] || echo "Installed. To start or restart the agent, run as root: $agent/Install"
