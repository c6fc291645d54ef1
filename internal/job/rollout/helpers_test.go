package rollout

import (
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// clusterFile returns a cluster.yaml with kubelet settings for all nodes and for the workers.
func clusterFile(all, workers string) string {
	return `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: lab
kubernetesVersion: v1.34.3
vcenters: [{server: vc.example.com, folders: [/dc1/vm/lab]}]
controlPlane: {endpoint: 192.0.2.11}
dynamicKubeletConfig: true
kubelet: {` + all + `}
pools:
  - {name: cp, role: control-plane, vms: ["cp-*"]}
  - {name: w, vms: ["w-*"], kubelet: {` + workers + `}}
`
}

func parse(t *testing.T, text string) *bootstrap.Cluster {
	t.Helper()
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(text))
	must(t, err)
	return cluster
}

func target(t *testing.T, text string, options Options) *Target {
	t.Helper()
	options.MaxUnavailable = max(options.MaxUnavailable, 1)
	if options.NodeTimeout == 0 {
		options.NodeTimeout = 5 * time.Minute
	}
	target, err := NewTarget(parse(t, text), options)
	must(t, err)
	return target
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("the error is %v, want one that says %q", err, says)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}
