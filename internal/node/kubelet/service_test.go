package kubelet_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

func TestOneGoodAnswerDoesNotMakeAKubeletHealthy(t *testing.T) {
	k := kubelettest.Start(t, nil)
	k.Behave(kubelettest.Behaviour{Crash: func(kubelet.Fields) string { return "bad checkpoint" }})
	expectError(t, k.Restart(t.Context()), `the kubelet exited: "command failed" err="bad checkpoint"`)

	k.Behave(kubelettest.Behaviour{})
	must(t, k.Restart(t.Context()))
	if !slices.Contains(k.Machine.Ran(), "systemctl reset-failed kubelet.service") {
		t.Errorf("the failed unit was not reset: %q", k.Machine.Ran())
	}
}

func TestAKubeletThatNeverAnswersWellIsGivenUpOn(t *testing.T) {
	k := kubelettest.Start(t, nil)
	k.Timeout = 50 * time.Millisecond
	k.Behave(kubelettest.Behaviour{HealthzStatus: http.StatusInternalServerError})
	expectError(t, k.Restart(t.Context()), "is not healthy after 50ms (it answers 500")
}

func TestAKubeletDoesNotSettleWhileItsContainerManagerMayStillFail(t *testing.T) {
	k := kubelettest.Start(t, files{host.KubeletDir + "/device-plugins/kubelet.sock": ""})
	k.Timeout = 300 * time.Millisecond
	started := time.Now()
	must(t, k.Restart(t.Context()))
	if took := time.Since(started); took < k.Timeout {
		t.Errorf("with the earlier process's socket still there, the kubelet settled in %s", took)
	}
}

const agentUnitFile = "/etc/systemd/system/kubeadm-vsphere-agent.service"

func TestTheAgentsUnitNamesTheInstalledProgram(t *testing.T) {
	k := kubelettest.Start(t, files{"/usr/local/bin/kubeadm-vsphere": ""})
	must(t, kubelet.InstallAgent(t.Context(), k.Host))
	unit := hosttest.Files(t, k.Host, "/etc/systemd")[agentUnitFile]
	if !strings.Contains(unit, "\nExecStart=/usr/local/bin/kubeadm-vsphere kubelet agent\n") {
		t.Errorf("the unit is %q", unit)
	}
	if ran := k.Machine.Ran(); !slices.Contains(ran, "systemctl enable --now kubeadm-vsphere-agent.service") {
		t.Errorf("the commands were %q", ran)
	}
}

func TestNoUnitRunsAProgramFromAFolderThatAnyoneCanWriteTo(t *testing.T) {
	program, err := os.Executable()
	must(t, err)
	k := kubelettest.Start(t, files{program: ""})
	must(t, os.Chmod(filepath.Join(k.Host.Root, filepath.Dir(program)), os.ModeSticky|0o777))
	expectError(t, kubelet.InstallAgent(t.Context(), k.Host),
		"any user can write to "+filepath.Dir(program)+"\n  fix: install this program as /usr/local/bin/kubeadm-vsphere")
	if k.Host.Exists(agentUnitFile) {
		t.Error("the unit is written")
	}
}
