apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: flannel
  namespace: flannel-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: flannel
  updateStrategy:
    # The kernel carries the traffic, also while flanneld restarts.
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: flannel
    spec:
      # CoreDNS waits for this pod, so it uses the host's resolver.
      hostNetwork: true
      dnsPolicy: Default
      priorityClassName: system-node-critical
      serviceAccountName: flannel
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - {operator: Exists}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: cni-plugin
          image: ghcr.io/flannel-io/flannel-cni-plugin
          command: [cp, -f, /flannel, /host/bin/flannel]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # A folder that was unpacked from an archive may belong to another user than root.
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE]}
          volumeMounts:
            - {name: host-bin, mountPath: /host/bin}
        # This file makes the Node Ready, so it comes after the plugin.
        - name: cni-config
          image: ghcr.io/flannel-io/flannel
          command: [/opt/bin/install-conf, /cni/10-flannel.conflist, /host/net.d/10-flannel.conflist]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE]}
          volumeMounts:
            - {name: cni, mountPath: /cni, readOnly: true}
            - {name: host-net-d, mountPath: /host/net.d}
      containers:
        - name: flanneld
          image: ghcr.io/flannel-io/flannel
          # The flags are here, so that a patch which sets args keeps them.
          command:
            - /opt/bin/flanneld
            - --kube-subnet-mgr
            - --net-config-path=/etc/flannel/net-conf.json
            - --ip-masq
            - --healthz-ip=127.0.0.1
            - --healthz-port=10299
          env:
            # With this name it need not be allowed to read pods.
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 10299, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          # The root stays writable: on its first call, the image's iptables links itself to the host's variant.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW]}
          volumeMounts:
            - {name: config, mountPath: /etc/flannel, readOnly: true}
            - {name: host-run, mountPath: /run/flannel}
            - {name: host-xtables-lock, mountPath: /run/xtables.lock}
      volumes:
        - name: config
          configMap: {name: flannel}
        - name: cni
          configMap: {name: flannel-cni}
        - name: host-bin
          hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}
        - name: host-net-d
          hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}
        - name: host-run
          hostPath: {path: /run/flannel, type: DirectoryOrCreate}
        - name: host-xtables-lock
          hostPath: {path: /run/xtables.lock, type: FileOrCreate}
