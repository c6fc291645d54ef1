package kubelet_test

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

const (
	head      = kubelettest.Head
	extraArgs = kubelettest.ExtraArgs
)

type files = map[string]string

func flags(text string) string { return "KUBELET_EXTRA_ARGS=" + text + "\n" }

// copyOf returns the copy of a node that has exactly those files.
func copyOf(t *testing.T, all files) *host.Host {
	t.Helper()
	node, _ := hosttest.New(t, all)
	node.Machine = nil
	return node
}

func load(t *testing.T, others files) *kubelet.Config {
	t.Helper()
	config, err := kubelet.Load(copyOf(t, kubelettest.Files(others)))
	must(t, err)
	return config
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(diag.Describe(err), says) {
		t.Errorf("the error is %v, want one that says %q", err, says)
	}
}

// expectFinding wants one finding alone, or none if check is empty.
func expectFinding(t *testing.T, findings bootstrap.Findings, check, says string) {
	t.Helper()
	if check == "" && len(findings) == 0 {
		return
	}
	if len(findings) != 1 || findings[0].Check != check ||
		!strings.Contains(findings[0].Subject+" "+findings[0].Message+"; "+findings[0].Fix, says) {
		t.Errorf("the findings are %+v, want only %s with %q", findings, check, says)
	}
}
