#!/bin/sh
# Prints the version of this checkout: v1.2.3 at a tag, and v1.2.3+4.gabc1234 four commits later,
# which package managers sort after v1.2.3. Before the first tag it counts from v0.0.0.
set -eu
cd "$(dirname "$0")/.."

if ! git rev-parse --verify --quiet HEAD >/dev/null 2>&1; then
	echo v0.0.0+unknown
	exit
fi
described=$(git describe --tags --match 'v[0-9]*' --long --dirty=.dirty 2>/dev/null ||
	echo "v0.0.0-$(git rev-list --count HEAD)-g$(git describe --always --dirty=.dirty --exclude '*')")
echo "$described" | sed -E 's/-0-g[0-9a-f]+$//; s/-([0-9]+)-(g[0-9a-f]+(\.dirty)?)$/+\1.\2/'
