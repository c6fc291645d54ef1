#!/bin/bash
# Fails if the public packages break a caller of the last release, whose API is in test/api/released.
#
# usage: hack/apidiff.sh [--release]    (--release then makes today's API the released one)
set -euo pipefail
cd "$(dirname "$0")/.."

apidiff=${KUBEADM_VSPHERE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kubeadm-vsphere}/bin/apidiff
released=test/api/released
# Each comes after those that it imports.
packages=(bootstrap templates addons phases)

module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# export_data FOLDER NAME compiles the declarations in FOLDER as a module, into $work/NAME.api.
export_data() {
	local file package
	for file in "$1"/*.txt; do
		package=$work/$2/$(basename "$file" .txt)
		mkdir -p "$package"
		cp "$file" "$package/api.go"
	done
	cp go.mod go.sum "$work/$2"
	(cd "$work/$2" && "$apidiff" -m -w "$work/$2.api" "$module")
}

go run ./test/api "$work" "${packages[@]/#/$module/}"
export_data "$released" old
export_data "$work" new

# apidiff exits with 0 whatever it finds.
broken=$("$apidiff" -m -incompatible "$work/old.api" "$work/new.api")
if [[ -n $broken ]]; then
	printf 'These changes break callers of the released Go API:\n%s\n' "$broken" >&2
	echo "fix: keep what was released as it is, and add the new form beside it" >&2
	exit 1
fi
echo "The Go API of ${packages[*]} is compatible with the released one."

if [[ ${1-} == --release ]]; then
	cp "$work"/*.txt "$released"
fi
