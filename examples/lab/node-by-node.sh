#!/bin/bash
# Takes the lab's bare VMs to a Ready cluster with the commands of docs/automation.md:
#
#   make lab SCRIPT=examples/lab/node-by-node.sh
set -euxo pipefail

version=$(sed -n 's/^kubernetesVersion: //p' cluster.yaml)
nodes=(cp-1 w-1 w-2)

# What that page expects of each VM.
for node in "${nodes[@]}"; do
	ssh "$node" sh -s "$version" <prepare-node.sh
	scp /usr/bin/kubeadm-vsphere "root@$node:/usr/local/bin/"
done

kubeadm-vsphere discover
kubeadm-vsphere check
kubeadm-vsphere render --out bundle

(umask 077 && kubeadm-vsphere secrets >secrets.yaml)
scp -r bundle secrets.yaml root@cp-1:
rm secrets.yaml
ssh cp-1 'kubeadm-vsphere init --bundle bundle --secrets secrets.yaml && rm secrets.yaml'
scp root@cp-1:/etc/kubernetes/admin.conf lab.conf
export KUBECONFIG=lab.conf

(umask 077 && kubeadm-vsphere token --ttl 1h >join-command)
scp -r bundle join-command root@w-1:
scp join-command root@w-2:
rm join-command
ssh w-1 '$(cat join-command) --bundle bundle && rm join-command'
ssh w-2 'sh join-command && rm join-command'

kubectl wait --for=condition=Ready nodes --all --timeout=5m
kubectl -n kube-system rollout status deployment/coredns --timeout=5m
kubectl get nodes -o wide -L topology.kubernetes.io/zone
