#!/bin/sh
# Gets what a make target needs, and does nothing if it is there already.
# Packages come from Debian or Ubuntu; everything else goes under build/.
# No service is started or enabled.
set -eu
cd "$(dirname "$0")/.."

demo_packages='pcp python3-pcp'
test_packages="$demo_packages pcp-gui
	ibsim-utils libumad2sim0 opensm infiniband-diags opa-fastfabric opa-basic-tools
	qemu-system-x86 busybox-static cpio iproute2 iputils-ping
	curl redis-server prometheus chromium firefox-esr mstflint slurmctld slurmd slurm-client munge
	rpm man-db git gcc libc6-dev make"
golangci_lint=github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

# Packages that this distribution lacks, so that they are looked for only once.
unavailable=build/unavailable-packages

mkdir -p build
scratch=$(mktemp -d build/deps.XXXXXX)
scratch=$PWD/$scratch
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' HUP INT TERM

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# available PACKAGE succeeds if apt can get it, and otherwise says so.
available() {
	if ! grep -qsxF "$1" $unavailable; then
		if ! command -v apt-get >/dev/null; then
			echo "$1 is needed, and is installed automatically only on Debian and Ubuntu." >&2
			exit 1
		fi
		if [ ! -e "$scratch/updated" ]; then
			as_root apt-get update -qq -o APT::Update::Error-Mode=any || exit
			touch "$scratch/updated"
		fi
		LC_ALL=C apt-cache policy "$1" | grep -q 'Candidate: [0-9]' && return
		echo "$1" >>$unavailable
	fi
	echo "This distribution has no $1; what needs it cannot run." >&2
	return 1
}

install_packages() {
	missing=
	for package; do
		if ! dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed &&
			available "$package"; then
			missing="$missing $package"
		fi
	done
	[ -n "$missing" ] || return 0

	# A second subnet manager would disturb a real fabric, so the packages'
	# scripts get service commands that do nothing. policy-rc.d is not enough:
	# it still lets services be enabled, and pcp calls systemctl directly, which
	# also fails where systemd is not running.
	mkdir -p "$scratch/bin"
	for name in systemctl deb-systemd-helper deb-systemd-invoke invoke-rc.d update-rc.d; do
		printf '#!/bin/sh\n' >"$scratch/bin/$name"
		chmod 755 "$scratch/bin/$name"
	done
	echo "Installing$missing, with their services left off."
	# shellcheck disable=SC2086 # a list of words
	as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
		apt-get install -y -qq --no-install-recommends --no-remove \
		-o DPkg::Lock::Timeout=300 -o "DPkg::Path=$scratch/bin:/usr/sbin:/usr/bin:/sbin:/bin" $missing
}

# unpack NAME PACKAGE... leaves the packages' files, not installed, in build/NAME.
unpack() {
	folder=$1
	shift
	(cd "$scratch" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$@")
	for package; do
		dpkg-deb -x "$scratch/$package"_*.deb "$scratch/$folder"
	done
	rm -rf "build/$folder"
	mv "$scratch/$folder" "build/$folder"
}

# dependencies PACKAGE... lists what the packages need directly.
dependencies() {
	LC_ALL=C apt-cache depends "$@" | awk '$1 == "Depends:" && $2 !~ /^</ { print $2 }'
}

get_stock_agent() {
	if [ ! -d build/stock ] && available pcp-pmda-infiniband; then
		unpack stock pcp-pmda-infiniband
		mv "$scratch"/pcp-pmda-infiniband_*.deb build/
	fi
}

# The kernel test builds a module, which loads only into the kernel whose headers
# it was built with. So the two are always fetched together. Installing them
# instead would change how this machine boots.
# shellcheck disable=SC2046,SC2086 # lists of words
get_kernel() {
	if [ ! -d build/kernel/usr/src ] && available linux-image-amd64; then
		image=$(dependencies linux-image-amd64 | grep '^linux-image-')
		headers=linux-headers-${image#linux-image-}
		parts=$(dependencies "$headers" | grep -E '^linux-(headers|kbuild)-')
		# What is left is the kernel's own compiler, and the libraries of its build tools.
		install_packages $(dependencies "$headers" $parts | grep -vE '^linux-(base|headers|kbuild|image)')
		unpack kernel "$image" "$headers" $parts
	fi
}

install_tool() {
	path=${1%@*}
	go version -m "build/tools/${path##*/}" 2>/dev/null | grep -q "^.mod.*	${1#*@}	" ||
		GOBIN=$PWD/build/tools go install "$1"
}

# shellcheck disable=SC2086 # lists of words
case ${1-} in
demo)
	command -v pminfo >/dev/null && command -v pmrep >/dev/null || install_packages $demo_packages
	;;
lint) install_tool $golangci_lint ;;
dist) install_tool $nfpm ;;
test)
	install_packages $test_packages
	get_stock_agent
	get_kernel
	install_tool $nfpm
	;;
*)
	echo "usage: $0 demo|lint|dist|test" >&2
	exit 2
	;;
esac
