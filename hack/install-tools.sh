#!/bin/bash
# Installs the programs that the linter, the packages and the tests against real components need.
# What is already there is left alone, so running it again is cheap.
#
# usage: hack/install-tools.sh [lint|apidiff|nfpm|kubernetes|openssh|etcd|etcdutl|coredns|crictl|rootfs|template|packages|lab|debian]...    (default: all)
#
# lab is all that a lab needs, but for one that clones VMs, which also needs template.
# Everything lands in $KUBEADM_VSPHERE_TOOLS, except debian: programs for this machine, from apt.
set -euo pipefail

repo=$(cd "$(dirname "$0")/.." && pwd)
tools=${KUBEADM_VSPHERE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kubeadm-vsphere}

kubernetes_versions=(1.29.4 1.30.3 1.31.4 1.32.3 1.33.4 1.34.3)
golangci_lint_version=2.12.2
openssh_version=10.5p1
nfpm_version=v2.43.0
apidiff_version=v0.0.0-20261211212107-2c960c75c82f
node_packages=(
	systemd systemd-sysv dbus procps kmod ca-certificates curl busybox-static
	containerd runc containernetworking-plugins iproute2 iptables nftables conntrack ethtool
	dnsmasq-base openssh-server openssh-client ansible-core
)
template_packages=(
	systemd systemd-sysv systemd-resolved dbus procps kmod ca-certificates curl
	iproute2 iptables nftables openssh-server sudo cloud-init
)

# conda_prefix DIR PACKAGE...
conda_prefix() {
	local prefix=$1
	shift
	[[ $(cat "$prefix/.packages" 2>/dev/null) != "$*" ]] || return 0
	command -v micromamba >/dev/null || fail "micromamba is needed to install $*"
	micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@"
	echo "$*" >"$prefix/.packages"
}

install_lint() {
	conda_prefix "$tools/lint" "golangci-lint=$golangci_lint_version"
}

install_kubernetes() {
	local version
	for version in "${kubernetes_versions[@]}"; do
		conda_prefix "$tools/kubernetes/$version" kubernetes-{server,node,client}="$version"
	done
}

# Debian's server package would start a service on this machine.
install_openssh() {
	conda_prefix "$tools/openssh" "openssh=$openssh_version"
}

# The packaged etcd and CoreDNS are older than kubeadm accepts, so both are built from their Go modules.
build_program() {
	local source=$repo/test/e2e/programs/$1 stamp=$tools/bin/.$1 sum
	sum=$(cat "$source"/{go.mod,main.go} | sha256sum)
	[[ $(cat "$stamp" 2>/dev/null) != "$sum" ]] || return 0
	go build -C "$source" -ldflags '-s -w' -o "$tools/bin/" ./...
	echo "$sum" >"$stamp"
}

install_etcd() { build_program etcd; }

install_etcdutl() { build_program etcdutl; }

install_coredns() { build_program coredns; }

# Neither Debian 12 nor conda-forge has it.
install_crictl() {
	local source=$repo/test/e2e/programs/crictl stamp=$tools/bin/.crictl module=sigs.k8s.io/cri-tools sum version
	sum=$(sha256sum <"$source/go.mod")
	[[ $(cat "$stamp" 2>/dev/null) != "$sum" ]] || return 0
	version=$(go list -C "$source" -m -f '{{.Version}}' $module)
	go build -C "$source" -ldflags "-s -w -X $module/pkg/version.Version=$version" -o "$tools/bin/" $module/cmd/crictl
	echo "$sum" >"$stamp"
}

# go_program PACKAGE VERSION [TOOLCHAIN]
go_program() {
	local stamp=$tools/bin/.${1##*/}
	[[ $(cat "$stamp" 2>/dev/null) != "${*:2}" ]] || return 0
	GOBIN=$tools/bin go install "$1@$2"
	echo "${*:2}" >"$stamp"
}

install_nfpm() { go_program github.com/goreleaser/nfpm/v2/cmd/nfpm "$nfpm_version"; }

# It reads what the compiler writes, so another toolchain builds it again.
install_apidiff() { go_program golang.org/x/exp/cmd/apidiff "$apidiff_version" "$(go env GOVERSION)"; }

# What the tests run on this machine itself, as PROGRAM:PACKAGE.
install_debian() {
	local pair missing=()
	for pair in curl:curl gpg:gpg gpg-agent:gpg-agent ip:iproute2 make:make mmdebstrap:mmdebstrap; do
		command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || fail "installing ${missing[*]} needs root"
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}"
}

# debian_root DIR PACKAGE...
debian_root() {
	local root=$1
	shift
	need debian
	[[ $(cat "$root/.packages" 2>/dev/null) != "$*" ]] || return 0
	((EUID == 0)) || fail "building the nodes' root file system needs root"
	rm -rf --one-file-system "$root"
	# In a mount namespace of its own, an interrupted run leaves no /dev or /proc mounted in the folder.
	unshare --mount mmdebstrap --quiet --mode=root --variant=apt --include="$*" --dpkgopt=force-unsafe-io bookworm "$root"
	echo "$*" >"$root/.packages"
}

# The root file system that every lab machine but a clone starts from.
install_rootfs() { debian_root "$tools/rootfs" "${node_packages[@]}"; }

# The root file system of the lab's VM templates.
install_template() { debian_root "$tools/template" "${template_packages[@]}"; }

# The lab's apt repositories.
install_packages() {
	local stamp=$tools/packages/.sources sum
	need kubernetes crictl rootfs
	sum=$({
		echo "${kubernetes_versions[*]}"
		cat "$repo/hack/lab-packages.sh" "$tools/bin/.crictl" "$tools/rootfs/.packages"
		find "$repo/test/e2e/lab/nodefs" -type f -path '*/nodefs/*kubelet*' -print0 | LC_ALL=C sort -z | xargs -0 cat
	} | sha256sum)
	[[ $(cat "$stamp" 2>/dev/null) != "$sum" ]] || return 0
	rm -rf "$tools/packages"
	"$repo/hack/lab-packages.sh" "$tools" "$tools/packages" "${kubernetes_versions[@]}"
	echo "$sum" >"$stamp"
}

install_lab() { need kubernetes etcd etcdutl coredns crictl rootfs packages; }

# need TOOL... installs each under a lock of its own.
need() {
	local tool
	for tool; do
		declare -F "install_$tool" >/dev/null || fail "unknown tool '$tool'"
		(
			flock 9
			"install_$tool"
		) 9>"$tools/.$tool.lock"
	done
}

fail() {
	echo "install-tools: $*" >&2
	exit 1
}

(($#)) || set -- debian lint apidiff nfpm openssh lab template
mkdir -p "$tools/bin"
tools=$(cd "$tools" && pwd)
need "$@"
