package join

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

type standInPuller struct{ pulled []string }

func (p *standInPuller) Pull(_ context.Context, image string) error {
	if image == "missing" {
		return errors.New("not found")
	}
	p.pulled = append(p.pulled, image)
	return nil
}

func TestPullNamesTheImageThatFails(t *testing.T) {
	setup, runtime := &NodeSetup{Local: &node.Local{Host: &host.Host{Gate: &change.Gate{}}}}, &standInPuller{}
	err := setup.Pull(t.Context(), runtime, []string{"pause", "missing", "kube-proxy"})
	if err == nil || !strings.Contains(err.Error(), "get the image missing: not found") || !slices.Equal(runtime.pulled, []string{"pause"}) {
		t.Errorf("it has pulled %v, and ended with %v", runtime.pulled, err)
	}
}

func TestNothingIsPulledWhereThePolicyIsNever(t *testing.T) {
	for policy, want := range map[string]bool{"Never": false, "IfNotPresent": true, `""`: true} {
		files := map[string][]byte{"join.yaml": []byte("nodeRegistration: {imagePullPolicy: " + policy + "}")}
		if got := (&NodeSetup{Local: &node.Local{Files: files}, Action: Join}).MayPull(); got != want {
			t.Errorf("%s: got %t", policy, got)
		}
	}
}
