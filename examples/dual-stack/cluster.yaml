# IPv4 and IPv6. For IPv6 alone, list only IPv6 subnets and use an IPv6 endpoint.
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: dual
kubernetesVersion: v1.34.3
vcenters:
  - server: vc.example.com
    folders: [/dc1/vm/k8s/dual]
controlPlane:
  endpoint: api.dual.example.com
pools:
  - {name: control-plane, role: control-plane, vms: ["cp-*"]}
  - {name: workers, vms: ["w-*"]}
network:
  plugin: flannel
  # The families of the service subnets, in this order, are those of every node's IPs.
  serviceSubnets: [10.96.0.0/12, "fd00:10:96::/112"]
  podSubnets: [10.244.0.0/16, "fd00:10:244::/56"]
kubeProxy: {mode: nftables}
