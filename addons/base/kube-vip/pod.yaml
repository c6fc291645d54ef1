apiVersion: v1
kind: Pod
metadata:
  name: kube-vip
  namespace: kube-system
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  containers:
    - name: kube-vip
      image: ghcr.io/kube-vip/kube-vip
      # Its metrics would be open on every NIC. Only the flag turns them off; an empty variable does not.
      args: [manager, --prometheusHTTPServer=]
      env:
        - name: vip_nodename
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        - {name: cp_enable, value: "true"}
        - {name: cp_namespace, value: kube-system}
        # On IPv6 this means neighbour advertisements.
        - {name: vip_arp, value: "true"}
        - {name: vip_leaderelection, value: "true"}
        - {name: vip_leasename, value: plndr-cp-lock}
        - {name: vip_leaseduration, value: "15"}
        - {name: vip_renewdeadline, value: "10"}
        - {name: vip_retryperiod, value: "2"}
      securityContext:
        capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW]}
      volumeMounts:
        - {name: kubeconfig, mountPath: /etc/kubernetes/admin.conf, readOnly: true}
  volumes:
    # With this type the kubelet waits for kubeadm to write the file, and never makes a folder in its place.
    - name: kubeconfig
      hostPath: {path: /etc/kubernetes/admin.conf, type: File}
