#!/bin/bash
# Builds the apt repositories that the lab serves. hack/install-tools.sh calls it.
#
# usage: hack/lab-packages.sh TOOLS OUT VERSION...
#
#   OUT/core:/stable:/v1.34/deb   one for each minor, with the names, paths and dependencies of the Kubernetes project's
#   OUT/debian                    Debian's own packages of what a bare node or the workstation lacks
set -euo pipefail
umask 022

tools=$1 out=$2
shift 2
nodefs=$(cd "$(dirname "$0")/.." && pwd)/test/e2e/lab/nodefs
rootfs=$tools/rootfs
debian_packages=(containerd runc containernetworking-plugins conntrack ethtool sudo jq libjq1 libonig5 less nano)

work=$out/.work
mkdir -p "$work"
# A short path, since the agent's socket is in it.
GNUPGHOME=$(mktemp -d)
export GNUPGHOME
trap 'gpgconf --kill gpg-agent; rm -rf "$work" "$GNUPGHOME"' EXIT
gpg --quiet --batch --passphrase '' --quick-generate-key packages@lab.test ed25519 sign never

# stage PACKAGE SOURCE PATH
stage() {
	mkdir -p "$work/$1/DEBIAN" "$(dirname "$work/$1/$3")"
	cp --recursive --dereference "$2" "$work/$1/$3"
}

# pack PACKAGE VERSION FOLDER [DEPENDS]
pack() {
	printf '%s\n' "Package: $1" "Version: $2-1.1" "Architecture: $(dpkg --print-architecture)" ${4:+"Depends: $4"} \
		"Maintainer: kubeadm-vsphere <packages@lab.test>" "Description: $1 for the lab" >"$work/$1/DEBIAN/control"
	mkdir -p "$3"
	dpkg-deb --root-owner-group -Zzstd -z1 --build "$work/$1" "$3" >/dev/null
	rm -r "${work:?}/$1"
}

# publish FOLDER makes a flat, signed repository of the packages in a folder.
publish() (
	cd "$1"
	for deb in *.deb; do
		dpkg-deb --field "$deb"
		printf 'Filename: %s\nSize: %d\nSHA256: %s\n\n' "$deb" "$(stat -c %s "$deb")" "$(digest "$deb")"
	done >Packages
	printf 'Date: %s\nSHA256:\n %s %d Packages\n' "$(date -Ru)" "$(digest Packages)" "$(stat -c %s Packages)" >Release
	gpg --quiet --batch --clearsign --output InRelease Release
	gpg --quiet --armor --export >Release.key
)

digest() { sha256sum "$1" | cut -d ' ' -f 1; }

# The lab has one release of each of these two, which serves every minor.
pack_helpers() {
	local crictl cni
	crictl=$("$tools/bin/crictl" --version)
	stage cri-tools "$tools/bin/crictl" usr/bin/crictl
	pack cri-tools "${crictl##* v}" "$work/helpers"
	cni=$(dpkg-query --admindir="$rootfs/var/lib/dpkg" --show --showformat='${Version}' containernetworking-plugins)
	stage kubernetes-cni "$rootfs/usr/lib/cni" opt/cni/bin
	pack kubernetes-cni "${cni%%[+~-]*}" "$work/helpers"
}

publish_kubernetes() {
	local version=$1 folder=$out/core:/stable:/v${1%.*}/deb units=usr/lib/systemd/system
	local kubeadm_needs='' kubelet_needs='iptables, kubernetes-cni, mount, util-linux' program file
	case $version in
	1.29.*) kubeadm_needs='cri-tools, kubelet, kubectl, kubernetes-cni' kubelet_needs+=', conntrack, ethtool' ;;
	1.3[01].*) kubeadm_needs=cri-tools kubelet_needs+=', conntrack, ethtool' ;;
	esac
	for program in kubeadm kubelet kubectl; do
		stage $program "$tools/kubernetes/$version/bin/$program" usr/bin/$program
	done
	stage kubeadm "$nodefs/$units/kubelet.service.d" $units/kubelet.service.d
	for file in $units/kubelet.service etc/default/kubelet; do
		stage kubelet "$nodefs/$file" "$file"
	done
	install -D -m 644 /dev/null "$work/kubelet/etc/kubernetes/manifests/.kubelet-keep"
	echo /etc/default/kubelet >"$work/kubelet/DEBIAN/conffiles"
	# A first install enables the unit. Nothing starts or restarts it.
	printf '#!/bin/sh\n[ -n "$2" ] || systemctl preset kubelet.service\n' >"$work/kubelet/DEBIAN/postinst"
	chmod 755 "$work/kubelet/DEBIAN/postinst"

	pack kubeadm "$version" "$folder" "$kubeadm_needs"
	pack kubelet "$version" "$folder" "$kubelet_needs"
	pack kubectl "$version" "$folder"
	ln "$work"/helpers/*.deb "$folder"
	publish "$folder"
}

# They come from the sources of the nodes' root file system, whichever release this machine runs.
publish_debian() (
	local apt=(apt-get -qq -o APT::Sandbox::User=root -o Acquire::Languages=none -o APT::Update::Error-Mode=any
		-o "Dir::Etc::SourceList=$rootfs/etc/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o "Dir::Etc::TrustedParts=$rootfs/etc/apt/trusted.gpg.d"
		-o "Dir::State::Lists=$work/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$work/cache")
	mkdir -p "$work/lists/partial" "$work/cache" "$out/debian"
	cd "$out/debian"
	"${apt[@]}" update
	"${apt[@]}" download "${debian_packages[@]}"
	publish .
)

publish_debian
pack_helpers
for version; do
	publish_kubernetes "$version"
done
