apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: <advertise-address>
nodeRegistration:
  name: <node-name>
  # kubeadm keeps these in kubeadm-flags.env, which an upgrade leaves alone.
  kubeletExtraArgs:
    - {name: cloud-provider, value: external}
    - {name: provider-id, value: <provider-id>}
    - {name: node-ip, value: <node-ip>}
    - {name: config-dir, value: /etc/kubernetes/vsphere/kubelet.conf.d}
patches:
  directory: /etc/kubernetes/vsphere/patches
