package clusterlock

import (
	"errors"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
)

const (
	leaseWithoutFormat = `
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: kubeadm-vsphere-upgrade, namespace: kube-system, creationTimestamp: "2026-01-02T03:04:05Z"}
spec: {holderIdentity: cp-2}
`
	leaseOfFormat1 = `
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: kubeadm-vsphere-upgrade
  namespace: kube-system
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations:
    kubeadm-vsphere.dev/format: "1"
    kubeadm-vsphere.dev/holder: '{"command":"remove w-3","machine":"desk","user":"ann","since":"2026-01-02T03:04:05Z"}'
spec: {holderIdentity: remove w-3 x7k2m9qd, leaseDurationSeconds: 15, renewTime: "2026-01-02T03:05:00.000000Z"}
`
	markOfFormat1 = `{"version":1,"command":"upgrade","machine":"w-1.example","user":"ann","since":"2026-01-02T03:04:05Z"}`
)

var sampleTime = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readSample(t *testing.T, text string) (Holder, error) {
	t.Helper()
	var lease coordinationv1.Lease
	must(t, yaml.UnmarshalStrict([]byte(text), &lease))
	if lease.Namespace != leaseNamespace || lease.Name != leaseName {
		t.Errorf("the lock is now %s", leasePlace)
	}
	return leaseHolder(&lease)
}

func TestReleasedLeasesAreRead(t *testing.T) {
	for text, want := range map[string]Holder{
		leaseWithoutFormat: {Command: "upgrade", Node: "cp-2", Since: sampleTime},
		leaseOfFormat1:     {Command: "remove w-3", Machine: "desk", User: "ann", Since: sampleTime},
	} {
		if got, err := readSample(t, text); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestANewerOrDamagedLeaseIsRefused(t *testing.T) {
	_, err := readSample(t, strings.Replace(leaseOfFormat1, `format: "1"`, `format: "2"`, 1))
	if !errors.Is(err, format.ErrNewer) {
		t.Errorf("newer: got %v", err)
	}
	_, err = readSample(t, strings.Replace(leaseOfFormat1, `{"command"`, "", 1))
	if err == nil || !strings.Contains(err.Error(), "kubectl -n kube-system delete lease kubeadm-vsphere-upgrade") {
		t.Errorf("damaged: got %v", err)
	}
}

func TestAReleasedMarkIsReadAndAnyOtherStillCounts(t *testing.T) {
	bare := Holder{Command: "upgrade", Node: "w-1", Worker: true}
	for text, want := range map[string]Holder{
		markOfFormat1:                {Command: "upgrade", Node: "w-1", Worker: true, Machine: "w-1.example", User: "ann", Since: sampleTime},
		`{"version":2,"user":"ann"}`: bare,
		"damaged":                    bare,
	} {
		meta := metav1.ObjectMeta{Name: "w-1", Annotations: map[string]string{"kubeadm-vsphere.dev/upgrading": text}}
		if got := markHolder(&corev1.Node{ObjectMeta: meta}); got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}
