# What a control plane gets besides. Only control planes name the patches folder:
# kubeadm fails where it is missing, and an upgrade without it drops the patches.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../worker
  - init.yaml
patches:
  - target: {kind: JoinConfiguration}
    patch: |
      - op: add
        path: /controlPlane
        value:
          localAPIEndpoint: {advertiseAddress: <advertise-address>}
      - op: add
        path: /patches
        value: {directory: /etc/kubernetes/vsphere/patches}
  - target: {kind: UpgradeConfiguration}
    patch: |
      - op: add
        path: /apply
        value:
          patches: {directory: /etc/kubernetes/vsphere/patches}
      - op: add
        path: /node
        value:
          patches: {directory: /etc/kubernetes/vsphere/patches}
