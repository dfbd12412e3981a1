#!/bin/sh
# Fails if `make generate` changes any file, whether or not it is committed.
set -eu

checksums() {
	find . \( -path ./.git -o -path ./build -o -path ./dist \) -prune -o -type f -exec cksum {} + | sort
}

before=$(checksums)
go generate ./...
changed=$(checksums | grep -vxF "$before" | cut -d ' ' -f 3-)
if [ -n "$changed" ]; then
	printf 'These generated files were out of date, and are now rewritten:\n%s\n' "$changed" >&2
	exit 1
fi
