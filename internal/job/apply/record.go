package apply

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

const (
	recordName       = "installed"
	recordKey        = "installed.yaml"
	recordFormat     = "1"
	formatAnnotation = "kubeadm-vsphere.dev/format"
	writeAnnotation  = "kubeadm-vsphere.dev/write"
)

var errOvertaken = errors.New("another run of kubeadm-vsphere has changed the cluster since this one compared it, so this one stops" +
	"\n  fix: let the other one end, then run this again")

// installed is what this tool has put in the cluster, and so all that it may take out.
type installed struct {
	Objects []manifest.ID `json:"objects,omitempty"`
	Nodes   []markedNodes `json:"nodes,omitempty"`
}

// record is the ConfigMap that holds it. It also keeps runs apart, with no lock that could be left
// behind: a run writes it before its first change, and stops as soon as another has written it.
type record struct {
	installed
	configMaps typedcorev1.ConfigMapInterface
	// version is the resource version last read or written; empty while there is no ConfigMap.
	version string
}

func (c *comparison) readRecord(ctx context.Context) error {
	c.record = &record{configMaps: c.client.CoreV1().ConfigMaps(kube.Namespace)}
	stored, err := c.record.get(ctx)
	if err != nil || stored.ResourceVersion == "" {
		return err
	}
	if format := stored.Annotations[formatAnnotation]; format != recordFormat {
		return fmt.Errorf("%s has format %q and this release knows only %q: %w", c.record, format, recordFormat, kube.ErrNewerFormat)
	}
	if err := yaml.UnmarshalStrict([]byte(stored.Data[recordKey]), &c.record.installed); err != nil {
		return fmt.Errorf("%s is damaged: %w\n  fix: delete it; "+
			"whatever has left cluster.yaml since the last apply must then be removed by hand", c.record, err)
	}
	c.record.version = stored.ResourceVersion
	c.during, c.after = c.record.installed, c.record.installed
	return nil
}

func (r *record) String() string { return "ConfigMap " + kube.Namespace + "/" + recordName }

func (r *record) get(ctx context.Context) (*corev1.ConfigMap, error) {
	stored, err := r.configMaps.Get(ctx, recordName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.ConfigMap{}, nil
	} else if err != nil {
		return nil, fmt.Errorf("get %s: %w", r, err)
	}
	return stored, nil
}

func (r *record) holds(content installed) bool {
	return equality.Semantic.DeepEqual(r.installed, content)
}

func (r *record) stillOurs(ctx context.Context) error {
	stored, err := r.get(ctx)
	if err == nil && stored.ResourceVersion != r.version {
		return errOvertaken
	}
	return err
}

func (r *record) write(ctx context.Context, gate *change.Gate, content installed) error {
	text, err := toyaml.Marshal(content)
	if err != nil {
		return err
	}
	r.installed = content
	configMap := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: kube.Namespace, Name: recordName, ResourceVersion: r.version,
			// The API server gives no new version to a write that changes nothing.
			Annotations: map[string]string{formatAnnotation: recordFormat, writeAnnotation: rand.Text()},
		},
		Data: map[string]string{recordKey: string(text)},
	}
	return gate.Do("note what is installed in "+r.String(), func() error {
		if r.version == "" {
			configMap, err = r.configMaps.Create(ctx, configMap, metav1.CreateOptions{FieldManager: fieldManager})
		} else {
			configMap, err = r.configMaps.Update(ctx, configMap, metav1.UpdateOptions{FieldManager: fieldManager})
		}
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			return errOvertaken
		} else if err == nil {
			r.version = configMap.ResourceVersion
		}
		return err
	})
}
