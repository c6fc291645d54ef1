# An invented vCenter, in the form that `kubeadm-vsphere discover --save` writes.
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Topology
vcenters:
  - server: vc.example.com
    version: 8.0.3
    datacenters: [/dc1]
    folders: [/dc1/vm/k8s/prod]
    vms:
      - name: batch-1
        path: /dc1/vm/k8s/prod/batch-1
        datacenter: /dc1
        host: /dc1/host/rack-c/esx-3
        uuid: 42010203-0405-0607-0809-0a0b0c0d0e01
        hostname: batch-1
        power: poweredOn
        connection: connected
        toolsRunning: true
        hardwareVersion: 21
        diskUUID: true
        pvscsi: true
        nics:
          - {network: storage, virtual: true, addresses: [{ip: 198.51.100.31, bits: 24}]}
          - {network: k8s, virtual: true, addresses: [{ip: 192.0.2.31, bits: 24}]}
      - name: cp-1
        path: /dc1/vm/k8s/prod/cp-1
        datacenter: /dc1
        host: /dc1/host/rack-a/esx-1
        uuid: 42010203-0405-0607-0809-0a0b0c0d0e02
        hostname: cp-1
        power: poweredOn
        connection: connected
        toolsRunning: true
        hardwareVersion: 21
        diskUUID: true
        pvscsi: true
        nics:
          - {network: storage, virtual: true, addresses: [{ip: 198.51.100.11, bits: 24}]}
          - {network: k8s, virtual: true, addresses: [{ip: 192.0.2.11, bits: 24}]}
      - name: cp-2
        path: /dc1/vm/k8s/prod/cp-2
        datacenter: /dc1
        host: /dc1/host/rack-b/esx-2
        uuid: 42010203-0405-0607-0809-0a0b0c0d0e03
        hostname: cp-2
        power: poweredOn
        connection: connected
        toolsRunning: true
        hardwareVersion: 21
        diskUUID: true
        pvscsi: true
        nics:
          - {network: storage, virtual: true, addresses: [{ip: 198.51.100.12, bits: 24}]}
          - {network: k8s, virtual: true, addresses: [{ip: 192.0.2.12, bits: 24}]}
      - name: cp-3
        path: /dc1/vm/k8s/prod/cp-3
        datacenter: /dc1
        host: /dc1/host/rack-c/esx-3
        uuid: 42010203-0405-0607-0809-0a0b0c0d0e04
        hostname: cp-3
        power: poweredOn
        connection: connected
        toolsRunning: true
        hardwareVersion: 21
        diskUUID: true
        pvscsi: true
        nics:
          - {network: storage, virtual: true, addresses: [{ip: 198.51.100.13, bits: 24}]}
          - {network: k8s, virtual: true, addresses: [{ip: 192.0.2.13, bits: 24}]}
      - name: w-1
        path: /dc1/vm/k8s/prod/w-1
        datacenter: /dc1
        host: /dc1/host/rack-a/esx-1
        uuid: 42010203-0405-0607-0809-0a0b0c0d0e05
        hostname: w-1
        power: poweredOn
        connection: connected
        toolsRunning: true
        hardwareVersion: 21
        diskUUID: true
        pvscsi: true
        nics:
          - {network: storage, virtual: true, addresses: [{ip: 198.51.100.21, bits: 24}]}
          - {network: k8s, virtual: true, addresses: [{ip: 192.0.2.21, bits: 24}]}
      - name: w-2
        path: /dc1/vm/k8s/prod/w-2
        datacenter: /dc1
        host: /dc1/host/rack-b/esx-2
        uuid: 42010203-0405-0607-0809-0a0b0c0d0e06
        hostname: w-2
        power: poweredOn
        connection: connected
        toolsRunning: true
        hardwareVersion: 21
        diskUUID: true
        pvscsi: true
        nics:
          - {network: storage, virtual: true, addresses: [{ip: 198.51.100.22, bits: 24}]}
          - {network: k8s, virtual: true, addresses: [{ip: 192.0.2.22, bits: 24}]}
    hosts:
      - {name: esx-1, path: /dc1/host/rack-a/esx-1, version: 8.0.3, connection: connected, datastores: ["ds:///vmfs/volumes/dc1-shared/"]}
      - {name: esx-2, path: /dc1/host/rack-b/esx-2, version: 8.0.3, connection: connected, datastores: ["ds:///vmfs/volumes/dc1-shared/"]}
      - {name: esx-3, path: /dc1/host/rack-c/esx-3, version: 8.0.3, connection: connected, datastores: ["ds:///vmfs/volumes/dc1-shared/"]}
    categories: [k8s-region, k8s-zone]
    tags:
      /dc1: [{category: k8s-region, name: north}]
      /dc1/host/rack-a: [{category: k8s-zone, name: north-a}]
      /dc1/host/rack-b: [{category: k8s-zone, name: north-b}]
      /dc1/host/rack-c: [{category: k8s-zone, name: north-c}]
    datastores: [{name: shared, path: /dc1/datastore/shared, url: "ds:///vmfs/volumes/dc1-shared/"}]
    storagePolicies: [k8s-standard, vSAN Default Storage Policy]
    addonUser: k8s-addons@vsphere.local
