# A stand-in for your network addon's manifest. Its image does not exist.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: network-operator
spec:
  selector:
    matchLabels: {app: network-operator}
  template:
    metadata:
      labels: {app: network-operator}
    spec:
      hostNetwork: true
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists}
      containers:
        - name: operator
          image: registry.example/network/operator:1.0
