package phases

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiversion "k8s.io/apimachinery/pkg/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestAJoinByTokenRunsKubeadmOnceHoweverOftenItIsRun(t *testing.T) {
	s := newSite(t, "")
	vm := s.boot("w-1")
	for i, run := range []NodeRun{s.byToken(), s.byToken(), {Endpoint: s.endpoint}, {Options: Options{Bundle: s.bundle}}} {
		result, err := s.run(vm, Join(), run)
		s.must(err)
		if result.Node != "w-1" || result.Changed != (i == 0) || !result.Joined || !result.Verified {
			t.Errorf("run %d gives %+v", i+1, result)
		}
	}
	if want := []string{"kubeadm join --config /run/kubeadm-vsphere/join.yaml"}; !slices.Equal(vm.Ran(), want) {
		t.Errorf("ran %q", vm.Ran())
	}
	s.expectNoToken(vm)
}

func TestAJoinThatFailsAtAnyStepFinishesOnASecondRun(t *testing.T) {
	s := newSite(t, "dynamicKubeletConfig: true\n")
	undisturbed, steps := s.boot("w-1"), 0
	undisturbed.Gate.Before = func(string) error { steps++; return nil }
	_, err := s.run(undisturbed, Join(), s.byToken())
	s.must(err)
	want := hosttest.Files(t, undisturbed.Host, "/etc")

	for failing := range steps {
		vm, step, failed := s.boot("w-1"), 0, ""
		// Every later step fails too, as if the process had been killed.
		vm.Gate.Before = func(name string) error {
			step++
			if step <= failing {
				return nil
			}
			failed += name + "; "
			return syscall.ENOSPC
		}
		if _, err := s.run(vm, Join(), s.byToken()); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("failing at %sthe error is %v", failed, err)
		}
		vm.Gate.Before = nil
		result, err := s.run(vm, Join(), s.byToken())
		if got := hosttest.Files(t, vm.Host, "/etc"); err != nil || !result.Verified || !maps.Equal(got, want) {
			t.Errorf("after failing at %sthe second run gives %v and the files %v", failed, err, slices.Sorted(maps.Keys(got)))
		}
		s.expectNoToken(vm)
	}
}

func TestADryRunOnANodeShowsFilesAndCommandsAndChangesNothing(t *testing.T) {
	s := newSite(t, "dynamicKubeletConfig: true\n")
	vm := s.boot("w-1")
	var report strings.Builder
	vm.Gate.DryRun, vm.Gate.Report = true, &report
	before := hosttest.Files(t, vm.Host, "/")

	result, err := s.run(vm, Join(), s.byToken())
	s.must(err)
	for _, want := range []string{
		"/etc/kubernetes/vsphere/join.yaml\n",
		`value: "192.0.2.21"`,
		"would run kubeadm join",
		"enable --now kubeadm-vsphere-agent.service",
	} {
		if !strings.Contains(report.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &report)
		}
	}
	if !result.Changed || result.Joined || strings.Contains(report.String(), siteToken) || len(vm.Ran()) > 0 ||
		!maps.Equal(before, hosttest.Files(t, vm.Host, "/")) {
		t.Errorf("%+v; ran %v; reported:\n%s", result, vm.Ran(), &report)
	}
}

