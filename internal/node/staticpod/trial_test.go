package staticpod

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod/staticpodtest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

const policy = "/etc/kubernetes/policy.yaml"

func apiServer(more string, flags ...string) kubelet.File {
	return kubelet.File{Path: host.APIServerManifest, Content: fmt.Appendf(nil,
		"{metadata: {name: kube-apiserver, namespace: kube-system}, spec: {containers: [{name: kube-apiserver, image: a, %s command: [%s]}]}}",
		more, strings.Join(append([]string{"kube-apiserver"}, flags...), ", "))}
}

// newTrial has a node whose API server does not start with --bad.
func newTrial(t *testing.T) (Trial, *staticpodtest.Runtime) {
	node, machine := hosttest.New(t, map[string]string{
		host.APIServerManifest: string(apiServer("").Content), policy: "old", "/usr/local/bin/kubeadm-vsphere": "",
	})
	machine.Programs["systemctl"] = func([]string) (string, error) { return "", nil }
	machine.Programs["kubeadm-vsphere"] = func([]string) (string, error) { return "Usage: kubeadm-vsphere control-plane rollback", nil }
	runtime := staticpodtest.New(t, node)
	runtime.Crash = func(pod *corev1.Pod) string {
		if words := strings.Join(pod.Spec.Containers[0].Command, " "); strings.Contains(words, "--bad") {
			return "2026-01-01T00:00:00Z stderr F Error: cannot start as " + words + "\n2026-01-01T00:00:00Z stderr F Usage: a long text\n"
		}
		return ""
	}
	return Trial{Host: node, Node: "cp-1", Progress: term.NewProgress(nil), Runtime: runtime, Settle: time.Nanosecond}, runtime
}

func changeTo(manifest kubelet.File) Change {
	return Change{
		Files: []kubelet.File{{Path: policy, Content: []byte("new")}, {Path: "/etc/kubernetes/more", Content: []byte("new")}},
		Pods:  []kubelet.File{manifest},
	}
}

func state(t *testing.T, trial Trial) map[string]string {
	files := hosttest.Files(t, trial.Host, host.KubernetesDir)
	maps.Copy(files, hosttest.Files(t, trial.Host, host.StateDir))
	return files
}

func expectUndone(t *testing.T, trial Trial, change Change, says string) {
	t.Helper()
	before := state(t, trial)
	err := trial.Run(t.Context(), change)
	if undone, ok := errors.AsType[*UndoneError](err); !ok || undone.Restore != nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want it undone for %q", err, says)
	}
	if diff := cmp.Diff(before, state(t, trial)); diff != "" {
		t.Error(diff)
	}
}

func TestAGoodChangeStandsAndLeavesNoJournal(t *testing.T) {
	trial, _ := newTrial(t)
	wanted := apiServer("", "--v=2")
	if err := trial.Run(t.Context(), changeTo(wanted)); err != nil {
		t.Fatal(err)
	}
	if files := state(t, trial); files[policy] != "new" || !Has(trial.Host, host.APIServerManifest, wanted.Content) || UnderWay(trial.Host) {
		t.Errorf("the node has %v", files)
	}
	unit, _ := trial.Host.ReadFile(GuardUnitFile)
	if !strings.Contains(string(unit), "ExecStart=/usr/local/bin/kubeadm-vsphere control-plane rollback\n") {
		t.Errorf("the guard is %s", unit)
	}
}

func TestAComponentThatKeepsExitingIsUndoneWithItsOwnErrorAndNoSecret(t *testing.T) {
	trial, _ := newTrial(t)
	expectUndone(t, trial, changeTo(apiServer("", "--bad", "--oidc-client-secret=hunter2")),
		"kube-apiserver keeps exiting, with status 1. It says:\n  Error: cannot start as kube-apiserver --bad --oidc-client-secret=[redacted]\n")
}

