# An invented vCenter, in the form that `kubeadm-vsphere discover --save` writes.
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Topology
vcenters:
  - server: vc-east.example.com
    version: 8.0.3
    datacenters: [/east]
    folders: [/east/vm/k8s/wide]
    vms:
      - name: cp-1
        path: /east/vm/k8s/wide/cp-1
        datacenter: /east
        host: /east/host/main/esx-1
        uuid: 42010203-0405-0607-0809-0a0b0c0d0e01
        hostname: cp-1
        power: poweredOn
        connection: connected
        toolsRunning: true
        hardwareVersion: 21
        diskUUID: true
        pvscsi: true
        nics:
          - {network: k8s, virtual: true, addresses: [{ip: 192.0.2.11, bits: 24}]}
      - name: w-1
        path: /east/vm/k8s/wide/w-1
        datacenter: /east
        host: /east/host/main/esx-2
        uuid: 42010203-0405-0607-0809-0a0b0c0d0e02
        hostname: w-1
        power: poweredOn
        connection: connected
        toolsRunning: true
        hardwareVersion: 21
        diskUUID: true
        pvscsi: true
        nics:
          - {network: k8s, virtual: true, addresses: [{ip: 192.0.2.21, bits: 24}]}
    hosts:
      - {name: esx-1, path: /east/host/main/esx-1, version: 8.0.3, connection: connected, datastores: ["ds:///vmfs/volumes/east-shared/"]}
      - {name: esx-2, path: /east/host/main/esx-2, version: 8.0.3, connection: connected, datastores: ["ds:///vmfs/volumes/east-shared/"]}
    categories: [k8s-region, k8s-zone]
    tags:
      /east: [{category: k8s-region, name: east}]
      /east/host/main: [{category: k8s-zone, name: east-a}]
    datastores: [{name: shared, path: /east/datastore/shared, url: "ds:///vmfs/volumes/east-shared/"}]
    addonUser: k8s-addons@vsphere.local
  - server: vc-west.example.com
    version: 8.0.3
    datacenters: [/west]
    folders: [/west/vm/k8s/wide]
    vms:
      - name: w-2
        path: /west/vm/k8s/wide/w-2
        datacenter: /west
        host: /west/host/main/esx-1
        uuid: 42010203-0405-0607-0809-0a0b0c0d0e03
        hostname: w-2
        power: poweredOn
        connection: connected
        toolsRunning: true
        hardwareVersion: 21
        diskUUID: true
        pvscsi: true
        nics:
          - {network: k8s, virtual: true, addresses: [{ip: 198.51.100.22, bits: 24}]}
    hosts:
      - {name: esx-1, path: /west/host/main/esx-1, version: 8.0.3, connection: connected, datastores: ["ds:///vmfs/volumes/west-shared/"]}
    categories: [k8s-region, k8s-zone]
    tags:
      /west: [{category: k8s-region, name: west}]
      /west/host/main: [{category: k8s-zone, name: west-a}]
    datastores: [{name: shared, path: /west/datastore/shared, url: "ds:///vmfs/volumes/west-shared/"}]
    addonUser: k8s-addons@vsphere.local
