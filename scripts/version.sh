#!/bin/sh
# Prints the version of this source tree, in a form that dpkg and rpm put in
# order: 1.2.0 at the tag v1.2.0, and 1.2.0+5.gabc1234 five commits later.
set -eu

if described=$(git describe --tags --match 'v[0-9]*' 2>/dev/null); then
	echo "${described#v}" | sed -E 's/-([0-9]+)-(g[0-9a-f]+)$/+\1.\2/; s/-/~/g'
elif commits=$(git rev-list --count HEAD 2>/dev/null); then
	echo "0.0.0+$commits.g$(git rev-parse --short HEAD)"
else
	echo 0.0.0
fi
