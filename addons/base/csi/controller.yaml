apiVersion: apps/v1
kind: Deployment
metadata:
  name: vsphere-csi-controller
  namespace: vmware-system-csi
spec:
  replicas: 1
  # With one pod on each control plane there is no room for a surge.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  selector:
    matchLabels:
      app: vsphere-csi-controller
  template:
    metadata:
      labels:
        app: vsphere-csi-controller
        role: vsphere-csi
    spec:
      # The node's resolver knows vCenter; the cluster's may not.
      dnsPolicy: Default
      priorityClassName: system-cluster-critical
      serviceAccountName: vsphere-csi-controller
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app: vsphere-csi-controller
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      # One user for all containers, so that each may open the driver's socket.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      # The leases are short: a leader that stops does not give its own back, and storage waits until it has run out.
      containers:
        - name: vsphere-csi-controller
          image: registry.k8s.io/csi-vsphere/driver
          args:
            - --fss-name=internal-feature-states.csi.vsphere.vmware.com
            - --fss-namespace=$(CSI_NAMESPACE)
          env:
            - name: CSI_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: CSI_ENDPOINT, value: "unix:///csi/csi.sock"}
            - {name: VSPHERE_CSI_CONFIG, value: /etc/cloud/csi-vsphere.conf}
            - {name: X_CSI_MODE, value: controller}
            - {name: X_CSI_SERIAL_VOL_ACCESS_TIMEOUT, value: 3m}
            - {name: X_CSI_SPEC_DISABLE_LEN_CHECK, value: "true"}
            - {name: INCLUSTER_CLIENT_QPS, value: "100"}
            - {name: INCLUSTER_CLIENT_BURST, value: "100"}
            - {name: LOGGER_LEVEL, value: PRODUCTION}
          ports:
            - {name: healthz, containerPort: 9808, protocol: TCP}
            - {name: prometheus, containerPort: 2112, protocol: TCP}
          livenessProbe:
            httpGet: {path: /healthz, port: healthz}
            initialDelaySeconds: 30
            timeoutSeconds: 10
            periodSeconds: 180
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: config, mountPath: /etc/cloud, readOnly: true}
        - name: vsphere-syncer
          image: registry.k8s.io/csi-vsphere/syncer
          args:
            - --fss-name=internal-feature-states.csi.vsphere.vmware.com
            - --fss-namespace=$(CSI_NAMESPACE)
            - --leader-election
            - --leader-election-lease-duration=15s
            - --leader-election-renew-deadline=10s
            - --leader-election-retry-period=2s
          env:
            - name: CSI_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: VSPHERE_CSI_CONFIG, value: /etc/cloud/csi-vsphere.conf}
            - {name: FULL_SYNC_INTERVAL_MINUTES, value: "30"}
            - {name: INCLUSTER_CLIENT_QPS, value: "100"}
            - {name: INCLUSTER_CLIENT_BURST, value: "100"}
            - {name: LOGGER_LEVEL, value: PRODUCTION}
          ports:
            - {name: prometheus-sync, containerPort: 2113, protocol: TCP}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/cloud, readOnly: true}
        - name: csi-provisioner
          image: registry.k8s.io/sig-storage/csi-provisioner
          args:
            - --csi-address=/csi/csi.sock
            - --timeout=300s
            - --kube-api-qps=100
            - --kube-api-burst=100
            - --leader-election
            - --leader-election-lease-duration=15s
            - --leader-election-renew-deadline=10s
            - --leader-election-retry-period=2s
            - --default-fstype=ext4
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
        - name: csi-attacher
          image: registry.k8s.io/sig-storage/csi-attacher
          args:
            - --csi-address=/csi/csi.sock
            - --timeout=300s
            - --kube-api-qps=100
            - --kube-api-burst=100
            - --leader-election
            - --leader-election-lease-duration=15s
            - --leader-election-renew-deadline=10s
            - --leader-election-retry-period=2s
            - --worker-threads=100
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
        - name: csi-resizer
          image: registry.k8s.io/sig-storage/csi-resizer
          args:
            - --csi-address=/csi/csi.sock
            - --timeout=300s
            - --kube-api-qps=100
            - --kube-api-burst=100
            - --leader-election
            - --leader-election-lease-duration=15s
            - --leader-election-renew-deadline=10s
            - --leader-election-retry-period=2s
            - --handle-volume-inuse-error=false
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
        - name: csi-snapshotter
          image: registry.k8s.io/sig-storage/csi-snapshotter
          args:
            - --csi-address=/csi/csi.sock
            - --timeout=300s
            - --kube-api-qps=100
            - --kube-api-burst=100
            - --leader-election
            - --leader-election-lease-duration=15s
            - --leader-election-renew-deadline=10s
            - --leader-election-retry-period=2s
            - --extra-create-metadata
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
        - name: liveness-probe
          image: registry.k8s.io/sig-storage/livenessprobe
          args: [--csi-address=/csi/csi.sock]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
      volumes:
        - name: socket
          emptyDir: {}
        - name: config
          secret: {secretName: vsphere-config-secret}
---
# Metrics.
apiVersion: v1
kind: Service
metadata:
  name: vsphere-csi-controller
  namespace: vmware-system-csi
  labels:
    app: vsphere-csi-controller
spec:
  selector:
    app: vsphere-csi-controller
  ports:
    - {name: ctlr, port: 2112, protocol: TCP}
    - {name: syncer, port: 2113, protocol: TCP}
