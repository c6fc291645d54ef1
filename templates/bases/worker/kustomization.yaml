# What every node gets. Values in angle brackets are filled in for each node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - join.yaml
  - upgrade.yaml
  - drop-in.yaml
