#!/bin/sh
# bundle.sh BINARY DIR gathers everything that gets installed into DIR, laid
# out as install.sh expects. A tarball is this folder; so, installed into a
# staging root, is a package.
set -eu
umask 022
binary=$1 bundle=$2

# put FILE NAME copies a file into the bundle.
put() {
	install -D -m "$([ -x "$1" ] && echo 755 || echo 644)" "$1" "$bundle/$2"
}

# generate NAME ARGUMENT... saves what the binary prints.
generate() {
	target=$bundle/$1
	shift
	mkdir -p "${target%/*}"
	"./$binary" "$@" >"$target"
}

rm -rf "$bundle"
put packaging/install.sh install.sh
for file in Install Remove pmns help root domain.h packaging/setup.sh packaging/slurm-health docs/config.example; do
	put "$file" "agent/${file##*/}"
done
mkdir "$bundle/agent/pcp"
[ ! -d pcp ] || find pcp -name testdata -prune -o -type f -path 'pcp/*/*' ! -name '*.go' -print |
	while read -r file; do put "$file" "agent/$file"; done

find LICENSE README.md CHANGELOG.md docs -type f 2>/dev/null |
	while read -r file; do put "$file" "share/doc/pmdaib/$file"; done
put LICENSE share/doc/pmdaib/copyright
put packaging/selinux/pmdaib.cil share/selinux/packages/pmdaib.cil
generate share/man/man1/pmdaib.1 manual
gzip -9n "$bundle/share/man/man1/pmdaib.1"
generate share/bash-completion/completions/pmdaib completion bash
generate share/fish/vendor_completions.d/pmdaib.fish completion fish
generate share/zsh/site-functions/_pmdaib completion zsh

put "$binary" pmdaib
