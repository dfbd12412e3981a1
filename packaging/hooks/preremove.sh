#!/bin/sh
# dpkg's prerm and rpm's %preun. pmcd must not be left naming a missing agent.
# shellcheck disable=SC1091

case $1 in
remove | 0)
	. /etc/pcp.env
	"$PCP_PMDAS_DIR/infiniband/Remove" </dev/null ||
		echo "Delete the infiniband line from $PCP_PMCDCONF_PATH." >&2
	;;
esac
