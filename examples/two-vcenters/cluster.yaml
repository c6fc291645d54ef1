# One cluster on two vCenters, each with its own trust and account.
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: wide
kubernetesVersion: v1.34.3
vcenters:
  - server: vc-east.example.com
    folders: [/east/vm/k8s/wide]
    thumbprint: 6F:7A:85:90:9B:A6:B1:BC:C7:D2:DD:E8:F3:FE:09:14:1F:2A:35:40:4B:56:61:6C:77:82:8D:98:A3:AE:B9:C4
    credentialsFile: east.secret.yaml # user and password; keep it out of git
  - server: vc-west.example.com
    folders: [/west/vm/k8s/wide]
    thumbprint: 94:9F:AA:B5:C0:CB:D6:E1:EC:F7:02:0D:18:23:2E:39:44:4F:5A:65:70:7B:86:91:9C:A7:B2:BD:C8:D3:DE:E9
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
