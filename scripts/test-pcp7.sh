#!/bin/sh
# Runs the tests that use PCP against the PCP of Debian sid, in a Debian tree of
# their own. The tree is made on the first run and then kept; delete it to catch
# up with sid. The script becomes root with sudo, so the tree belongs to root.
#
#   test-pcp7.sh [ARGUMENT...]   Arguments for `go test` replace the list below.
#
#   SUITE    is another Debian release to take PCP from, such as trixie.
#   MIRROR   is the Debian mirror, if it is not the one in apt's sources.
#   TREES    is the folder for the trees, if it is not build/pcp7.
set -eu
script=$(realpath "$0")
cd "$(dirname "$script")/.."

tested='./pmda ./internal/pcp/... ./internal/testutil/pcptest ./internal/cli/check ./internal/cli/demo
	./test/agent ./test/fabric ./test/query ./test/released ./test/site ./test/sysfs'
# The pattern lets pcp-atop be absent, since older releases have it inside pcp.
installed='pcp python3-pcp pcp-gui ?exact-name(pcp-atop) valkey-server prometheus iproute2 iputils-ping
	ibsim-utils libumad2sim0 opensm infiniband-diags opa-fastfabric opa-basic-tools'

fail() {
	echo "$0: $*" >&2
	exit 1
}

# become_root looks up what depends on the user's own settings, and starts again
# as root with nothing else of the environment, which could aim PCP elsewhere.
become_root() {
	go mod download
	sudo=
	[ "$(id -u)" -eq 0 ] || sudo=sudo
	suite=${SUITE:-sid}
	exec $sudo env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin TERM="${TERM:-dumb}" \
		http_proxy="${http_proxy-}" https_proxy="${https_proxy-}" \
		suite="$suite" mirror="${MIRROR-}" tree="$(realpath -m "${TREES:-build/pcp7}/$suite")" \
		goroot="$(go env GOROOT)" modules="$(go env GOMODCACHE)" "$script" --as-root "$@"
}

# online COMMAND... runs a command in the tree with the host's network. It is
# only for downloads, which run none of the packages' scripts.
online() { unshare --mount --uts --ipc --pid --kill-child "$script" --enter "$@"; }

# offline COMMAND... runs a command in the tree with a network of its own. The
# packages start daemons whatever policy-rc.d says, and these end with it.
offline() { unshare --net --mount --uts --ipc --pid --kill-child "$script" --enter sh -ec "$loopback" sh "$@"; }
# shellcheck disable=SC2016 # The shell in the tree expands this.
loopback='! command -v ip >/dev/null || ip link set lo up; "$@"'

# share FOLDER PLACE shows one of the host's folders in the tree, read-only.
share() {
	mkdir -p "$tree$2"
	mount --bind -o ro "$1" "$tree$2"
}

# enter COMMAND... makes the tree the root of the new namespaces.
enter() {
	[ $$ -eq 1 ] || fail "not in namespaces of its own"
	mount --bind "$tree" "$tree"
	mount -t proc proc "$tree/proc"
	# A package's script could otherwise change the settings of the host's kernel.
	share "$tree/proc/sys" /proc/sys
	mount -t sysfs -o ro sysfs "$tree/sys"
	mount -t tmpfs -o mode=755 tmpfs "$tree/run"
	mount -t tmpfs tmpfs "$tree/tmp"
	share "$goroot" /opt/go
	share "$modules" /opt/modules
	share "$PWD" /src
	# The tests look in build/ for the stock agent, which must be this tree's.
	mkdir -p "$tree/opt/build"
	mount --bind "$tree/opt/build" "$tree/src/build"

	# One test makes a user namespace, which the kernel refuses after a chroot.
	cd "$tree"
	pivot_root . mnt
	umount --lazy /mnt
	cd /src
	# With container set, procps does not try to apply its sysctl settings.
	export container=pmdaib DEBIAN_FRONTEND=noninteractive HOME=/root PATH="/opt/go/bin:$PATH"
	exec "$@"
}

