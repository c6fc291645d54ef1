package kube

import (
	"cmp"
	"fmt"
	"net"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
)

const (
	// AppliedName is the ConfigMap in kube-system that says which of kubeadm's settings came from cluster.yaml.
	AppliedName       = "kubeadm-vsphere-applied"
	kubeadmConfigName = "kubeadm-config"
	// defaultClusterName is what kubeadm calls every cluster that was given no name.
	defaultClusterName = "kubernetes"
)

// KubeadmConfig returns the YAML of the ClusterConfiguration that kubeadm keeps in the cluster.
func (s *Snapshot) KubeadmConfig() ([]byte, error) {
	return s.systemText(kubeadmConfigName, "ClusterConfiguration")
}

// KubeletConfig returns the YAML of the cluster-wide KubeletConfiguration.
func (s *Snapshot) KubeletConfig() ([]byte, error) {
	return s.systemText(wellknown.KubeletConfigMap, "kubelet")
}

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

// KubeadmSettings is the part of a ClusterConfiguration that tells clusters apart, and which of kubeadm's parts they have.
type KubeadmSettings struct {
	Name     string `json:"clusterName"`
	Endpoint string `json:"controlPlaneEndpoint"`
	Etcd     struct {
		External *struct{} `json:"external"`
	} `json:"etcd"`
	DNS   KubeadmAddon `json:"dns"`
	Proxy KubeadmAddon `json:"proxy"`
}

// KubeadmAddon is CoreDNS or kube-proxy. Before v1beta4, nothing records that one was left out.
type KubeadmAddon struct {
	Disabled bool `json:"disabled"`
}

// KubeadmSettings reads them from kubeadm's ConfigMap.
func (s *Snapshot) KubeadmSettings() (KubeadmSettings, error) {
	text, err := s.KubeadmConfig()
	if err != nil {
		return KubeadmSettings{}, err
	}
	var settings KubeadmSettings
	if err := yaml.Unmarshal(text, &settings); err != nil {
		return KubeadmSettings{}, fmt.Errorf("ConfigMap kube-system/%s cannot be read: %w", kubeadmConfigName, err)
	}
	return settings, nil
}

// Mismatch says, of the API server, why it is another cluster's, and names the key of cluster.yaml that differs.
// Both are empty if none does.
func (s KubeadmSettings) Mismatch(declared *bootstrap.Cluster) (message, field string) {
	switch endpoint := declared.ControlPlane.Endpoint; {
	case s.Name != "" && s.Name != defaultClusterName && s.Name != declared.Name:
		return fmt.Sprintf("serves the cluster %s, and cluster.yaml describes %s", s.Name, declared.Name), "name"
	case s.Endpoint != "" && normalEndpoint(s.Endpoint) != endpoint:
		return fmt.Sprintf("serves a cluster whose endpoint is %s, and cluster.yaml has %s", s.Endpoint, endpoint), "controlPlane.endpoint"
	}
	return "", ""
}

// normalEndpoint spells an endpoint as a loaded cluster.yaml does.
func normalEndpoint(endpoint string) string {
	host, port, err := bootstrap.ParseServer(endpoint)
	if err != nil {
		return endpoint
	}
	return net.JoinHostPort(host, strconv.Itoa(cmp.Or(port, 6443)))
}
