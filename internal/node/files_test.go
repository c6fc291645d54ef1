package node

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
)

var (
	oldBundle = map[string][]byte{
		"join.yaml": []byte("old"), "kubelet.conf.d/50-pool.conf": []byte("same"), "patches/gone.yaml": []byte("old"),
	}
	newBundle = map[string][]byte{"join.yaml": []byte("new"), "kubelet.conf.d/50-pool.conf": []byte("same"), "upgrade.yaml": []byte("new")}

	oldFolder = map[string]string{
		host.NodeDir + "/join.yaml": "old", host.PoolDropIn: "same", host.PatchesDir + "/gone.yaml": "old",
		host.LocalDropIn: "local", host.PatchesDir + "/mine.yaml": "local",
	}
	newFolder = map[string]string{
		host.NodeDir + "/join.yaml": "new", host.PoolDropIn: "same", host.UpgradeConfig: "new",
		host.LocalDropIn: "local", host.PatchesDir + "/mine.yaml": "local",
	}
)

func withOldBundle(t *testing.T) *host.Host {
	t.Helper()
	h, _ := hosttest.New(t, map[string]string{host.LocalDropIn: "local", host.PatchesDir + "/mine.yaml": "local"})
	_, err := WriteFiles(h, oldBundle)
	must(t, err)
	return h
}

func TestOnlyABundlesOwnFilesAreReplaced(t *testing.T) {
	h := withOldBundle(t)
	for _, want := range [][]string{{"join.yaml", "patches/gone.yaml", "upgrade.yaml"}, nil} {
		changed, err := WriteFiles(h, newBundle)
		must(t, err)
		if diff := cmp.Diff(newFolder, hosttest.Files(t, h, host.KubernetesDir)); diff != "" || !slices.Equal(changed, want) {
			t.Errorf("changed %v, want %v\n%s", changed, want, diff)
		}
	}
}

func TestAFailureAtAnyWriteLeavesTheOldFilesOrTheNew(t *testing.T) {
	var sawOld, sawNew bool
	for failing := 1; ; failing++ {
		h, steps := withOldBundle(t), 0
		oldOrNew := func(when string) {
			folder := hosttest.Files(t, h, host.NodeDir)
			isOld, isNew := maps.Equal(folder, oldFolder), maps.Equal(folder, newFolder)
			sawOld, sawNew = sawOld || isOld, sawNew || isNew
			if !isOld && !isNew {
				t.Errorf("%s the node has %v", when, folder)
			}
		}
		h.Gate.Before = func(step string) error {
			oldOrNew(fmt.Sprintf("killed before %q,", step))
			steps++
			if steps >= failing {
				return syscall.ENOSPC
			}
			return nil
		}
		if _, err := WriteFiles(h, newBundle); err == nil {
			if steps >= failing {
				t.Errorf("the failure of step %d was not reported", failing)
			}
			break
		}
		oldOrNew(fmt.Sprintf("after step %d failed,", failing))

		// Whichever bundle comes next, nothing of the other one stays.
		h.Gate.Before = nil
		next, want := oldBundle, oldFolder
		for range 2 {
			_, err := WriteFiles(h, next)
			must(t, err)
			if diff := cmp.Diff(want, hosttest.Files(t, h, host.KubernetesDir)); diff != "" {
				t.Errorf("a run after step %d failed:\n%s", failing, diff)
			}
			next, want = newBundle, newFolder
		}
	}
	if !sawOld || !sawNew {
		t.Error("no failure was injected on one side of the exchange")
	}
}

func TestKubeVIPUsesSuperAdminDuringInitOnly(t *testing.T) {
	for endpoint, iface := range map[string]string{"192.0.2.100:6443": "eth0", "[2001:db8::100]:6443": "eth1"} {
		cp := freshVM(t, nodetest.DualStack(t, func(c *bootstrap.Cluster) {
			c.ControlPlane = bootstrap.ControlPlane{Endpoint: endpoint, KubeVIP: true}
		}), "cp-1")
		for _, step := range []struct{ duringInit, changes bool }{{true, true}, {false, true}, {false, false}} {
			changed, err := cp.InstallKubeVIP(step.duringInit)
			must(t, err)
			pod := hosttest.Files(t, cp.Host, host.ManifestsDir)[host.KubeVIPManifest]
			if changed != step.changes || strings.Contains(pod, "super-admin.conf") != step.duringInit ||
				!strings.Contains(pod, "value: "+iface+"\n") {
				t.Errorf("%s, %+v: changed is %v, and the pod, wanted on %s:\n%s", endpoint, step, changed, iface, pod)
			}
		}
	}
}

func TestAWorkerGetsNoKubeVIP(t *testing.T) {
	worker := freshVM(t, nodetest.DualStack(t, func(c *bootstrap.Cluster) {
		c.ControlPlane = bootstrap.ControlPlane{Endpoint: "192.0.2.100:6443", KubeVIP: true}
	}), "w-1")
	if changed, err := worker.InstallKubeVIP(false); changed || err != nil || worker.Host.Exists(host.ManifestsDir) {
		t.Errorf("changed is %v, and the error %v", changed, err)
	}
}
