# Functions for Install, Remove and the installers. They expect PCP's variables
# and, but for refuse_if_packaged, to run in the agent's folder.
# shellcheck shell=sh

# refuse_if_packaged DIR [ALLOWED] exits if the agent in DIR belongs to a
# package other than ALLOWED, whose next upgrade would undo any change.
refuse_if_packaged() {
	if command -v dpkg-query >/dev/null; then
		owner=$(dpkg-query -S "$1/Install" 2>/dev/null | cut -d : -f 1)
		remover="apt remove"
	else
		owner=$(rpm -qf --qf '%{NAME}' "$1/Install" 2>/dev/null) || owner=
		remover="dnf remove"
	fi
	if [ -n "$owner" ] && [ "$owner" != "${2-}" ]; then
		echo "$1 belongs to the package $owner. Nothing was changed." >&2
		echo "Run \"$remover $owner\" first; your config and instance numbers stay." >&2
		exit 1
	fi
}

is_registered() {
	grep -qs '^infiniband[[:space:]]' "$PCP_PMCDCONF_PATH"
}

# current_arguments prints the agent's arguments, less the domain. They come
# from pmcd.conf, or from a line like it that awaits registration in a mark.
current_arguments() {
	cat "$PCP_PMCDCONF_PATH" .NeedInstall.* .NeedInstall 2>/dev/null | awk '
		$1 == "infiniband" && $3 == "pipe" {
			first = $5 == "notready" ? 7 : 6
			found = ""
			for (i = first; i <= NF && $i !~ /^#/; i++)
				if ($i == "-d") i++
				else found = found (found == "" ? "" : " ") $i
		}
		END { print found }'
}

# link_companions links the files for PCP's other tools into place. It leaves
# out one with a line "# Needs PCP VERSION" on older versions of PCP, and keeps
# any file that the site has put there instead.
link_companions() {
	unlink_companions
	find pcp -type f | while read -r file; do
		needed=$(sed -n 's/^# Needs PCP \([0-9.]*[0-9]\).*/\1/p' "$file")
		printf '%s\n' "${needed:-0}" "$PCP_VERSION" | sort -CV || continue
		case $file in
		pcp/pmrep/* | pcp/prometheus/* | pcp/grafana/*) link=$PCP_SYSCONF_DIR/${file#pcp/} ;;
		*) link=$PCP_VAR_DIR/config/${file#pcp/} ;;
		esac
		if [ -e "$link" ] || [ -L "$link" ]; then
			echo "Keeping $link, which is not the agent's."
		else
			(umask 022 && mkdir -p "${link%/*}") && ln -s "$PWD/$file" "$link"
		fi
	done
}

# unlink_companions deletes every such link, an older version's included.
unlink_companions() {
	find "$PCP_SYSCONF_DIR" "$PCP_VAR_DIR/config" -lname '*/pmdas/infiniband/pcp/*' -delete
	rmdir "$PCP_VAR_DIR"/config/*/infiniband "$PCP_SYSCONF_DIR/prometheus" "$PCP_SYSCONF_DIR/grafana" 2>/dev/null || :
}

has_selinux() {
	command -v selinuxenabled >/dev/null && selinuxenabled
}

# load_policy lets the agent reach the adapters under SELinux. The module lies
# under the same prefix as the binary. Without it the agent still has the
# counters in sysfs, so a failure does not stop the installation.
load_policy() {
	has_selinux || return 0
	binary=$(readlink -f pmdaib)
	module=${binary%/bin/pmdaib}/share/selinux/packages/pmdaib.cil
	echo "Loading the SELinux module $module."
	semodule -i "$module" || echo "The module was not loaded, so SELinux may keep the agent from the fabric." >&2
	restorecon -R "$PWD" "$binary" || :
}

unload_policy() {
	if has_selinux && semodule -l | grep -qw '^pmdaib'; then
		semodule -r pmdaib || :
	fi
}
