# Three control planes behind kube-vip, in three zones, with volumes. Each VM has a second NIC for storage.
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters:
  - server: vc.example.com
    folders: [/dc1/vm/k8s/prod]
    # Without a way to trust the certificate, `discover` stops and shows this value.
    thumbprint: 25:30:3B:46:51:5C:67:72:7D:88:93:9E:A9:B4:BF:CA:D5:E0:EB:F6:01:0C:17:22:2D:38:43:4E:59:64:6F:7A
controlPlane:
  endpoint: 192.0.2.100:6443 # a free address in the nodes' subnet
  kubeVIP: true
pools: # a VM joins the first pool that matches its name
  - {name: control-plane, role: control-plane, vms: ["cp-*"]}
  - name: batch
    vms: ["batch-*"]
    labels: {example.com/pool: batch}
    taints: [{key: dedicated, value: batch, effect: NoSchedule}]
    kubelet: {maxPods: 250} # over the cluster's, as a drop-in
  - name: workers
    vms: ["w-*"]
    labels: {node-role.kubernetes.io/worker: ""} # a kubelet may not set this one; `apply` does
network:
  nodeSubnets: [192.0.2.0/24] # settles the choice between the two NICs
  podSubnets: [10.244.0.0/16]
zones: {regionCategory: k8s-region, zoneCategory: k8s-zone} # tags on the datacenter and the host clusters
csi:
  clusterID: prod-7f3a # unique in this vCenter; never change it
  storageClasses:
    - {name: standard, default: true, storagePolicy: k8s-standard}
    - {name: shared, datastore: shared, reclaimPolicy: Retain}
kubelet:
  maxPods: 150
  systemReserved: {cpu: 200m, memory: 512Mi}
clusterConfiguration:
  apiServer:
    certSANs: [api.example.com]
    extraArgs: [{name: profiling, value: "false"}]
