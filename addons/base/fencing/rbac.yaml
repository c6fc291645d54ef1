apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fencing
  namespace: kubeadm-vsphere-fencing
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [vsphere-fencing]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fencing
  namespace: kubeadm-vsphere-fencing
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fencing}
subjects:
  - {kind: ServiceAccount, name: recover, namespace: kubeadm-vsphere}
---
# No node is fenced while a command holds the cluster's lock.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubeadm-vsphere:fencing
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "kubeadm-vsphere:read-lock"}
subjects:
  - {kind: ServiceAccount, name: recover, namespace: kubeadm-vsphere}
