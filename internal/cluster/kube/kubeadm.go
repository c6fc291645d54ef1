package kube

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	kubeadmConfigName = "kubeadm-config"
	kubeletConfigName = "kubelet-config"
)

// KubeadmConfig returns the YAML of the ClusterConfiguration that kubeadm keeps in the cluster.
func (s *Snapshot) KubeadmConfig() ([]byte, error) {
	return s.systemText(kubeadmConfigName, "ClusterConfiguration")
}

// KubeletConfig returns the YAML of the cluster-wide KubeletConfiguration.
func (s *Snapshot) KubeletConfig() ([]byte, error) { return s.systemText(kubeletConfigName, "kubelet") }

func (s *Snapshot) systemText(name, key string) ([]byte, error) {
	configMap, err := s.ConfigMap(metav1.NamespaceSystem, name)
	if err != nil {
		return nil, err
	}
	text, ok := configMap.Data[key]
	if !ok {
		return nil, fmt.Errorf("key %s of ConfigMap kube-system/%s %w", key, name, ErrNotFound)
	}
	return []byte(text), nil
}
