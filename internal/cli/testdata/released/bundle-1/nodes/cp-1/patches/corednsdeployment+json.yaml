- op: add
  path: /spec/template/spec/tolerations/-
  value:
    key: node.cloudprovider.kubernetes.io/uninitialized
    operator: Exists
    effect: NoSchedule
