# Made by `kubeadm-vsphere doctor --report`. Read it before you send it.
# Names and addresses are made up. Equal ones stay equal, and addresses stay in their subnets.
kind: Report
version: 1
versions:
  program: any
  platform: any
  kubernetes: v1.34.3
error:
  message: "vcenter-1.domain-1.domain-2 did not answer"
  fix: "run this again"
findings:
  - check: vm-powered-off
    severity: error
    subject: vm-1
    message: "/dc-1/vm/folder-1/vm-1 is off"
    fix: "power it on"
keys:
  - images
  - kubernetesVersion
  - name
  - vcenters.caFile
  - vcenters.server
nodes:
  - name: vm-1
    ready: false
    vm: /dc-1/vm/folder-1/vm-1
    providerID: "vsphere://uuid-1"
    systemUUID: uuid-1-swapped
    ips:
      - "10.0.0.1"
    kubelet: v1.34.3
    runtime: "containerd 2.1.4"
    os: "Ubuntu 24.04.1"
    kernel: "6.8.0"
topology:
  apiVersion: kubeadm-vsphere.dev/v1alpha1
  kind: Topology
  vcenters:
    - server: vcenter-1.domain-1.domain-2
      version: "8.0.3"
      apiVersion: "8.0.3.0"
      datacenters:
        - /dc-1
      vms:
        - name: vm-1
          path: /dc-1/vm/folder-1/vm-1
          uuid: uuid-1
          hostname: vm-1.domain-1.domain-2
          power: poweredOff
          nics:
            - network: NETWORK-1
              addresses:
                - ip: "10.0.0.1"
                  bits: 24
