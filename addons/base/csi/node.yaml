apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: vsphere-csi-node
  namespace: vmware-system-csi
spec:
  selector:
    matchLabels:
      app: vsphere-csi-node
  template:
    metadata:
      labels:
        app: vsphere-csi-node
        role: vsphere-csi
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      priorityClassName: system-node-critical
      serviceAccountName: vsphere-csi-node
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - {operator: Exists, effect: NoSchedule}
        - {operator: Exists, effect: NoExecute}
      containers:
        - name: vsphere-csi-node
          image: registry.k8s.io/csi-vsphere/driver
          args:
            - --fss-name=internal-feature-states.csi.vsphere.vmware.com
            - --fss-namespace=$(CSI_NAMESPACE)
          env:
            - name: CSI_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: CSI_ENDPOINT, value: "unix:///csi/csi.sock"}
            - {name: X_CSI_MODE, value: node}
            - {name: X_CSI_SPEC_DISABLE_LEN_CHECK, value: "true"}
            - {name: X_CSI_SPEC_REQ_VALIDATION, value: "false"}
            - {name: NODEGETINFO_WATCH_TIMEOUT_MINUTES, value: "1"}
            - {name: LOGGER_LEVEL, value: PRODUCTION}
          ports:
            - {name: healthz, containerPort: 9808, protocol: TCP}
          livenessProbe:
            httpGet: {path: /healthz, port: healthz}
            initialDelaySeconds: 10
            timeoutSeconds: 5
            periodSeconds: 5
          securityContext:
            privileged: true
          volumeMounts:
            - {name: socket, mountPath: /csi}
            # The kubelet must see the mounts that the driver makes here.
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: dev, mountPath: /dev}
            - {name: sys-block, mountPath: /sys/block}
            - {name: sys-devices, mountPath: /sys/devices}
        - name: node-driver-registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/csi.vsphere.vmware.com/csi.sock
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: registration, mountPath: /registration}
        - name: liveness-probe
          image: registry.k8s.io/sig-storage/livenessprobe
          args: [--csi-address=/csi/csi.sock]
          volumeMounts:
            - {name: socket, mountPath: /csi}
      volumes:
        - name: socket
          hostPath: {path: /var/lib/kubelet/plugins/csi.vsphere.vmware.com, type: DirectoryOrCreate}
        - name: registration
          hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}
        - name: kubelet
          hostPath: {path: /var/lib/kubelet, type: Directory}
        - name: dev
          hostPath: {path: /dev}
        - name: sys-block
          hostPath: {path: /sys/block, type: Directory}
        - name: sys-devices
          hostPath: {path: /sys/devices, type: Directory}
