# One cluster on two vCenters, each with its own trust and account.
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: wide
kubernetesVersion: v1.34.3
vcenters:
  - server: vc-east.example.com
    folders: [/east/vm/k8s/wide]
    caFile: east-ca.pem # with several vCenters, the CSI driver cannot rely on thumbprints
    credentialsFile: east.secret.yaml # user and password; keep it out of git
  - server: vc-west.example.com
    folders: [/west/vm/k8s/wide]
    caFile: west-ca.pem
    credentialsFile: west.secret.yaml
controlPlane:
  endpoint: api.wide.example.com # a load balancer that both sites reach
pools:
  - {name: control-plane, role: control-plane, vms: ["cp-*"]}
  - {name: workers, vms: ["w-*"]}
network:
  nodeSubnets: [192.0.2.0/24, 198.51.100.0/24]
  podSubnets: [10.244.0.0/16]
# With several vCenters the CSI driver needs zones, to know which one a volume belongs in.
zones: {regionCategory: k8s-region, zoneCategory: k8s-zone}
csi:
  clusterID: wide-b20e
  storageClasses: [{name: standard, default: true}]
