#!/bin/sh
# Prints the version of this checkout: v1.2.3 at a tag, v1.2.3-4-gabc1234 after it, v0.0.0-57-gabc1234 before any.
set -eu
cd "$(dirname "$0")/.."

if ! git rev-parse --verify --quiet HEAD >/dev/null 2>&1; then
	echo v0.0.0-unknown
elif ! git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null; then
	echo "v0.0.0-$(git rev-list --count HEAD)-g$(git describe --always --dirty --exclude '*')"
fi