find_mirror() {
	# shellcheck disable=SC2016 # apt expands this.
	[ -n "$mirror" ] || mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
	[ -n "$mirror" ] || fail "apt knows no Debian mirror; run apt-get update, or set MIRROR"
	proxies=$(apt-config shell http_proxy Acquire::http::Proxy https_proxy Acquire::https::Proxy)
	eval "$proxies"
}

# make_base unpacks debootstrap instead of installing it on the host.
make_base() {
	# Only a tree that this script began may be deleted.
	[ ! -e "$tree" ] || [ -d "$tree/opt/bootstrap" ] || fail "$tree is in the way"
	rm -rf "$tree"
	tool=$tree/opt/bootstrap
	mkdir -p "$tool"
	(cd "$tool" && apt-get download -qq -o APT::Sandbox::User=root debootstrap && dpkg-deb -x debootstrap_*.deb .)
	# The first stage only downloads and unpacks. The second runs the packages' scripts.
	DEBOOTSTRAP_DIR=$tool/usr/share/debootstrap "$tool/usr/sbin/debootstrap" \
		--foreign --force-check-gpg --variant=minbase --include=ca-certificates "$suite" "$tree" "$mirror" >"$tool/log" ||
		fail "debootstrap failed; see $tool/log"
	# In a container, debootstrap makes proc a link to the host's.
	[ ! -L "$tree/proc" ] || rm "$tree/proc"
	mkdir -p "$tree/mnt" "$tree/proc"
	offline /debootstrap/debootstrap --second-stage >>"$tool/log" || fail "debootstrap failed; see $tool/log"
	touch "$tree/opt/base-made"
}

# shellcheck disable=SC2086 # The packages are a list of words.
install_packages() {
	cp /etc/hosts /etc/resolv.conf "$tree/etc/"
	# A host whose mirror is a snapshot has told apt to accept its dates.
	apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date >"$tree/etc/apt/apt.conf.d/50host"
	online apt-get update -qq -o APT::Update::Error-Mode=any
	online apt-get install -yqq --no-install-recommends --download-only $installed
	online sh -ec 'cd /opt/build && rm -rf stock ./*.deb &&
		apt-get download -qq -o APT::Sandbox::User=root pcp-pmda-infiniband && dpkg-deb -x ./*.deb stock'
	offline apt-get install -yqq --no-install-recommends $installed >"$tree/opt/install.log" 2>&1 ||
		fail "installing failed; see $tree/opt/install.log"
	offline apt-get clean
	ln -sf valkey-server "$tree/usr/bin/redis-server"
	echo "$installed" >"$tree/opt/installed"
}

run_tests() {
	mkdir -p "$(dirname "$tree")"
	exec 9>"$tree.lock"
	flock 9
	if [ "$(cat "$tree/opt/installed" 2>/dev/null)" != "$installed" ]; then
		echo "Installing Debian $suite in $tree."
		find_mirror
		[ -e "$tree/opt/base-made" ] || make_base
		install_packages
	fi
	echo "127.0.0.1 localhost $(uname -n)" >"$tree/etc/hosts"
	echo "Testing with PCP $(sed -n 's/^PCP_VERSION=//p' "$tree/etc/pcp.conf") from Debian $suite."
	# shellcheck disable=SC2086 # The packages are a list of words.
	[ $# -gt 0 ] || set -- $tested
	# With CI set, a test fails instead of skipping when the tree lacks a tool.
	offline env CI=true CGO_ENABLED=0 GOMODCACHE=/opt/modules GOPROXY=off GOFLAGS=-buildvcs=false \
		go test -count 1 -p 1 -timeout 30m "$@"
}

case ${1-} in
--enter)
	shift
	enter "$@"
	;;
--as-root)
	shift
	run_tests "$@"
	;;
*)
	# The tree's own build folder is mounted over this one, which must exist.
	mkdir -p build
	become_root "$@"
	;;
esac
