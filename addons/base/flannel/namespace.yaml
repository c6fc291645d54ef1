# Not kube-flannel, which goes when somebody deletes the manifest of a Flannel that this one has replaced.
apiVersion: v1
kind: Namespace
metadata:
  name: flannel-system
  labels:
    # No lower level admits the host's network and folders.
    pod-security.kubernetes.io/enforce: privileged
