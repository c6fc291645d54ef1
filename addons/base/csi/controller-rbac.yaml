apiVersion: v1
kind: ServiceAccount
metadata:
  name: vsphere-csi-controller
  namespace: vmware-system-csi
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vsphere-csi-controller-role
rules:
  - apiGroups: [""]
    resources: [nodes, pods, configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments/status]
    verbs: [patch]
  # The driver installs its own CRDs.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, create, update]
  - apiGroups: [cns.vmware.com]
    resources: [csinodetopologies]
    verbs: [get, list, watch, update]
  - apiGroups: [cns.vmware.com]
    resources: [triggercsifullsyncs]
    verbs: [get, list, watch, create, update]
  - apiGroups: [cns.vmware.com]
    resources: [cnsvolumeinfoes]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [cns.vmware.com]
    resources: [cnsvspherevolumemigrations]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [cns.vmware.com]
    resources: [cnsvolumeoperationrequests]
    verbs: [get, list, create, update, delete]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [get, list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents/status]
    verbs: [update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vsphere-csi-controller-binding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vsphere-csi-controller-role}
subjects:
  - {kind: ServiceAccount, name: vsphere-csi-controller, namespace: vmware-system-csi}
---
# Leader election and the cluster ID stay in the driver's namespace, away from the nodes' Leases.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vsphere-csi-controller
  namespace: vmware-system-csi
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vsphere-csi-controller
  namespace: vmware-system-csi
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: vsphere-csi-controller}
subjects:
  - {kind: ServiceAccount, name: vsphere-csi-controller, namespace: vmware-system-csi}
