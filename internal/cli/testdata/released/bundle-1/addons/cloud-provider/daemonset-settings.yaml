- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: KUBERNETES_SERVICE_HOST
    value: 192.0.2.11
- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: KUBERNETES_SERVICE_PORT
    value: "6443"
- op: add
  path: /spec/template/metadata/annotations
  value:
    kubeadm-vsphere.dev/config-sha256: 71a70e51698c897b3434b6432e7921390e0c5c570ee940186a139e3998337a2a
