# The deb and rpm packages. hack/dist.sh stages the files and sets ARCH and VERSION.
name: kubeadm-vsphere
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The kubeadm-vsphere project
license: Apache-2.0
homepage: https://github.com/kubeadm-vsphere/kubeadm-vsphere
description: |
  vSphere pre-phase for kubeadm
  Discovers a vCenter's topology, renders the configuration of kubeadm, the
  kubelet, the cloud provider and the CSI driver, and proves the result.

contents:
  - src: kubeadm-vsphere
    dst: /usr/bin/kubeadm-vsphere
    file_info: {mode: 0755}
  - src: man/*.1.gz
    dst: /usr/share/man/man1/
  # Installed, and not enabled.
  - src: units/*.service
    dst: /usr/lib/systemd/system/
  - src: LICENSE
    dst: /usr/share/doc/kubeadm-vsphere/copyright
  - src: completions/bash
    dst: /usr/share/bash-completion/completions/kubeadm-vsphere
  - src: completions/fish
    dst: /usr/share/fish/vendor_completions.d/kubeadm-vsphere.fish
  - src: completions/zsh
    dst: /usr/share/zsh/vendor-completions/_kubeadm-vsphere
    packager: deb
  - src: completions/zsh
    dst: /usr/share/zsh/site-functions/_kubeadm-vsphere
    packager: rpm
