# An invented vCenter, in the form that `kubeadm-vsphere discover --save` writes.
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Topology
vcenters:
  - server: vc.example.com
    version: 8.0.3
    datacenters: [/dc1]
    folders: [/dc1/vm/k8s/lab]
    vms:
      - name: cp-1
        path: /dc1/vm/k8s/lab/cp-1
        datacenter: /dc1
        host: /dc1/host/main/esx-1
        uuid: 42010203-0405-0607-0809-0a0b0c0d0e01
        hostname: cp-1
        power: poweredOn
        connection: connected
        toolsRunning: true
        nics:
          - {network: k8s, virtual: true, addresses: [{ip: 192.0.2.11, bits: 24}]}
      - name: w-1
        path: /dc1/vm/k8s/lab/w-1
        datacenter: /dc1
        host: /dc1/host/main/esx-2
        uuid: 42010203-0405-0607-0809-0a0b0c0d0e02
        hostname: w-1
        power: poweredOn
        connection: connected
        toolsRunning: true
        nics:
          - {network: k8s, virtual: true, addresses: [{ip: 192.0.2.21, bits: 24}]}
    hosts:
      - {name: esx-1, path: /dc1/host/main/esx-1, version: 8.0.3, connection: connected}
      - {name: esx-2, path: /dc1/host/main/esx-2, version: 8.0.3, connection: connected}
