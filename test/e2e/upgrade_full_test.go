//go:build e2efull

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// aptArgs are turnArgs for a node that has real packages, and so needs no command.
func aptArgs(command string, more ...string) []string {
	return append([]string{command, "--bundle", "bundle", "--yes"}, more...)
}

// oldClusterFromPackages is oldCluster on bare nodes, which get containerd and Kubernetes from apt:
// the first through host prepare, and the others by hand.
func oldClusterFromPackages(t testing.TB, names ...string) *lab.Lab {
	t.Helper()
	l := lab.New(t)
	for i, name := range names {
		node := l.BootSpec(t, lab.NodeSpec{Name: name, Bare: true})
		l.Workstation.Run(t, "scp", "/usr/bin/kubeadm-vsphere", name+":/usr/bin/")
		if i == 0 {
			node.Run(t, "kubeadm-vsphere", "host", "prepare", "--kubernetes-version", oldRelease, "--repository", lab.PackageRepository)
		} else {
			node.Prepare(t, oldRelease)
		}
	}
	joinOldCluster(t, l, names)
	return l
}

func TestAnUpgradeLosesNothingAndSurvivesInterruptionAndFailure(t *testing.T) {
	t.Parallel()
	l := oldClusterFromPackages(t, "cp-1", "w-1")
	controlPlane, worker := l.Node(t, "cp-1"), l.Node(t, "w-1")
	worker.Pipe(t, "containerLogMaxFiles: 9", "kubeadm-vsphere", "kubelet", "apply", "-f", "-", "--yes")
	worker.WriteFile(t, "/etc/default/kubelet", removedFlag)
	controlPlane.Sh(t, "echo 'podPidsLimit: 4321' >> /var/lib/kubelet/config.yaml")

	// Each step builds on the last, so one that stops short ends the scenario.
	step := func(name string, run func(t *testing.T)) {
		finished := false
		t.Run(name, func(t *testing.T) {
			run(t)
			finished = true
		})
		if !finished {
			t.FailNow()
		}
	}
	step("the plan names what would break or be lost, and nothing else", func(t *testing.T) {
		plan := runUpgrade(t, controlPlane.Machine, 1, "plan", "--to", newRelease)
		if got, want := plan.raised(), "control-plane-flag-removed ElasticIndexedJob; edit-will-be-lost podPidsLimit"; got != want {
			t.Errorf("on cp-1: got %q, want %q", got, want)
		}
		if want := []struct{ Name, Command string }{{"cp-1", "upgrade apply"}, {"w-1", "upgrade node"}}; !slices.Equal(plan.Nodes, want) {
			t.Errorf("the order is %v", plan.Nodes)
		}
		plan = runUpgrade(t, worker.Machine, 1, "plan", "--to", newRelease)
		if got, want := plan.raised(), "control-plane-flag-removed ElasticIndexedJob; kubelet-flag-removed --register-schedulable"; got != want {
			t.Errorf("on w-1: got %q, want %q", got, want)
		}
	})

	renderOnto(t, l, newRelease, strings.Replace(upgradePools, "maxPods: 66", "maxPods: 66, podPidsLimit: 4321", 1))
	step("a dry run and a worker that goes first change nothing", func(t *testing.T) {
		before := upgradeFootprint(t, controlPlane) + upgradeFootprint(t, worker)
		rehearsal := runUpgrade(t, controlPlane.Machine, 0, aptArgs("apply", "--dry-run")...)
		if !rehearsal.Changed || rehearsal.raised() != "" {
			t.Errorf("got %+v", rehearsal)
		}
		if early := runUpgrade(t, worker.Machine, 1, aptArgs("node")...); early.raised() != "version-skew w-1" {
			t.Errorf("got %+v", early)
		}
		if after := upgradeFootprint(t, controlPlane) + upgradeFootprint(t, worker); after != before {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
	})

	step("the control plane resumes after a kill in the middle of kubeadm", func(t *testing.T) {
		killed := controlPlane.Start(t, append([]string{"kubeadm-vsphere", "upgrade"}, aptArgs("apply")...)...)
		killed.WaitForOutput(t, `Preparing for "kube-scheduler" upgrade`)
		killed.Kill()
		t.Log(killed.Output())
		expectUpgradeLease(t, l, "cp-1")

		resumed := runUpgrade(t, controlPlane.Machine, 0, aptArgs("apply")...)
		if !resumed.Changed || !resumed.Verified || resumed.raised() != "" {
			t.Errorf("got %+v", resumed)
		}
		// The backup is still the one from before the first change.
		controlPlane.Run(t, "grep", "-q", "kube-apiserver:v"+oldRelease, resumed.Backup+"/files/etc/kubernetes/manifests/kube-apiserver.yaml")
		controlPlane.Run(t, "grep", "-q", "/registry/minions/w-1", resumed.Backup+"/etcd.db")
		expectField(t, l, "node/cp-1", "{.spec.unschedulable}", "")
		expectUpgradeLease(t, l, "")
		expectHeldAt(t, controlPlane, newRelease)
		if tag := providerTag(t, l); !strings.HasPrefix(tag, "v1.34.") {
			t.Errorf("the cloud provider is %s", tag)
		}
	})

	step("a worker says how to drain it", func(t *testing.T) {
		refused := runUpgrade(t, worker.Machine, 1, aptArgs("node")...)
		if refused.raised() != "drain-needed w-1" || !strings.Contains(refused.Findings[0].Fix, "kubectl drain w-1") {
			t.Errorf("got %+v", refused)
		}
		l.Kubectl(t, "drain", "w-1", "--ignore-daemonsets")
	})

	step("a failed upgrade says how to go back, and that works", func(t *testing.T) {
		const files = "cat /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env /etc/default/kubelet; " +
			"kubelet --version; kubeadm version"
		before := worker.Sh(t, files)
		// This package brings a flag with which its kubelet does not start.
		spoiling := lab.AptInstall(t) + `; [ "$PACKAGE" = kubeadm ] || echo KUBELET_EXTRA_ARGS=--no-such-flag > /etc/default/kubelet`
		failed := worker.Try(t, "kubeadm-vsphere", "upgrade", "node", "--bundle", "bundle", "--install-command", spoiling, "--yes")
		for _, text := range []string{
			"unknown flag: --no-such-flag", "kubeadm has finished", "kubeadm-vsphere upgrade restore /var/lib/kubeadm-vsphere/backups/",
		} {
			if failed.ExitCode != 3 || !strings.Contains(failed.Stderr, text) {
				t.Fatalf("want status 3 and %q, got %s", text, failed)
			}
		}
		runUpgrade(t, worker.Machine, 0, "restore", "--yes")
		if after := worker.Sh(t, files); after != before {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
		expectHeldAt(t, worker, oldRelease)
		l.RunPod(t, "after-restore", "w-1")
		expectField(t, l, "node/w-1", "{.status.nodeInfo.kubeletVersion}", "v"+oldRelease)
		l.Kubectl(t, "delete", "pod", "after-restore")
	})

	step("the worker then upgrades, and keeps the cordon that is not its own", func(t *testing.T) {
		if done := runUpgrade(t, worker.Machine, 0, aptArgs("node")...); !done.Verified || done.raised() != "" {
			t.Errorf("got %+v", done)
		}
		expectField(t, l, "node/w-1", "{.spec.unschedulable}", "true")
		expectHeldAt(t, worker, newRelease)
		l.Kubectl(t, "uncordon", "w-1")
	})

	step("a second run changes nothing", func(t *testing.T) {
		for node, command := range map[*lab.Node]string{controlPlane: "apply", worker: "node"} {
			before := upgradeFootprint(t, node)
			if again := runUpgrade(t, node.Machine, 0, aptArgs(command)...); again.Changed || upgradeFootprint(t, node) != before {
				t.Errorf("on %s: %+v", node.Name, again)
			}
		}
		const prepared = "Nothing was changed on cp-1.\n"
		if got := controlPlane.Run(t, "kubeadm-vsphere", "host", "prepare", "--bundle", "bundle"); got != prepared {
			t.Errorf("host prepare says %q", got)
		}
	})

	step("after another restart everything is still there", func(t *testing.T) {
		for node, want := range map[*lab.Node][]string{
			controlPlane: {`"maxPods":66`, `"podPidsLimit":4321`},
			worker:       {`"maxPods":77`, `"containerLogMaxFiles":9`, `"verbosity":1`},
		} {
			node.Run(t, "systemctl", "restart", "kubelet")
			// Only a kubelet that is up again starts a pod.
			l.RunPod(t, "on-"+node.Name, node.Name)
			l.WaitUntilReady(t, node.Name)
			expectOwnIdentity(t, l, node)
			expectField(t, l, "node/"+node.Name, "{.status.nodeInfo.kubeletVersion}", "v"+newRelease)
			configz := l.Kubectl(t, "get", "--raw", "/api/v1/nodes/"+node.Name+"/proxy/configz")
			for _, setting := range want {
				if !strings.Contains(configz, setting+",") {
					t.Errorf("the kubelet of %s lacks %s:\n%s", node.Name, setting, configz)
				}
			}
		}
		expectField(t, l, "pod/kube-apiserver-cp-1", "{.spec.containers[0].image}", "registry.k8s.io/kube-apiserver:v"+newRelease)
		expectField(t, l, "deployment/coredns", `{..tolerations[?(@.key=="`+lab.UninitializedTaint+`")].key}`, lab.UninitializedTaint)
		if next := runUpgrade(t, controlPlane.Machine, 0, "plan", "--to", newRelease, "--bundle", "bundle"); next.raised() != "" {
			t.Errorf("the plan still finds %s", next.raised())
		}
	})
}

// upgradeFootprint is all that an upgrade changes on a node.
func upgradeFootprint(t testing.TB, node *lab.Node) string {
	t.Helper()
	return node.Sh(t, `find /etc/kubernetes /etc/default/kubelet /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env \
  -type f -printf '%p %T@\n' | sort
ls -R /var/lib/kubeadm-vsphere; cat /etc/apt/sources.list.d/*; kubeadm version; systemctl show --property MainPID kubelet`)
}
