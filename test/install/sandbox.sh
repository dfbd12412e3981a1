#!/bin/sh
# sandbox.sh SCRATCH COMMAND... runs a command on a throw-away copy of this
# machine that has PCP, no InfiniBand adapter and no InfiniBand agent. It must be
# the first process of new mount, network and PID namespaces.
set -eu
[ $$ -eq 1 ] || { echo "$0: not in a namespace of its own" >&2; exit 1; }
scratch=$1
shift

mount -t tmpfs tmpfs "$scratch"
for dir in etc usr var; do
	mkdir "$scratch/$dir" "$scratch/$dir.work"
	mount -t overlay overlay -o "lowerdir=/$dir,upperdir=$scratch/$dir,workdir=$scratch/$dir.work" "/$dir"
done
for dir in /run /dev/infiniband /sys/class/infiniband /sys/class/infiniband_mad; do
	[ ! -d $dir ] || mount -t tmpfs -o mode=755 tmpfs $dir
done
ip link set lo up
echo "127.0.0.1 localhost $(uname -n)" >/etc/hosts

# Indexing manual pages and starting PCP's other agents only cost time.
rm -f /var/lib/man-db/auto-update
sed -i -E '/^(root|pmcd)[[:space:]]/b; /^[[:alnum:]_]+[[:space:]]+[0-9]+[[:space:]]/d' /etc/pcp/pmcd/pmcd.conf
dpkg --purge pmdaib pcp-pmda-infiniband >/dev/null 2>&1
rm -rf /var/lib/pcp/pmdas/infiniband /var/lib/pcp/pmdas/*/.Need* /var/lib/pcp/config/pmda/91.*

# Not exec: this shell stays to reap the daemons' processes.
"$@"
