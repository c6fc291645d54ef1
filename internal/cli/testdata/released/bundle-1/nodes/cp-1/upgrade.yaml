apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
apply:
  kubernetesVersion: v1.34.3
  patches:
    directory: /etc/kubernetes/vsphere/patches
node:
  patches:
    directory: /etc/kubernetes/vsphere/patches
