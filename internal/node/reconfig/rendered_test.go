package reconfig

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

func (n node) planRendered(cluster, pool string, options Options) *Plan {
	n.t.Helper()
	plan, err := PlanRendered(n.baseline(), Rendered{
		Cluster: []byte(head + cluster), DropIn: []byte(head + pool), Services: netip.MustParsePrefix("10.96.0.0/12"), Resolved: true,
	}, options)
	must(n.t, err)
	return plan
}

func (n node) expectSettled(cluster, pool string) {
	n.t.Helper()
	if plan := n.planRendered(cluster, pool, Options{}); len(plan.Differences)+len(plan.Files) > 0 || plan.Restart {
		n.t.Errorf("left to do: %v in %v, restart %v", plan.Differences, plan.Files, plan.Restart)
	}
}

func TestABundleGivesTheSettingsOfANewNode(t *testing.T) {
	const revision = "# Revision kubelet-w-1\n"
	noFolder := files{host.KubeletFlagsEnv: `KUBELET_KUBEADM_ARGS=""` + "\n", host.KubeletConfig: head + "maxPods: 150\n"}
	for name, c := range map[string]struct {
		node                       files
		release                    string
		cluster, pool, differences string
		// holds gives text that a file must have afterwards.
		holds files
	}{
		"new settings": {
			cluster: "maxPods: 150\n", pool: "podsPerCore: 9\n", differences: "maxPods 110>150, podsPerCore unset>9",
			holds: files{host.PoolDropIn: head + "podsPerCore: 9\n", host.KubeletConfig: "maxPods: 150"},
		},
		"removed settings": {
			node: files{
				host.KubeletConfig: head + "maxPods: 150\nresolvConf: /etc/pods.conf\nevictionHard: {memory.available: 100Mi}\n",
				host.PoolDropIn:    head + "podsPerCore: 9\n",
			},
			differences: "evictionHard.imagefs.available unset>15%, evictionHard.imagefs.inodesFree unset>5%, " +
				"evictionHard.nodefs.available unset>10%, evictionHard.nodefs.inodesFree unset>5%, maxPods 150>110, podsPerCore 9>unset, " +
				"resolvConf /etc/pods.conf>/run/systemd/resolve/resolv.conf",
		},
		"a kubelet whose drop-ins remove nothing": {
			release: "v1.31.4", node: files{host.KubeletConfig: head + "kubeReserved: {memory: 1Gi}\n"}, cluster: "resolvConf: /etc/pods.conf\n",
			differences: "kubeReserved.memory 1Gi>unset, resolvConf /etc/resolv.conf>/etc/pods.conf",
		},
		"a gate that is turned off": {pool: "featureGates: {KubeletPSI: false}\n", differences: "featureGates.KubeletPSI unset>false"},
		"the node's own exception": {
			node: files{host.LocalDropIn: head + "maxPods: 90\n"}, pool: "maxPods: 150\npodsPerCore: 9\n", differences: "podsPerCore unset>9",
		},
		"an earlier rollout": {
			node: files{host.RolloutDropIn: revision + head + "maxPods: 140\npodsPerCore: 9\n"}, pool: "maxPods: 150\n",
			differences: "maxPods 140>150, podsPerCore 9>unset", holds: files{host.RolloutDropIn: revision + overruledNote + head},
		},
		"a rollout that agrees": {
			node: files{host.RolloutDropIn: revision + head + "maxPods: 150\n"}, cluster: "seccompDefault: true\n", pool: "maxPods: 150\n",
			differences: "seccompDefault false>true", holds: files{host.RolloutDropIn: "maxPods: 150", host.PoolDropIn: "maxPods: 150"},
		},
		"no drop-in folder": {
			node: noFolder, pool: "maxPods: 160\n", differences: "maxPods 150>160",
			holds: files{host.KubeletFlagsEnv: "--config-dir=" + host.DropInDir},
		},
		"no drop-in folder, and no need of one": {
			node: noFolder, cluster: "maxPods: 160\n", differences: "maxPods 150>160", holds: files{host.KubeletFlagsEnv: `=""`},
		},
		"a folder of the user's": {
			node: files{host.KubeletFlagsEnv: `KUBELET_KUBEADM_ARGS="--config-dir=/etc/own"`, "/etc/own/10.conf": head + "maxPods: 90\n"},
			pool: "maxPods: 160\n", differences: "maxPods 90>160", holds: files{"/etc/own/50-pool.conf": "maxPods: 160"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := start(t, c.node)
			if flags := c.node[host.KubeletFlagsEnv]; flags != "" {
				must(t, n.Host.Remove(host.PoolDropIn))
			}
			if c.release != "" {
				n.Install(c.release)
			}
			plan := n.planRendered(c.cluster, c.pool, Options{})
			expectDifferences(t, plan, c.differences)
			outcome, err := n.run(plan)
			if err != nil || !outcome.ReadBack || n.Restarts() != 1 {
				t.Fatalf("got %+v and %v after %d restarts", outcome, err, n.Restarts())
			}
			for file, text := range c.holds {
				if got := n.files()[file]; !strings.Contains(got, text) {
					t.Errorf("%s lacks %q:\n%s", file, text, got)
				}
			}
			n.expectSettled(c.cluster, c.pool)
		})
	}
}

