apiVersion: v1
kind: ServiceAccount
metadata:
  name: flannel
  namespace: flannel-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeadm-vsphere:flannel
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # flanneld publishes its address in annotations, and writes those through the status.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubeadm-vsphere:flannel
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kubeadm-vsphere:flannel"}
subjects:
  - {kind: ServiceAccount, name: flannel, namespace: flannel-system}
