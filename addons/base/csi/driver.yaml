apiVersion: v1
kind: Namespace
metadata:
  name: vmware-system-csi
  labels:
    # The node plugin mounts disks for the kubelet.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: csi.vsphere.vmware.com
spec:
  attachRequired: true
  podInfoOnMount: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: internal-feature-states.csi.vsphere.vmware.com
  namespace: vmware-system-csi
data:
  pv-to-backingdiskobjectid-mapping: "false"
  trigger-csi-fullsync: "false"
