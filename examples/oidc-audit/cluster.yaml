# Logins through an OpenID Connect provider, an audit log, and Secrets that are encrypted in etcd.
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: lab
kubernetesVersion: v1.34.3
vcenters:
  - server: vc.example.com
    folders: [/dc1/vm/k8s/lab]
controlPlane:
  endpoint: 192.0.2.11
  files: [audit-policy.yaml] # reaches /etc/kubernetes/vsphere/files on each control plane
encryptSecrets: true # the key is made on a control plane, and is in no bundle
clusterConfiguration:
  apiServer:
    extraArgs:
      # For a provider with a private CA, add its certificate to controlPlane.files and name it in oidc-ca-file.
      - {name: oidc-issuer-url, value: "https://sso.example.com"}
      - {name: oidc-client-id, value: kubernetes}
      - {name: oidc-username-claim, value: email}
      - {name: oidc-groups-claim, value: groups}
      # With the prefixes, the provider cannot name one of the cluster's own users or groups, such as system:masters.
      - {name: oidc-username-prefix, value: "sso:"}
      - {name: oidc-groups-prefix, value: "sso:"}

      - {name: audit-policy-file, value: /etc/kubernetes/vsphere/files/audit-policy.yaml}
      - {name: audit-log-path, value: /var/log/kubernetes/audit/audit.log}
      # At most 1.1 GB, on a disk that etcd may share.
      - {name: audit-log-maxsize, value: "100"}
      - {name: audit-log-maxbackup, value: "10"}
    extraVolumes:
      # Without it the log would be lost with the container.
      - {name: audit-log, hostPath: /var/log/kubernetes/audit, mountPath: /var/log/kubernetes/audit, pathType: DirectoryOrCreate}
pools:
  - {name: control-plane, role: control-plane, vms: ["cp-*"]}
  - {name: workers, vms: ["w-*"]}
