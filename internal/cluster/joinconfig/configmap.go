package joinconfig

import (
	"bytes"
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
	"k8s.io/client-go/util/retry"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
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

// Fetch reads the cluster's join configuration.
func Fetch(ctx context.Context, client *kube.Client) (*Config, error) {
	configMap, err := client.CoreV1().ConfigMaps(kube.Namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w: run `kubeadm-vsphere apply` to publish it, or join with --bundle", ErrUnpublished)
	case err != nil:
		return nil, fmt.Errorf("read %s: %w", fullName, err)
	}
	return decode(configMap)
}

// Publish makes the cluster's join configuration this one, and reports whether it was another. The namespace must exist.
func (c *Config) Publish(ctx context.Context, client *kube.Client, gate *change.Gate) (changed bool, err error) {
	wanted, err := c.ConfigMap()
	if err != nil {
		return false, err
	}
	configMaps := client.CoreV1().ConfigMaps(kube.Namespace)
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultBackoff, raced, func() error {
		present, err := configMaps.Get(ctx, name, metav1.GetOptions{})
		isNew := apierrors.IsNotFound(err)
		if !isNew {
			if err != nil {
				return fmt.Errorf("read %s: %w", fullName, err)
			}
			if err := newer(present); err != nil || c.isIn(present) {
				return err
			}
			present.Data, present.BinaryData = wanted.Data, wanted.BinaryData
		}
		changed = true
		return gate.Do(fmt.Sprintf("write %s (%s)", fullName, term.Count(len(c.Members), "node")), func() error {
			if isNew {
				_, err = configMaps.Create(ctx, wanted, metav1.CreateOptions{})
			} else {
				_, err = configMaps.Update(ctx, present, metav1.UpdateOptions{})
			}
			return err
		})
	})
	return changed, err
}

// isIn compares the content, since another release of Go may compress it differently.
func (c *Config) isIn(configMap *corev1.ConfigMap) bool {
	own, _ := json.Marshal(c)
	other, err := unpack(configMap)
	return err == nil && bytes.Equal(own, other)
}

// ConfigMap encodes the join configuration.
func (c *Config) ConfigMap() (*corev1.ConfigMap, error) {
	plain, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if _, err := packer.Write(plain); err != nil {
		return nil, err
	}
	if err := packer.Close(); err != nil {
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

// decode reads a join configuration, and refuses a newer format.
func decode(configMap *corev1.ConfigMap) (*Config, error) {
	if err := newer(configMap); err != nil {
		return nil, err
	}
	plain, err := unpack(configMap)
	if err != nil {
		return nil, damaged(err)
	}
	var c Config
	if err := json.Unmarshal(plain, &c); err != nil {
		return nil, damaged(err)
	}
	return &c, nil
}

func unpack(configMap *corev1.ConfigMap) ([]byte, error) {
	if configMap.Data[versionKey] != strconv.Itoa(version) {
		return nil, errors.New("it has no version")
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(configMap.BinaryData[dataKey]))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(unpacker, input.MaxFileSize))
}

func newer(configMap *corev1.ConfigMap) error {
	if found, _ := strconv.Atoi(configMap.Data[versionKey]); found > version {
		return fmt.Errorf("%s has format %d, and this kubeadm-vsphere knows %d: use the release that wrote it, or a later one", fullName, found, version)
	}
	return nil
}

func damaged(cause error) error {
	return fmt.Errorf("%s is damaged (%w): run `kubeadm-vsphere apply` to publish it again", fullName, cause)
}
