package apply

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

const (
	recordName      = "installed"
	recordTitle     = "ConfigMap " + kube.Namespace + "/" + recordName
	recordKey       = "installed.yaml"
	recordFormat    = 1
	writeAnnotation = "kubeadm-vsphere.dev/write"
)

var errConcurrentRun = diag.WithFix(
	errors.New("another run of kubeadm-vsphere has changed the cluster since this one compared it, so this one stops"),
	"let the other one end, then run this again")

// installed is what this tool has put in the cluster, and so all that it may take out.
type installed struct {
	Objects []manifest.ID `json:"objects,omitempty"`
	Nodes   []nodeGroup   `json:"nodes,omitempty"`
}

// record is the ConfigMap that holds it. It also keeps runs apart, with no lock that could be left
// behind: a run writes it before its first change, and stops as soon as another has written it.
type record struct {
	installed
	client *kube.Client
	// version is the resource version last read or written; empty while there is no ConfigMap.
	version string
}

func (c *comparison) readRecord(ctx context.Context) error {
	c.record = &record{client: c.client}
	stored, found, err := c.client.GetConfigMap(ctx, kube.Namespace, recordName)
	if !found {
		return err
	}
	return c.parseRecord(stored)
}

func (c *comparison) parseRecord(stored *corev1.ConfigMap) error {
	if err := format.CheckText(recordTitle, stored.Annotations[format.Annotation], recordFormat); err != nil {
		return err
	}
	if err := yaml.UnmarshalStrict([]byte(stored.Data[recordKey]), &c.record.installed); err != nil {
		return diag.WithFix(fmt.Errorf("%s is damaged: %w", recordTitle, err),
			"delete it; whatever has left cluster.yaml since the last apply must then be removed by hand")
	}
	c.record.version = stored.ResourceVersion
	c.during, c.after = c.record.installed, c.record.installed
	return nil
}

func (r *record) checkUnchanged(ctx context.Context) error {
	stored, _, err := r.client.GetConfigMap(ctx, kube.Namespace, recordName)
	if err == nil && stored.ResourceVersion != r.version {
		return errConcurrentRun
	}
	return err
}

func (r *record) write(ctx context.Context, gate *change.Gate, content installed) error {
	var written *corev1.ConfigMap
	_, err := r.client.EditConfigMap(ctx, gate, kube.Namespace, recordName, func(configMap *corev1.ConfigMap) (string, error) {
		if configMap.ResourceVersion != r.version {
			return "", errConcurrentRun
		}
		text, err := toyaml.Marshal(content)
		// The random text makes each write a change, and so gives it a new version.
		configMap.Annotations = map[string]string{format.Annotation: strconv.Itoa(recordFormat), writeAnnotation: rand.Text()}
		configMap.Data = map[string]string{recordKey: string(text)}
		written = configMap
		return "note what is installed in " + recordTitle, err
	})
	if err == nil {
		r.installed, r.version = content, written.ResourceVersion
	}
	return err
}
