#!/bin/sh
# dpkg's postinst and rpm's %post. A first install registers the agent; an
# upgrade restarts it, unless the site has unregistered it.
# shellcheck disable=SC1091

. /etc/pcp.env
cd "$PCP_PMDAS_DIR/infiniband" || exit 1
. ./setup.sh

case $1:${2-} in
configure: | 1:) ;;
configure:* | [2-9]:) is_registered || exit 0 ;;
*) exit 0 ;;
esac

if [ "$1" = configure ]; then
	./Install </dev/null || echo "To try again, run $PWD/Install." >&2
else
	# rpm has yet to erase the stock package, whose %preun runs our Remove. So
	# note the arguments now, and leave the rest to %posttrans.
	current_arguments >.arguments
fi
