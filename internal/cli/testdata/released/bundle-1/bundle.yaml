apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Bundle
version: 1
