apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: lab
kubernetesVersion: v1.34.3
vcenters:
  - server: vc.example.com
    port: 443
    folders:
      - /dc1/vm/k8s/lab
controlPlane:
  endpoint: "192.0.2.11:6443"
pools:
  - name: control-plane
    role: control-plane
    vms:
      - "cp-*"
  - name: workers
    role: worker
    vms:
      - "w-*"
