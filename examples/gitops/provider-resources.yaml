apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: vsphere-cloud-controller-manager
  namespace: kube-system
spec:
  template:
    spec:
      containers:
        - name: vsphere-cloud-controller-manager
          resources:
            limits: {memory: 512Mi}
