# The agent acts as its node. The Node authorizer already lets it watch and annotate its own Node.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-agent
  namespace: kubeadm-vsphere
rules:
  # Revisions are named by their content, so they cannot be listed here.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubelet-agent
  namespace: kubeadm-vsphere
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-agent}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
# This lets a node read every kubelet's settings. nodes/proxy would also let it run commands in their pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeadm-vsphere:kubelet-agent
rules:
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubeadm-vsphere:kubelet-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kubeadm-vsphere:kubelet-agent"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
