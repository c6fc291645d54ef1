apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/managed-by: kubeadm-vsphere
resources:
  - namespace.yaml
  - rbac.yaml
