apiVersion: v1
kind: ServiceAccount
metadata:
  name: vsphere-csi-node
  namespace: vmware-system-csi
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vsphere-csi-node-cluster-role
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [cns.vmware.com]
    resources: [csinodetopologies]
    verbs: [get, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vsphere-csi-node-cluster-role-binding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vsphere-csi-node-cluster-role}
subjects:
  - {kind: ServiceAccount, name: vsphere-csi-node, namespace: vmware-system-csi}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vsphere-csi-node-role
  namespace: vmware-system-csi
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vsphere-csi-node-binding
  namespace: vmware-system-csi
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: vsphere-csi-node-role}
subjects:
  - {kind: ServiceAccount, name: vsphere-csi-node, namespace: vmware-system-csi}
