apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "192.0.2.11"
nodeRegistration:
  kubeletExtraArgs:
  - name: cloud-provider
    value: external
  - name: provider-id
    value: "vsphere://42010203-0405-0607-0809-0a0b0c0d0e01"
  - name: node-ip
    value: "192.0.2.11"
  - name: config-dir
    value: /etc/kubernetes/vsphere/kubelet.conf.d
  name: "cp-1"
patches:
  directory: /etc/kubernetes/vsphere/patches
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: lab
controlPlaneEndpoint: 192.0.2.11:6443
kubernetesVersion: v1.34.3
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
