package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

var errChangedMeanwhile = diag.WithFix(errors.New("it has changed since it was read"), "run the command again")

// ReadConfig returns the ClusterConfiguration that kubeadm keeps in the cluster.
func ReadConfig(objects *kube.Snapshot) (*Config, error) {
	text, err := objects.KubeadmConfig()
	if err != nil {
		return nil, err
	}
	return ParseConfig(ConfigName, text)
}

// ConfigMapEdit replaces the YAML under one key of a ConfigMap in kube-system.
type ConfigMapEdit struct {
	Name, Key string
	Old, New  []byte
}

// EditTo returns the edit that turns the cluster's ClusterConfiguration into next, or none if they are the same.
func (c *Config) EditTo(next *Config) ([]ConfigMapEdit, error) {
	before, err := c.Marshal()
	if err != nil {
		return nil, err
	}
	after, err := next.Marshal()
	if err != nil || bytes.Equal(before, after) {
		return nil, err
	}
	return []ConfigMapEdit{{"kubeadm-config", "ClusterConfiguration", c.source, after}}, nil
}

// KubeletConfigEdit returns an edit of the cluster-wide KubeletConfiguration.
func KubeletConfigEdit(old, next []byte) ConfigMapEdit {
	return ConfigMapEdit{wellknown.KubeletConfigMap, "kubelet", old, next}
}

// Write makes the edit, unless somebody else has made one since the ConfigMap was read.
func (e ConfigMapEdit) Write(ctx context.Context, client *kube.Client, gate *change.Gate) error {
	what := "edit ConfigMap kube-system/" + e.Name
	if paths := e.changedPaths(); len(paths) > 0 {
		what += " (" + strings.Join(paths, ", ") + ")"
	}
	_, err := client.EditConfigMap(ctx, gate, metav1.NamespaceSystem, e.Name, func(configMap *corev1.ConfigMap) (string, error) {
		if present, found := configMap.Data[e.Key]; !found || present != string(e.Old) {
			return "", fmt.Errorf("%s: %w", what, errChangedMeanwhile)
		}
		configMap.Data[e.Key] = string(e.New)
		return what, nil
	})
	return err
}

// changedPaths goes by the parsed documents, so that no part of a value, which may be a secret, is taken for a name.
func (e ConfigMapEdit) changedPaths() []string {
	before, errBefore := yaml.YAMLToJSON(e.Old)
	after, errAfter := yaml.YAMLToJSON(e.New)
	if errBefore != nil || errAfter != nil {
		return nil
	}
	return Flatten(before).Unlike(Flatten(after))
}
