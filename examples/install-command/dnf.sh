#!/bin/sh
# A start for an install.command of your own. Without one, kubeadm-vsphere drives dnf itself.
# It installs $PACKAGE at $VERSION from the repository of $MINOR, and holds it there. It is not for containerd, which has no $VERSION.
set -e
repo="https://pkgs.k8s.io/core:/stable:/v$MINOR/rpm"
printf "%s\n" "[kubernetes]" name=Kubernetes "baseurl=$repo/" gpgcheck=1 "gpgkey=$repo/repodata/repomd.xml.key" \
  "exclude=kubelet kubeadm kubectl cri-tools kubernetes-cni" >/etc/yum.repos.d/kubernetes.repo
dnf install --assumeyes --refresh --setopt=disable_excludes=kubernetes "$PACKAGE-$VERSION"