func TestARefusalComesBeforeKubeadm(t *testing.T) {
	skipping := func(workflow Workflow[*NodeRun]) Workflow[*NodeRun] {
		shorter, _ := workflow.Skip("preflight")
		return shorter
	}
	nameTaken := func(s *site, _ *NodeRun) {
		s.register("w-1", "vsphere://42010203-0405-0607-0809-0a0b0c0d0e99", "192.0.2.99")
	}
	fromBundle := func(s *site, r *NodeRun) { *r = NodeRun{Options: Options{Bundle: s.bundle}} }
	t.Setenv("VSPHERE_USER", "k8s@vsphere.local")
	t.Setenv("VSPHERE_PASSWORD", "secret")

	for when, test := range map[string]struct {
		vm       string
		workflow Workflow[*NodeRun]
		arrange  func(*site, *NodeRun)
		want     string
	}{
		"init behind a served endpoint": {"cp-1", Init(), fromBundle, "cluster-exists"},
		"and with no preflight":         {"cp-1", skipping(Init()), fromBundle, "cluster-exists"},
		"init on a worker":              {"w-1", Init(), fromBundle, "node-mismatch"},
		"another VM's name":             {"w-1", Join(), nameTaken, "node-name-taken"},
		"also with no preflight":        {"w-1", skipping(Join()), nameTaken, "node-name-taken"},
		"also for prepare":              {"w-1", Prepare(), nameTaken, "node-name-taken"},
		"another pool":                  {"w-1", Join(), func(_ *site, r *NodeRun) { r.Pool = "control-plane" }, "node-mismatch"},
		"--control-plane on a worker":   {"w-1", Join(), func(_ *site, r *NodeRun) { r.ControlPlane = true }, "node-mismatch"},
		"no token":                      {"w-1", Join(), fromBundle, "joining needs a token"},
		"no certificate key":            {"cp-1", Join(), func(*site, *NodeRun) {}, "needs --certificate-key"},
		"an unlisted VM":                {"stranger", Join(), func(_ *site, r *NodeRun) { r.Pool = "workers" }, "vm-unknown"},
		"another cluster's bundle": {
			"w-1",
			Join(),
			func(s *site, r *NodeRun) { r.Bundle, r.Endpoint = s.bundle, "127.0.0.1:1" },
			"the plan is for the cluster at",
		},
		"a firm check that is ignored": {"w-1", Join(), func(s *site, r *NodeRun) {
			nameTaken(s, r)
			r.IgnoreChecks = []string{"node-name-taken"}
		}, "node-name-taken"},
		"a bundle from before an upgrade": {"w-1", Join(), func(s *site, r *NodeRun) {
			r.Bundle = s.bundle
			s.answers.Store("/version", apiversion.Info{GitVersion: "v1.35.0"})
		}, "version-skew"},
	} {
		s := newSite(t, "")
		vm, run := s.boot(test.vm), s.byToken()
		test.arrange(s, &run)
		_, err := s.run(vm, test.workflow, run)
		got := fmt.Sprint(err)
		if refusal, ok := errors.AsType[*bootstrap.Refusal](err); ok {
			got = refusal.Findings[0].Check
		}
		wrote, mayWrite := vm.Exists(host.KubernetesDir), !slices.Contains(test.workflow.Names(), "preflight")
		if !strings.Contains(got, test.want) || len(vm.Ran()) > 0 || wrote && !mayWrite {
			t.Errorf("%s: got %s, want %s; ran %v; wrote files: %v", when, got, test.want, vm.Ran(), wrote)
		}
	}
}

func TestInitWithoutAnAccountStopsBeforeKubeadm(t *testing.T) {
	for _, name := range []string{"VSPHERE_USER", "VSPHERE_USERNAME", "GOVC_USERNAME", "VSPHERE_PASSWORD", "GOVC_PASSWORD"} {
		t.Setenv(name, "")
	}
	s := newSite(t, "")
	s.answers.Clear()
	vm := s.boot("cp-1")
	_, err := s.run(vm, Init(), NodeRun{Options: Options{Bundle: s.bundle}})
	if !strings.Contains(fmt.Sprint(err), "--secrets") || vm.Exists(host.NodeDir) {
		t.Errorf("the error is %v", err)
	}
}

func TestASecondRunOnANodeIsLockedOut(t *testing.T) {
	s := newSite(t, "")
	vm := s.boot("w-1")
	unlock, err := vm.Flock("kubelet apply")
	s.must(err)
	defer unlock()
	if _, err := s.run(vm, Join(), s.byToken()); !errors.Is(err, host.ErrLocked) || vm.Exists(host.NodeDir) {
		t.Errorf("the error is %v", err)
	}
}

func TestPrepareLeavesTheTokenOnlyUntilKubeadmHasRun(t *testing.T) {
	s := newSite(t, "")
	vm := s.boot("w-1")
	result, err := s.run(vm, Prepare(), s.byToken())
	s.must(err)
	completed := hosttest.Files(t, vm.Host, "/run")["/run/kubeadm-vsphere/join.yaml"]
	if !strings.Contains(result.Command, "kubeadm join --config /run/kubeadm-vsphere/join.yaml") || !strings.Contains(completed, siteToken) ||
		len(vm.Ran()) > 0 {
		t.Errorf("%+v; ran %v; the file holds:\n%s", result, vm.Ran(), completed)
	}

	_, _ = vm.Programs["kubeadm"]([]string{"join"})
	if result, err = s.run(vm, Prepare(), s.byToken()); err != nil || result.Command != "" || !result.Joined {
		t.Errorf("after kubeadm: %+v, %v", result, err)
	}
	s.expectNoToken(vm)
}

func TestTheKubeadmPhaseAloneNeedsThisVMsFiles(t *testing.T) {
	s := newSite(t, "")
	write, err := Join().Only("write")
	s.must(err)
	origin := s.boot("cp-1")
	_, err = s.run(origin, write, s.byToken())
	s.must(err)

	alone, err := Join().Only("kubeadm")
	s.must(err)
	for when, files := range map[string]map[string]string{
		"with no files": nil, "on a clone of cp-1": hosttest.Files(t, origin.Host, host.NodeDir),
	} {
		vm := s.boot("w-1")
		hosttest.Write(t, vm.Host, files)
		if _, err := s.run(vm, alone, s.byToken()); !strings.Contains(fmt.Sprint(err), "run the write phase first") || len(vm.Ran()) > 0 {
			t.Errorf("%s the error is %v", when, err)
		}
	}
}

