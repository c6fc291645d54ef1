# No way to the internet, and no DNS for vCenter. `kubeadm-vsphere images` lists what the mirror needs.
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: vault
kubernetesVersion: v1.34.3
vcenters:
  - server: vc.example.com
    address: 192.0.2.5 # a host alias for the addons
    folders: [/dc1/vm/k8s/vault]
    thumbprint: 4A:55:60:6B:76:81:8C:97:A2:AD:B8:C3:CE:D9:E4:EF:FA:05:10:1B:26:31:3C:47:52:5D:68:73:7E:89:94:9F
controlPlane:
  endpoint: 192.0.2.100
  kubeVIP: true
pools:
  - {name: control-plane, role: control-plane, vms: ["cp-*"]}
  - {name: workers, vms: ["w-*"]}
network:
  podSubnets: [10.244.0.0/16]
imageRepository: mirror.example/k8s # for kubeadm, the addons and your manifests
csi:
  clusterID: vault-41c9
  storageClasses: [{name: standard, default: true}]
