#!/bin/bash
# Takes prepared hosts to Ready Nodes with kubeadm and kubectl alone.
# usage: bring-up.sh CONTROL-PLANE WORKER...
. "$(dirname "$0")/common.sh"
control_plane=$1

join() {
	on "$1" "sed '/bootstrapToken:/a\\    token: $token\n    caCertHashes: [\"$hash\"]' /etc/kubernetes/vsphere/join.yaml >/run/join.yaml &&
		kubeadm join --config /run/join.yaml"
	kubectl wait node "$1" --timeout 10m --for create
	step "$1: has joined"
}

step send the files
at_once send_files "$@"

step kubeadm init
on "$control_plane" kubeadm init --config /etc/kubernetes/vsphere/init.yaml >"$work/init.log"
token=$(grep -m1 -oP -- '--token \K\S+' "$work/init.log")
hash=$(grep -m1 -oP 'sha256:\w+' "$work/init.log")

step kubectl apply
on "$control_plane" cat /etc/kubernetes/admin.conf >"$KUBECONFIG"
kubectl apply --server-side -f bundle/addons.yaml -f secrets.yaml

step kubeadm join
at_once join "${@:2}"

# The cloud provider sets the zone as it initialises a Node.
step wait for the Nodes
kubectl wait nodes "$@" --timeout 10m --for 'jsonpath={.metadata.labels.topology\.kubernetes\.io/zone}'
kubectl wait nodes "$@" --timeout 10m --for condition=Ready
step done
