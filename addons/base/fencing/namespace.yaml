# It holds only the fencing login. The cloud provider may read every Secret in the namespace kubeadm-vsphere.
apiVersion: v1
kind: Namespace
metadata:
  name: kubeadm-vsphere-fencing
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