func TestARunThatWasResetDoesNotHauntAPlainKubeadm(t *testing.T) {
	s := newSite(t, "")
	vm, run := s.boot("cp-1"), s.byToken()
	run.CertificateKey = bootstrap.Secret(strings.Repeat("0", 64))
	kubeadm := vm.Programs["kubeadm"]
	vm.Programs["kubeadm"] = func(args []string) (string, error) {
		if args[0] == "version" {
			return kubeadm(args)
		}
		return "", errors.New("exit status 1") // and, as after kubeadm reset, none of its files are left
	}
	if _, err := s.run(vm, Join(), run); !strings.Contains(fmt.Sprint(err), "exit status 1") {
		t.Fatalf("the error is %v", err)
	}

	_, err := s.run(vm, Prepare(), run)
	s.must(err)
	_, _ = kubeadm([]string{"join"})
	if result, err := s.run(vm, Join(), NodeRun{Endpoint: s.endpoint}); err != nil || result.Changed || !result.Verified {
		t.Errorf("after the user's own kubeadm: %+v, %v", result, err)
	}
}

func TestInitLeavesTheAddonsAloneOnceTheyHaveInitialisedAnyNode(t *testing.T) {
	s := newSite(t, "")
	vm := s.boot("cp-1")
	_, _ = vm.Programs["kubeadm"]([]string{"init"})
	tainted := corev1.Node{
		Spec: corev1.NodeSpec{ProviderID: "vsphere://1", Taints: []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized"}}},
	}
	s.answers.Store("/api/v1/nodes/cp-1", tainted)
	s.answers.Store("/readyz", "ok")
	alone, err := Init().Only("addons")
	s.must(err)

	// To install the addons, it would first read that file.
	run := NodeRun{Options: Options{Bundle: s.bundle}, SecretsFile: "absent.yaml"}
	for _, test := range []struct {
		when   string
		others []corev1.Node
		want   string
	}{
		{"another Node is initialised", []corev1.Node{{Spec: corev1.NodeSpec{ProviderID: "vsphere://2"}}}, "<nil>"},
		{"the only other Node has no provider", []corev1.Node{{}}, "absent.yaml"},
		{"the Nodes cannot be read", nil, "list the Nodes"},
	} {
		s.answers.Delete("/api/v1/nodes")
		if test.others != nil {
			s.answers.Store("/api/v1/nodes", corev1.NodeList{Items: append(test.others, tainted)})
		}
		if _, err := s.run(vm, alone, run); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("when %s: got %v, want %s", test.when, err, test.want)
		}
	}
}

func TestANodeGetsTheUnitsThatTheClusterAsksOfItsRole(t *testing.T) {
	const agent, watch = "/etc/systemd/system/kubeadm-vsphere-agent.service", "/etc/systemd/system/kubeadm-vsphere-recover.service"
	for _, test := range []struct {
		config, vm string
		want       []string
	}{
		{"", "cp-1", nil},
		{"recoverWatch: true\n", "w-1", nil},
		{"recoverWatch: true\ndynamicKubeletConfig: true\n", "cp-1", []string{agent, watch, watch + ".d/50-from-cluster.conf"}},
	} {
		s := newSite(t, test.config)
		vm, run := s.boot(test.vm), s.byToken()
		run.CertificateKey = bootstrap.Secret(strings.Repeat("0", 64))
		_, err := s.run(vm, Join(), run)
		s.must(err)
		if got := slices.Sorted(maps.Keys(hosttest.Files(t, vm.Host, "/etc/systemd"))); !slices.Equal(got, test.want) {
			t.Errorf("with %q, %s has %v", test.config, test.vm, got)
		}
	}
}

func TestAKubeletThatWouldNotStartAtBootIsEnabled(t *testing.T) {
	for state, want := range map[string]bool{"disabled": true, "enabled-runtime": true, "enabled": false, "static": false} {
		s := newSite(t, "")
		vm := s.boot("w-1")
		vm.Programs["systemctl"] = func([]string) (string, error) { return "UnitFileState=" + state, nil }
		_, err := s.run(vm, Join(), s.byToken())
		s.must(err)
		if slices.Contains(vm.Ran(), "systemctl enable kubelet.service") != want {
			t.Errorf("with a kubelet that is %s, it ran %q", state, vm.Ran())
		}
	}
}

func TestTakingTheNodesLockUndoesAKubeletChangeThatWasCutOff(t *testing.T) {
	s := newSite(t, "")
	vm := s.boot("w-1")
	const journal = host.StateDir + "/kubelet.json"
	hosttest.Write(t, vm.Host, map[string]string{
		host.LocalDropIn: "maxPods: 1\n",
		journal: `{"version": 1, "state": {"pending": {"edits": [{"before": {"path": "` + host.LocalDropIn + `", "absent": true},
			"after": {"path": "` + host.LocalDropIn + `", "content": "bWF4UG9kczogMQo="}}]}}}`,
	})
	_, err := s.run(vm, Join(), s.byToken())
	s.must(err)
	if state, _ := vm.ReadFile(journal); vm.Exists(host.LocalDropIn) || strings.Contains(string(state), "pending") {
		t.Errorf("the change that was never confirmed is still there: %s", state)
	}
}
