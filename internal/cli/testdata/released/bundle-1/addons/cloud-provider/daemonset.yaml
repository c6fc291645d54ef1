apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: vsphere-cloud-controller-manager
  namespace: kube-system
spec:
  selector:
    matchLabels:
      name: vsphere-cloud-controller-manager
  template:
    metadata:
      labels:
        name: vsphere-cloud-controller-manager
    spec:
      # The network addon and CoreDNS wait for this pod, so it can use neither.
      hostNetwork: true
      dnsPolicy: Default
      priorityClassName: system-node-critical
      serviceAccountName: cloud-controller-manager
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      tolerations:
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        # Cilium's operator lifts this taint, but may itself wait for the provider.
        - {key: node.cilium.io/agent-not-ready, operator: Exists}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1001
        runAsGroup: 1001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: vsphere-cloud-controller-manager
          image: registry.k8s.io/cloud-pv-vsphere/cloud-provider-vsphere
          args:
            - --cloud-provider=vsphere
            - --cloud-config=/etc/cloud/vsphere.conf
            - --v=2
          env: []
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/cloud, readOnly: true}
      volumes:
        - name: config
          configMap: {name: vsphere-cloud-config}
