# For clusters whose first IP family is IPv6. kubeadm derives the addresses of
# etcd and kube-proxy from the advertise address.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../cluster
patches:
  - target: {kind: ClusterConfiguration}
    patch: |
      - op: add
        path: /apiServer
        value:
          extraArgs: [{name: bind-address, value: "::"}]
  - target: {kind: KubeletConfiguration}
    patch: |
      - {op: add, path: /address, value: "::"}
