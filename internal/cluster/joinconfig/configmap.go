package joinconfig

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const (
	name     = "join"
	fullName = "ConfigMap " + kube.Namespace + "/" + name

	version    = 1
	versionKey = "version"
	// Plain, 5,000 nodes with long names and two addresses would not fit into a ConfigMap.
	dataKey = "roster.json.gz"
)

// ErrUnpublished says that the cluster has no join configuration, or does not show it.
var ErrUnpublished = errors.New(fullName + " is missing or may not be read")

var errDamaged = errors.New(fullName + " is damaged")

// Fetch reads the cluster's join configuration.
func Fetch(ctx context.Context, client *kube.Client) (*Config, error) {
	configMap, found, err := client.GetConfigMap(ctx, kube.Namespace, name)
	switch {
	case err == nil && !found, apierrors.IsForbidden(err):
		return nil, diag.WithFix(ErrUnpublished, "run `kubeadm-vsphere apply` to publish it, or join with --bundle")
	case err != nil:
		return nil, err
	}
	plain, err := unpack(configMap)
	if errors.Is(err, format.ErrNewer) {
		return nil, err
	}
	var c Config
	if err := cmp.Or(err, json.Unmarshal(plain, &c)); err != nil {
		return nil, damaged(err)
	}
	return &c, nil
}

// Publish makes the cluster's join configuration this one, and reports whether it was another. The namespace must exist.
func (c *Config) Publish(ctx context.Context, client *kube.Client, gate *change.Gate) (changed bool, err error) {
	wanted, err := c.ConfigMap()
	if err != nil {
		return false, err
	}
	return client.EditConfigMap(ctx, gate, kube.Namespace, name, func(present *corev1.ConfigMap) (string, error) {
		// The content is compared, since another release of Go may compress it differently.
		own, _ := unpack(wanted)
		other, err := unpack(present)
		if errors.Is(err, format.ErrNewer) {
			return "", err
		}
		if err != nil || !bytes.Equal(own, other) {
			present.Data, present.BinaryData = wanted.Data, wanted.BinaryData
		}
		return fmt.Sprintf("write %s (%s)", fullName, term.Count(len(c.Members), "node")), nil
	})
}

// ConfigMap encodes the join configuration.
func (c *Config) ConfigMap() (*corev1.ConfigMap, error) {
	plain, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(plain)
	if err := errors.Join(err, packer.Close()); err != nil {
		return nil, err
	}
	if packed.Len() >= corev1.MaxSecretSize || len(plain) > input.MaxFileSize {
		return nil, fmt.Errorf("%d nodes and the files of %d pools do not fit into %s", len(c.Members), len(c.Pools), fullName)
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: kube.Namespace, Name: name},
		Data:       map[string]string{versionKey: strconv.Itoa(version)},
		BinaryData: map[string][]byte{dataKey: packed.Bytes()},
	}, nil
}

func unpack(configMap *corev1.ConfigMap) ([]byte, error) {
	switch err := format.CheckText(fullName, configMap.Data[versionKey], version); {
	case errors.Is(err, format.ErrNewer):
		return nil, err
	case err != nil:
		return nil, format.ErrNoVersion
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(configMap.BinaryData[dataKey]))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(unpacker, input.MaxFileSize))
}

func damaged(cause error) error {
	return diag.WithFix(fmt.Errorf("%w (%w)", errDamaged, cause), "run `kubeadm-vsphere apply` to publish it again")
}
