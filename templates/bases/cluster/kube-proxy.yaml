apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
