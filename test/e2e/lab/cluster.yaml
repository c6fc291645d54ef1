apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: lab
kubernetesVersion: ${VERSION}
vcenters:
  - server: ${VCENTER}
    thumbprint: "${THUMBPRINT}"
    folders: ["${FOLDER}"]
controlPlane:
  endpoint: ${ENDPOINT}
network:
  nodeSubnets: ["${NODE_SUBNET}"]
  podSubnets: ["${POD_SUBNET}"]
zones: {regionCategory: "${REGION_CATEGORY}", zoneCategory: "${ZONE_CATEGORY}"}
install: {repository: "${PACKAGES}"}

# The next three are for nodes that share one busy machine.
kubelet:
  # How full the host's disk is has nothing to do with the node.
  imageGCHighThresholdPercent: 100
  evictionHard: {memory.available: 100Mi, nodefs.available: 1Mi, imagefs.available: 1Mi}
kubeProxy:
  # The size of the connection table belongs to the host.
  conntrack: {maxPerCore: 0}
clusterConfiguration:
  etcd:
    local:
      extraArgs:
        - {name: heartbeat-interval, value: "500"}
        - {name: election-timeout, value: "5000"}
        - {name: unsafe-no-fsync, value: "true"}
  controllerManager:
    extraArgs:
      - {name: leader-elect-lease-duration, value: 45s}
      - {name: leader-elect-renew-deadline, value: 40s}
  scheduler:
    extraArgs:
      - {name: leader-elect-lease-duration, value: 45s}
      - {name: leader-elect-renew-deadline, value: 40s}

# These come last, so that a script can add to the workers by appending lines.
pools:
  - name: control-plane
    role: control-plane
    vms: ["cp-*"]
  - name: workers
    vms: ["w-*"]
