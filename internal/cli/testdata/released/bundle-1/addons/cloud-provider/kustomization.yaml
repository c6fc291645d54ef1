apiVersion: kustomize.config.k8s.io/v1beta1
images:
- name: registry.k8s.io/cloud-pv-vsphere/cloud-provider-vsphere
  newTag: v1.34.0
kind: Kustomization
labels:
- pairs:
    app.kubernetes.io/managed-by: kubeadm-vsphere
patches:
- path: daemonset-settings.yaml
  target:
    kind: DaemonSet
    name: vsphere-cloud-controller-manager
resources:
- rbac.yaml
- daemonset.yaml
- config.yaml
