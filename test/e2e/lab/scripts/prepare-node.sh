#!/bin/sh
# Installs containerd, kubeadm and the kubelet on a bare node of the lab.
# usage: ssh NAME sh -s 1.34.3 <prepare-node.sh
set -eu
version=${1#v}
export DEBIAN_FRONTEND=noninteractive

repo="http://packages.lab.test/core:/stable:/v${version%.*}/deb"
key=/etc/apt/keyrings/kubernetes.asc
curl -fsSL -o $key "$repo/Release.key"
echo "deb [signed-by=$key] $repo/ /" >/etc/apt/sources.list.d/kubernetes.list
apt-get -qq update
apt-get -qq -o Dpkg::Use-Pty=0 install containerd cri-tools "kubeadm=$version-*" "kubelet=$version-*" "kubectl=$version-*" </dev/null
apt-mark hold kubeadm kubelet kubectl

# Debian's own file has another cgroup driver than the kubelet's, and looks for CNI plugins elsewhere than kubernetes-cni puts them.
cat >/etc/containerd/config.toml <<TOML
version = 2

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
TOML
systemctl restart containerd

echo 'net.ipv4.ip_forward = 1' >/etc/sysctl.d/kubernetes.conf
sysctl --load /etc/sysctl.d/kubernetes.conf
