package kubelet_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

func expectEdits(t *testing.T, line *kubelet.CommandLine, err error, want files) {
	t.Helper()
	must(t, err)
	got := files{}
	for _, file := range line.Edits() {
		got[file.Path] = string(file.Content)
	}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Errorf("the edits differ (-want +got):\n%s", difference)
	}
}

func TestAFlagIsRemovedFromEveryFileThatHoldsIt(t *testing.T) {
	line, err := load(t, files{
		host.KubeletFlagsEnv: `KUBELET_KUBEADM_ARGS="--max-pods=1 --v=2"`,
		extraArgs:            "# ours\nKUBELET_EXTRA_ARGS='--node-ip=192.0.2.1 --max-pods 2'\nOTHER=1\n",
	}).CommandLine.Without("max-pods")
	expectEdits(t, line, err, files{
		host.KubeletFlagsEnv: "KUBELET_KUBEADM_ARGS=\"--v=2\"\n",
		extraArgs:            "# ours\nKUBELET_EXTRA_ARGS='--node-ip=192.0.2.1'\nOTHER=1\n",
	})
}

func TestAFlagIsSetWhereItIsOrElseInKubeadmsFile(t *testing.T) {
	before := load(t, files{host.KubeletFlagsEnv: "# note\nKUBELET_KUBEADM_ARGS=--v 2\n", extraArgs: flags("--node-ip 192.0.2.1")}).CommandLine
	line, err := before.With("node-ip", "192.0.2.2")
	expectEdits(t, line, err, files{extraArgs: flags("--node-ip=192.0.2.2")})
	line, err = before.With("cloud-provider", "external")
	expectEdits(t, line, err, files{host.KubeletFlagsEnv: "KUBELET_KUBEADM_ARGS=\"--v=2 --cloud-provider=external\"\n"})
}

func TestAnEditThatWouldNotHoldIsRefused(t *testing.T) {
	_, err := load(t, nil).CommandLine.With("node-labels", "a=b --anonymous-auth")
	expectError(t, err, "would need quotes")
	_, err = load(t, files{kubelettest.UnitFile: "[Service]\nExecStart=/usr/bin/kubelet"}).CommandLine.With("v", "2")
	expectError(t, err, "does not take its flags from")
	_, err = load(t, files{host.KubeletFlagsEnv: "HTTP_PROXY=x\n"}).CommandLine.With("v", "2")
	expectError(t, err, "also sets HTTP_PROXY")
}

func TestADryRunDoesNotPrintAnEnvironmentFile(t *testing.T) {
	node := copyOf(t, kubelettest.Files(files{extraArgs: "HTTPS_PROXY=http://u:hunter2@proxy\n" + flags("--v=2")}))
	var report strings.Builder
	node.Gate = &change.Gate{DryRun: true, Report: &report}
	line, err := kubelet.LoadCommandLine(node)
	must(t, err)
	line, err = line.Without("v")
	must(t, err)
	must(t, line.Write())
	if got := report.String(); !strings.Contains(got, extraArgs) || strings.Contains(got, "hunter2") {
		t.Errorf("the dry run says %q", got)
	}
}
