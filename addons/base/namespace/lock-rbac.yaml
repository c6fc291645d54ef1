# A worker reads the cluster's lock, so that its upgrade does not start during a kubelet rollout or a removal.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubeadm-vsphere:read-lock
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubeadm-vsphere-upgrade]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubeadm-vsphere:read-lock
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kubeadm-vsphere:read-lock"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
