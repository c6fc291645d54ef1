#!/bin/sh
# A start for an install.command of your own. Without one, kubeadm-vsphere drives apt itself.
# It installs $PACKAGE at $VERSION from the repository of $MINOR, and holds it there. It is not for containerd, which has no $VERSION.
set -e
repo="https://pkgs.k8s.io/core:/stable:/v$MINOR/deb"
key=/etc/apt/keyrings/kubernetes.asc
install -d -m 755 /etc/apt/keyrings
curl -fsSL -o $key "$repo/Release.key"
chmod 644 $key
echo "deb [signed-by=$key] $repo/ /" >/etc/apt/sources.list.d/kubernetes.list
apt-get update
trap "apt-mark hold $PACKAGE" EXIT
apt-get install --yes --allow-downgrades --allow-change-held-packages \
  -o Dpkg::Options::=--force-confold "$PACKAGE=$VERSION-*"
