#!/bin/bash
# Upgrades a cluster with apt, kubeadm and kubectl alone, one node at a time.
# usage: upgrade.sh REPOSITORY VERSION CONTROL-PLANE WORKER...
. "$(dirname "$0")/common.sh"
version=$2
repository=$1/core:/stable:/v${version%.*}/deb
shift 2

# retry COMMAND... is for all that needs the API server, which restarts some seconds after the control plane's new kubelet has started.
retry() {
	local deadline=$((SECONDS + 300))
	until "$@"; do
		((SECONDS < deadline)) || return
		sleep 0.5
	done
}

switch_repository() {
	local key=/etc/apt/keyrings/kubernetes.asc
	on "$1" "curl -fsSL -o $key $repository/Release.key &&
		echo 'deb [signed-by=$key] $repository/ /' >/etc/apt/sources.list.d/kubernetes.list && apt-get -qq update"
}

# install_packages NODE PACKAGE...
install_packages() {
	on "$1" "DEBIAN_FRONTEND=noninteractive apt-get -qq install --allow-change-held-packages $(printf "'%s=$version-*' " "${@:2}") &&
		apt-mark hold ${*:2}"
}

# upgrade NODE ARGUMENT... gives the arguments to kubeadm upgrade.
upgrade() {
	local node=$1
	step "$node: install kubeadm"
	switch_repository "$node"
	install_packages "$node" kubeadm
	step "$node: kubeadm upgrade $2"
	retry on "$node" kubeadm upgrade "${@:2}" --config /etc/kubernetes/vsphere/upgrade.yaml
	step "$node: drain"
	retry kubectl drain "$node" --ignore-daemonsets --timeout 10m
	step "$node: install the kubelet"
	install_packages "$node" kubelet kubectl
	step "$node: restart the kubelet"
	on "$node" 'systemctl daemon-reload && systemctl restart kubelet'
	retry kubectl wait node "$node" --timeout 10m --for "jsonpath={.status.nodeInfo.kubeletVersion}=v$version"
	retry kubectl wait node "$node" --timeout 10m --for condition=Ready
	retry kubectl uncordon "$node"
}

step send the files
at_once send_files "$@"
on "$1" cat /etc/kubernetes/admin.conf >"$KUBECONFIG"

upgrade "$1" apply --yes
step kubectl apply
retry kubectl apply --server-side --force-conflicts -f bundle/addons.yaml
for worker in "${@:2}"; do
	upgrade "$worker" node
done
step done
