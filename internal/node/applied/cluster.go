package applied

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

const (
	clusterTitle  = "ConfigMap kube-system/" + kube.AppliedName
	clusterKey    = "applied.json"
	clusterFormat = 1
)

// Cluster is what cluster.yaml said when the cluster's own objects last took their settings.
type Cluster struct {
	// Config is for kubeadm-config, and Addons for kube-proxy and CoreDNS, which follow later.
	Config ControlPlane `json:"config"`
	Addons ControlPlane `json:"addons"`
	// Behind names the control planes that have yet to take Config.
	Behind []string `json:"behind,omitempty"`
	// ProxyInEffect is a digest of the configuration that all of kube-proxy's pods were last seen to run with.
	ProxyInEffect string `json:"proxyInEffect,omitempty"`
	// Pending is a change to those addons that is not confirmed.
	Pending *AddonsUndo `json:"pending,omitempty"`
}

// AddonsUndo holds kube-proxy and CoreDNS as they were. One that does not change is nil.
type AddonsUndo struct {
	Proxy   *ProxyUndo             `json:"kubeProxy,omitempty"`
	CoreDNS *appsv1.DeploymentSpec `json:"coreDNS,omitempty"`
}

// ProxyUndo also lists the pods from before the change, which need no restart to go back.
type ProxyUndo struct {
	Config string      `json:"config"`
	Image  string      `json:"image"`
	Pods   []types.UID `json:"pods"`
	// InEffect says that all of them had read that configuration.
	InEffect bool `json:"inEffect,omitempty"`
}

// ReadCluster returns the cluster's record. One that was never written, or that the snapshot lacks, is not found.
func ReadCluster(objects *kube.Snapshot) (record Cluster, found bool, err error) {
	stored, unread := objects.ConfigMap(metav1.NamespaceSystem, kube.AppliedName)
	if unread != nil {
		return record, false, nil
	}
	record, err = parseCluster(stored)
	return record, err == nil, err
}

func parseCluster(stored *corev1.ConfigMap) (record Cluster, _ error) {
	err := format.CheckText(clusterTitle, stored.Annotations[format.Annotation], clusterFormat)
	if err == nil && json.Unmarshal([]byte(stored.Data[clusterKey]), &record) != nil {
		err = errors.New(clusterTitle + " is damaged")
	}
	if err != nil && !errors.Is(err, format.ErrNewer) {
		err = diag.WithFix(err, "delete it; each control plane has a record of its own, from which `kubeadm-vsphere up` writes it again")
	}
	return record, err
}

// EditCluster changes the cluster's record. One that is not there yet begins as initial.
func EditCluster(ctx context.Context, client *kube.Client, gate *change.Gate, initial ControlPlane, edit func(*Cluster)) error {
	_, err := client.EditConfigMap(ctx, gate, metav1.NamespaceSystem, kube.AppliedName, func(stored *corev1.ConfigMap) (_ string, err error) {
		record := Cluster{Config: initial, Addons: initial}
		if stored.ResourceVersion != "" {
			if record, err = parseCluster(stored); err != nil {
				return "", err
			}
		}
		edit(&record)
		text, err := json.Marshal(record)
		metav1.SetMetaDataAnnotation(&stored.ObjectMeta, format.Annotation, strconv.Itoa(clusterFormat))
		stored.Data = map[string]string{clusterKey: string(text)}
		return "note cluster.yaml's settings in " + clusterTitle, err
	})
	return err
}

// Equal reports whether two records say the same.
func (c ControlPlane) Equal(other ControlPlane) bool {
	return c.ClusterConfiguration == other.ClusterConfiguration && c.KubeProxyConfiguration == other.KubeProxyConfiguration &&
		maps.Equal(c.Patches, other.Patches) && c.KubeVIP == other.KubeVIP
}

// Config parses the ClusterConfiguration. An empty record's sets nothing.
func (c ControlPlane) Config() (*controlplane.Config, error) {
	if c.ClusterConfiguration == "" {
		return controlplane.EmptyConfig(), nil
	}
	config, err := controlplane.ParseConfig("clusterConfiguration", []byte(c.ClusterConfiguration))
	if err != nil {
		return nil, fmt.Errorf("read cluster.yaml's settings as they were applied: %w", err)
	}
	return config, nil
}
