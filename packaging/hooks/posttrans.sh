#!/bin/sh
# rpm's %posttrans, which finishes what postinstall.sh began.
# shellcheck disable=SC1091

. /etc/pcp.env
cd "$PCP_PMDAS_DIR/infiniband" || exit 1
[ -f .arguments ] || exit 0
PMDAIB_ARGS=$(cat .arguments) ./Install </dev/null || echo "To try again, run $PWD/Install." >&2
rm .arguments
