# One control plane and one worker, each with one address.
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: lab
kubernetesVersion: v1.34.3
vcenters:
  # Trusted through the system's authorities. The login comes from VSPHERE_USER and VSPHERE_PASSWORD.
  - server: vc.example.com
    folders: [/dc1/vm/k8s/lab] # only VMs below it can be nodes
controlPlane:
  endpoint: 192.0.2.11 # the control plane's own address; use a name or a VIP if more may follow
pools:
  - {name: control-plane, role: control-plane, vms: ["cp-*"]}
  - {name: workers, vms: ["w-*"]}
