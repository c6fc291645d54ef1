apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken:
    apiServerEndpoint: 192.0.2.11:6443
nodeRegistration:
  kubeletExtraArgs:
  - name: cloud-provider
    value: external
  - name: provider-id
    value: "vsphere://42010203-0405-0607-0809-0a0b0c0d0e02"
  - name: node-ip
    value: "192.0.2.21"
  - name: config-dir
    value: /etc/kubernetes/vsphere/kubelet.conf.d
  name: "w-1"
