clusterConfiguration: |
  apiVersion: kubeadm.k8s.io/v1beta4
  kind: ClusterConfiguration
  clusterName: lab
  controlPlaneEndpoint: 192.0.2.11:6443
  kubernetesVersion: v1.34.3
kubeletConfiguration: |
  apiVersion: kubelet.config.k8s.io/v1beta1
  kind: KubeletConfiguration
pools:
  control-plane:
    files:
      init.yaml: |
        apiVersion: kubeadm.k8s.io/v1beta4
        kind: InitConfiguration
        localAPIEndpoint:
          advertiseAddress: <advertise-address>
        nodeRegistration:
          kubeletExtraArgs:
          - name: cloud-provider
            value: external
          - name: provider-id
            value: <provider-id>
          - name: node-ip
            value: <node-ip>
          - name: config-dir
            value: /etc/kubernetes/vsphere/kubelet.conf.d
          name: <node-name>
        patches:
          directory: /etc/kubernetes/vsphere/patches
        ---
        apiVersion: kubeadm.k8s.io/v1beta4
        kind: ClusterConfiguration
        clusterName: lab
        controlPlaneEndpoint: 192.0.2.11:6443
        kubernetesVersion: v1.34.3
        ---
        apiVersion: kubelet.config.k8s.io/v1beta1
        kind: KubeletConfiguration
      join.yaml: |
        apiVersion: kubeadm.k8s.io/v1beta4
        kind: JoinConfiguration
        controlPlane:
          localAPIEndpoint:
            advertiseAddress: <advertise-address>
        discovery:
          bootstrapToken:
            apiServerEndpoint: 192.0.2.11:6443
        nodeRegistration:
          kubeletExtraArgs:
          - name: cloud-provider
            value: external
          - name: provider-id
            value: <provider-id>
          - name: node-ip
            value: <node-ip>
          - name: config-dir
            value: /etc/kubernetes/vsphere/kubelet.conf.d
          name: <node-name>
        patches:
          directory: /etc/kubernetes/vsphere/patches
      kubelet.conf.d/50-pool.conf: |
        apiVersion: kubelet.config.k8s.io/v1beta1
        kind: KubeletConfiguration
      patches/corednsdeployment+json.yaml: |
        - op: add
          path: /spec/template/spec/tolerations/-
          value:
            key: node.cloudprovider.kubernetes.io/uninitialized
            operator: Exists
            effect: NoSchedule
      upgrade.yaml: |
        apiVersion: kubeadm.k8s.io/v1beta4
        kind: UpgradeConfiguration
        apply:
          kubernetesVersion: v1.34.3
          patches:
            directory: /etc/kubernetes/vsphere/patches
        node:
          patches:
            directory: /etc/kubernetes/vsphere/patches
    name: control-plane
    role: control-plane
    version: 1
  workers:
    files:
      join.yaml: |
        apiVersion: kubeadm.k8s.io/v1beta4
        kind: JoinConfiguration
        discovery:
          bootstrapToken:
            apiServerEndpoint: 192.0.2.11:6443
        nodeRegistration:
          kubeletExtraArgs:
          - name: cloud-provider
            value: external
          - name: provider-id
            value: <provider-id>
          - name: node-ip
            value: <node-ip>
          - name: config-dir
            value: /etc/kubernetes/vsphere/kubelet.conf.d
          name: <node-name>
      kubelet.conf.d/50-pool.conf: |
        apiVersion: kubelet.config.k8s.io/v1beta1
        kind: KubeletConfiguration
      upgrade.yaml: |
        apiVersion: kubeadm.k8s.io/v1beta4
        kind: UpgradeConfiguration
    name: workers
    role: worker
    version: 1