func TestAFailedProofUndoesTheChange(t *testing.T) {
	trial, _ := newTrial(t)
	change := changeTo(apiServer("", "--v=2"))
	change.Prove = func(context.Context) error { return errors.New("nobody leads") }
	expectUndone(t, trial, change, "nobody leads")
}

func TestAComponentThatRefusesTheKubeletsProbesIsUndone(t *testing.T) {
	trial, _ := newTrial(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/livez" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	address, _ := url.Parse(server.URL)
	const probe = "{httpGet: {host: 127.0.0.1, port: probe-port, scheme: HTTPS, path: /%s}}"
	probes := fmt.Sprintf("ports: [{name: probe-port, containerPort: %s}], readinessProbe: "+probe+",", address.Port(), "readyz")
	if err := trial.Run(t.Context(), Change{Pods: []kubelet.File{apiServer(probes)}}); err != nil {
		t.Fatal(err)
	}
	expectUndone(t, trial, changeTo(apiServer(probes+fmt.Sprintf(" livenessProbe: "+probe+",", "livez"))), "refuses the kubelet's probes")
}

func TestAMissingImageChangesNothing(t *testing.T) {
	trial, runtime := newTrial(t)
	runtime.Missing = []string{"a"}
	before := state(t, trial)
	if err := trial.Run(t.Context(), changeTo(apiServer(""))); err == nil || !strings.Contains(err.Error(), "get the image a") {
		t.Errorf("got %v", err)
	}
	if diff := cmp.Diff(before, state(t, trial)); diff != "" {
		t.Error(diff)
	}
}

func TestAChangeThatIsCutOffAtAnyStepIsUndoneByTheNextRun(t *testing.T) {
	cut := errors.New("the power is cut")
	for steps := 0; ; steps++ {
		trial, _ := newTrial(t)
		before, left := state(t, trial), steps
		trial.Host.Gate.Before = func(string) error {
			left--
			if left < 0 {
				return cut
			}
			return nil
		}
		if err := trial.Run(t.Context(), changeTo(apiServer("", "--v=2"))); err == nil {
			if steps < 10 {
				t.Errorf("it has only %d steps", steps)
			}
			return
		}
		trial.Host.Gate.Before, trial.Node = nil, ""
		if _, err := trial.UndoPending(t.Context()); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(before, state(t, trial)); diff != "" {
			t.Fatalf("cut after %d steps: %s", steps, diff)
		}
	}
}

func TestAChangeAndAnUpgradeKeepEachOtherOut(t *testing.T) {
	trial, _ := newTrial(t)
	client, err := kube.ForConfig(apistandin.Start(t).Config)
	if err != nil {
		t.Fatal(err)
	}
	if err := trial.LockCluster(t.Context(), client, "control-plane apply"); err != nil {
		t.Fatal(err)
	}
	for _, other := range []clusterlock.Holder{
		clusterlock.ForUpgrade("cp-1", false), clusterlock.ForChange("cp-2", "control-plane apply"), clusterlock.ForRollout(),
	} {
		findings, err := clusterlock.Check(t.Context(), client, other)
		if err != nil || len(findings) != 1 || findings[0].Check != "cluster-locked" || findings[0].Subject != "control-plane apply" {
			t.Errorf("%+v is told %v, %v", other, findings, err)
		}
	}
	if err := trial.UnlockCluster(t.Context(), client); err != nil || UnderWay(trial.Host) {
		t.Fatalf("%v, and under way is %t", err, UnderWay(trial.Host))
	}

	if err := clusterlock.BeginUpgrade(t.Context(), client, trial.Host.Gate, clusterlock.ForUpgrade("cp-1", false)); err != nil {
		t.Fatal(err)
	}
	if err := trial.LockCluster(t.Context(), client, "control-plane apply"); !clusterlock.IsRefusal(err) || UnderWay(trial.Host) {
		t.Errorf("got %v, and under way is %t", err, UnderWay(trial.Host))
	}
}