func TestABundleThatChangesNoValueRestartsNothing(t *testing.T) {
	n := start(t, files{host.PoolDropIn: "# written otherwise\n" + head + "syncFrequency: 120s\nkubeReserved: {}\n"})
	n.expectSettled("", "syncFrequency: 2m\n")

	rolledOut := start(t, files{host.RolloutDropIn: head + "maxPods: 150\n", host.PoolDropIn: head + "maxPods: 140\n"})
	rolledOut.expectSettled("", "maxPods: 150\n")

	imported := start(t, files{host.KubeletFlagsEnv: `KUBELET_KUBEADM_ARGS="--max-pods=150"`})
	imported.expectSettled("", "maxPods: 150\n")

	moved := start(t, files{host.KubeletConfig: head + "maxPods: 150\n"})
	_, err := moved.run(moved.planRendered("", "maxPods: 150\n", Options{}))
	if got := moved.files()[host.PoolDropIn]; err != nil || moved.Restarts() != 0 || got != head+"maxPods: 150\n" {
		t.Errorf("got %v and %q after %d restarts", err, got, moved.Restarts())
	}
}

func TestAFlagThatHidesABundlesChangeIsRefusedOrMoved(t *testing.T) {
	n := start(t, files{extraArgs: "KUBELET_EXTRA_ARGS=--max-pods=90", host.KubeletConfig: head + "maxPods: 150\n"})
	const hides = " kubelet-setting-hidden maxPods: --max-pods in /etc/default/kubelet would hide"
	expectFinding(t, n.planRendered("maxPods: 150\n", "", Options{}).Findings, "warning"+hides)
	expectFinding(t, n.planRendered("maxPods: 160\n", "", Options{}).Findings, "error"+hides)
	_, err := n.run(n.planRendered("maxPods: 160\n", "", Options{MoveFlags: true}))
	must(t, err)
	n.expectRunning("maxPods", "160")
}

func TestABundleThatStopsTheKubeletIsUndone(t *testing.T) {
	n := start(t, files{host.KubeletConfig: head + "maxPods: 150 # by hand\n", host.RolloutDropIn: head + "podsPerCore: 3\n"})
	hosttest.Write(t, n.Host, files{cpuState: "none"})
	n.Behave(kubelettest.Behaviour{Crash: func(settings kubelet.Fields) string {
		return map[kubelet.Value]string{"9": "too many"}[settings["podsPerCore"]]
	}})
	before := n.files()
	_, err := n.run(n.planRendered("", "podsPerCore: 9\ncpuManagerPolicy: static\nkubeReserved: {cpu: 500m}\n", Options{Drained: true}))
	expectError(t, err, "the change is undone")
	n.expectFiles(before)
	n.expectRunning("podsPerCore", "3")
}

func TestTurningAGateOffRestartsTheKubelet(t *testing.T) {
	n := start(t, nil)
	n.apply("featureGates: {KubeletPSI: false}", Options{})
	n.expectRunning("featureGates.KubeletPSI", "false")
}

func TestWhichChangesNeedADrain(t *testing.T) {
	usual, pinning := kubelet.Resolve(nil), kubelet.Resolve(kubelet.Fields{"cpuManagerPolicy": `"static"`})
	for name, want := range map[string][2]bool{
		"cpuManagerPolicy": {true, true}, "memoryManagerPolicy": {true, true}, "cgroupDriver": {true, true},
		"kubeReserved.cpu": {false, true}, "kubeReserved.memory": {false, false}, "maxPods": {false, false},
	} {
		if c := (SettingChange{Name: name}); [2]bool{c.NeedsDrain(usual), c.NeedsDrain(pinning)} != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}
