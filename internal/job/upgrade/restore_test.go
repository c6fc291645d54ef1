package upgrade

import (
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/packages"
)

// backedUp is a control plane with a backup from 1.33.4.
func backedUp(t *testing.T) *host.Host {
	h, _ := hosttest.New(t, files{host.APIServerManifest: apiServerPod("v1.33.4", "")})
	_, err := backup.Take(t.Context(), h, backup.Request{
		Reason: backup.BeforeUpgrade, Kubernetes: "v1.33.4+vendor.1", Time: time.Now(), Paths: []string{host.KubernetesDir},
	})
	must(t, err)
	return h
}

func TestARestoreWarnsOfOneMinorBackAndRefusesMore(t *testing.T) {
	for manifest, want := range map[string]string{
		"{damaged":                  "",
		apiServerPod("v1.33.9", ""): "",
		apiServerPod("v1.34.3", ""): "warning version-skew kube-apiserver",
		apiServerPod("v1.35.0", ""): "error version-skew kube-apiserver",
	} {
		h := backedUp(t)
		hosttest.Write(t, h, files{host.APIServerManifest: manifest})
		restore, err := OpenRestore(t.Context(), packages.Installer{Host: h, Command: "install"}, "")
		must(t, err)
		expectFindings(t, restore.Check(), want)
	}
}

func TestAnUpgradeThatStoppedBeforeItsBackupIsNotUndoneWithAnEarlierOne(t *testing.T) {
	h := backedUp(t)
	h.Machine.(*hosttest.Machine).Programs = map[string]func([]string) (string, error){
		"kubeadm": func([]string) (string, error) { return "v1.35.0", nil },
		"kubelet": func([]string) (string, error) { return "Kubernetes v1.34.3", nil },
	}
	_, err := OpenRestore(t.Context(), packages.Installer{Host: h, Command: "install"}, "")
	if !diag.IsInput(err) || !strings.Contains(err.Error(), "name the one to restore") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestARestoreThatCouldNotFinishDoesNotBegin(t *testing.T) {
	h := backedUp(t)
	expectRefusal := func(command, dir, says string) {
		t.Helper()
		_, err := OpenRestore(t.Context(), packages.Installer{Host: h, Command: command}, dir)
		if !diag.IsInput(err) || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
	expectRefusal("", "", "kubeadm v1.33.4 is not installed")
	expectRefusal("install", "yesterday", "not a whole backup")
	// The backup that there is belongs to an earlier upgrade.
	must(t, journalState.Write(h, journal{To: "v1.35.0", Touched: true}))
	expectRefusal("install", "", "took no backup")
}
