apiVersion: v1
kind: ConfigMap
metadata:
  name: flannel-cni
  namespace: flannel-system
data:
  # A node records its pods' addresses under the network's name. With the usual one, those that an earlier Flannel gave stay taken.
  10-flannel.conflist: |
    {
      "cniVersion": "1.0.0",
      "name": "cbr0",
      "plugins": [
        {"type": "flannel", "delegate": {"isDefaultGateway": true, "hairpinMode": true}},
        {"type": "portmap", "capabilities": {"portMappings": true}}
      ]
    }
