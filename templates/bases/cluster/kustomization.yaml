# What all nodes share. It states nothing that kubeadm would default, so that
# each release's own defaults apply.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cluster.yaml
  - kubelet.yaml
  - kube-proxy.yaml
