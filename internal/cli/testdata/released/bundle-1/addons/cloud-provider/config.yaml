apiVersion: v1
data:
  vsphere.conf: |
    global:
      secretName: vsphere-cloud-secret
      secretNamespace: kubeadm-vsphere
    vcenter:
      vc.example.com:
        server: vc.example.com
        port: 443
        datacenters:
          - /dc1
        ipFamily:
          - ipv4
    nodes:
      internalNetworkSubnetCidr: 192.0.2.0/24
kind: ConfigMap
metadata:
  name: vsphere-cloud-config
  namespace: kube-system
