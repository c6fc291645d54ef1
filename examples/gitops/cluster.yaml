# The bundle lives in git, and Flux or Argo CD applies its addons/ folder.
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: apps
kubernetesVersion: v1.34.3
vcenters:
  - server: vc.example.com
    folders: [/dc1/vm/k8s/apps]
controlPlane:
  endpoint: api.apps.example.com
pools:
  - {name: control-plane, role: control-plane, vms: ["cp-*"]}
  - {name: workers, vms: ["w-*"]}
network:
  podSubnets: [10.244.0.0/16]
gitOps: true # after init, `apply` writes only Secrets and live state
manifests: [platform] # a kustomize folder; its pods gain the bootstrap toleration
patches:
  # An addon, by kind, name and namespace.
  - path: provider-resources.yaml
  # A kubeadm document, by kind, and here only for one pool. Flags merge by name.
  - target: {kind: JoinConfiguration, name: workers}
    patch: |
      nodeRegistration:
        kubeletExtraArgs: [{name: v, value: "2"}]
  # What kubeadm makes itself: this becomes a kubeadm patch, which upgrades apply again.
  - target: {kind: Deployment, name: coredns}
    patch: |
      - {op: add, path: /spec/revisionHistoryLimit, value: 2}
