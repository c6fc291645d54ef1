# A VM that joins by token alone finds its plan in this one ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: join
  namespace: kubeadm-vsphere
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [join]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: join
  namespace: kubeadm-vsphere
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: join}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:kubeadm:default-node-token"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
