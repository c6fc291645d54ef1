#cloud-config
# Joins a VM to a cluster at first boot, with no vCenter password on the VM.
#
# The image has kubeadm-vsphere, kubeadm, the kubelet, a container runtime and VMware Tools.
# Take the endpoint, token and hash from `kubeadm-vsphere token --ttl 1h -o json`,
# and put this VM's pool in the place of workers.
#
# The cluster must list this VM (run `kubeadm-vsphere apply` once it has booted), or have
# openJoin: true. User data stays readable on the VM and in vCenter, so keep the token's life short.
write_files:
  - path: /run/join-token
    permissions: "0600"
    content: TOKEN
  - path: /run/join-cluster
    permissions: "0700"
    content: |
      #!/bin/sh
      trap 'rm -f /run/join-token' EXIT
      # Each try resumes the last, and waits for the runtime, for DNS or for `apply`.
      for _ in $(seq 30); do
        kubeadm-vsphere join ENDPOINT --token-file /run/join-token \
          --discovery-token-ca-cert-hash CA_CERT_HASH --pool workers && exit 0
        sleep 20
      done
      exit 1
runcmd:
  - [sh, /run/join-cluster]
