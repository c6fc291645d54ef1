apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
  name: kubeadm-vsphere
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: cloud-controller-manager
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: kubeadm-vsphere:cloud-provider-lease
  namespace: kube-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - cloud-controller-manager
  resources:
  - leases
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: cloud-provider
  namespace: kubeadm-vsphere
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: join
  namespace: kubeadm-vsphere
rules:
- apiGroups:
  - ""
  resourceNames:
  - join
  resources:
  - configmaps
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: kubeadm-vsphere:cloud-provider
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
  - update
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - nodes/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: kubeadm-vsphere:cloud-provider-authentication-reader
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
- kind: ServiceAccount
  name: cloud-controller-manager
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: kubeadm-vsphere:cloud-provider-lease
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubeadm-vsphere:cloud-provider-lease
subjects:
- kind: ServiceAccount
  name: cloud-controller-manager
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: cloud-provider
  namespace: kubeadm-vsphere
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cloud-provider
subjects:
- kind: ServiceAccount
  name: cloud-controller-manager
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: join
  namespace: kubeadm-vsphere
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: join
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:bootstrappers:kubeadm:default-node-token
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:nodes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: kubeadm-vsphere:cloud-provider
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubeadm-vsphere:cloud-provider
subjects:
- kind: ServiceAccount
  name: cloud-controller-manager
  namespace: kube-system
---
apiVersion: v1
data:
  vsphere.conf: |
    global:
      secretName: vsphere-cloud-secret
      secretNamespace: kubeadm-vsphere
    vcenter:
      vc.example.com:
        server: vc.example.com
        port: 443
        datacenters:
          - /dc1
        ipFamily:
          - ipv4
    nodes:
      internalNetworkSubnetCidr: 192.0.2.0/24
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: vsphere-cloud-config
  namespace: kube-system
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/managed-by: kubeadm-vsphere
  name: vsphere-cloud-controller-manager
  namespace: kube-system
spec:
  selector:
    matchLabels:
      name: vsphere-cloud-controller-manager
  template:
    metadata:
      annotations:
        kubeadm-vsphere.dev/config-sha256: 71a70e51698c897b3434b6432e7921390e0c5c570ee940186a139e3998337a2a
      labels:
        name: vsphere-cloud-controller-manager
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
      containers:
      - args:
        - --cloud-provider=vsphere
        - --cloud-config=/etc/cloud/vsphere.conf
        - --v=2
        env:
        - name: KUBERNETES_SERVICE_HOST
          value: 192.0.2.11
        - name: KUBERNETES_SERVICE_PORT
          value: "6443"
        image: registry.k8s.io/cloud-pv-vsphere/cloud-provider-vsphere:v1.34.0
        name: vsphere-cloud-controller-manager
        resources:
          requests:
            cpu: 100m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/cloud
          name: config
          readOnly: true
      dnsPolicy: Default
      hostNetwork: true
      priorityClassName: system-node-critical
      securityContext:
        runAsGroup: 1001
        runAsNonRoot: true
        runAsUser: 1001
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: cloud-controller-manager
      tolerations:
      - key: node.cloudprovider.kubernetes.io/uninitialized
        operator: Exists
      - key: node.kubernetes.io/not-ready
        operator: Exists
      - key: node-role.kubernetes.io/control-plane
        operator: Exists
      - key: node-role.kubernetes.io/master
        operator: Exists
      - key: CriticalAddonsOnly
        operator: Exists
      - key: node.cilium.io/agent-not-ready
        operator: Exists
      volumes:
      - configMap:
          name: vsphere-cloud-config
        name: config
