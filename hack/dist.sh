#!/bin/bash
# Builds a release: a static binary for each target, a deb and an rpm for each Linux target, and their checksums.
#
# usage: hack/dist.sh DIR VERSION OS/ARCH...
set -euo pipefail

(($# >= 3)) || { echo "usage: $0 DIR VERSION OS/ARCH..." >&2; exit 2; }
mkdir -p "$1"
out=$(cd "$1" && pwd) version=$2
shift 2
cd "$(dirname "$0")/.."

name=kubeadm-vsphere
nfpm=${KUBEADM_VSPHERE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/$name}/bin/nfpm
hack/install-tools.sh nfpm

# The same commit gives the same dates in man pages and packages.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage"/{release,man,completions,units}

# build OS ARCH FILE
build() {
	CGO_ENABLED=0 GOOS=$1 GOARCH=$2 go build -trimpath -o "$3" \
		-ldflags "-s -w -X $(go list -m)/internal/base/build.version=$version" ./cmd/$name
}

stage_package_content() {
	local shell
	build "$(go env GOHOSTOS)" "$(go env GOHOSTARCH)" "$stage/$name"
	"$stage/$name" man "$stage/man"
	gzip -9n "$stage"/man/*.1
	for shell in bash zsh fish; do
		"$stage/$name" completion $shell >"$stage/completions/$shell"
	done
	# The program embeds its units, and the packages carry the same files.
	find internal phases -name "$name-*.service" -not -path '*/testdata/*' -exec cp {} "$stage/units" \;
	cp LICENSE "$stage"
}

# package ARCH
package() {
	local config=$PWD/packaging/nfpm.yaml format
	for format in deb rpm; do
		(cd "$stage" && ARCH=$1 VERSION=$version "$nfpm" package --config "$config" --packager $format --target release >/dev/null)
	done
}

stage_package_content
for target; do
	os=${target%/*} arch=${target#*/}
	# Where the target is this machine, the file is up to date and is not linked again.
	build "$os" "$arch" "$stage/$name"
	cp "$stage/$name" "$stage/release/${name}_${version#v}_${os}_$arch"
	[[ $os != linux ]] || package "$arch"
done

(cd "$stage/release" && shasum -a 256 "$name"* >SHA256SUMS)
rm -f "$out/$name"[_-][0-9]*
mv "$stage"/release/* "$out"
cat "$out/SHA256SUMS"
