apiVersion: v1
kind: ServiceAccount
metadata:
  name: recover
  namespace: kubeadm-vsphere
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeadm-vsphere:recover-watch
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubeadm-vsphere:recover-watch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kubeadm-vsphere:recover-watch"}
subjects:
  - {kind: ServiceAccount, name: recover, namespace: kubeadm-vsphere}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: recover-watch
  namespace: kubeadm-vsphere
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [recover-watch, recover-status]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [vsphere-nodes]
    verbs: [get, update]
  # How it reaches vCenter, and the login that it shares with the cloud provider.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [recover-watch]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [vsphere-cloud-secret]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: recover-watch
  namespace: kubeadm-vsphere
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "recover-watch"}
subjects:
  - {kind: ServiceAccount, name: recover, namespace: kubeadm-vsphere}
---
# A stale Lease is part of the proof that a node is down.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubeadm-vsphere:recover-watch
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubeadm-vsphere:recover-watch
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kubeadm-vsphere:recover-watch"}
subjects:
  - {kind: ServiceAccount, name: recover, namespace: kubeadm-vsphere}
---
# Events about a Node belong in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubeadm-vsphere:recover-watch
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubeadm-vsphere:recover-watch
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kubeadm-vsphere:recover-watch"}
subjects:
  - {kind: ServiceAccount, name: recover, namespace: kubeadm-vsphere}
