//go:build e2efull

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestThreeControlPlanesAreBackedUpAndRestored(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newRelease, "cp-1", "cp-2", "cp-3", "w-1")
	s := steps{t}
	up := s.run("up makes the cluster", func(t *testing.T) {
		f.edit(t, "encryptSecrets: true", "backups: {every: 1m, keep: 2}")
		fatalIf(t, f.converge(t, "up", "--yes").is(nil))
		f.useKubeconfig(t)
	})
	saved := s.run("backup fetches an archive", f.backUp, up)
	s.run("the archive of a cluster with the same name and another CA is refused", f.refuseOtherCluster, saved)
	s.run("so is a survivor of a cluster that has its quorum", func(t *testing.T) {
		f.expectUnchanged(t, func() {
			errorIf(t, f.ask(t, "restore", "--from-node", "cp-1", "--confirm", "lab").is([]string{"restore-unsafe cp-1"}, "quorum"))
		})
	}, saved)
	s.run("the timer keeps two archives, and up changes and removes it", f.changeTimer, up)
	resumed := s.run("all three are restored in place, though restore is killed twice", f.restoreInPlace, saved)
	whole := s.run("one survivor of three is made whole", f.restoreFromSurvivor, resumed)
	s.run("the archive is restored onto a new VM, with a worker that it does not know", f.restoreOntoNewVM, whole)
}

var threeAndOne = []string{"cp-1", "cp-2", "cp-3", "w-1"}

// refuseOtherCluster has a stand-in for that archive made by a control plane that is shown another CA's certificate as its own.
func (f *fleet) refuseOtherCluster(t *testing.T) {
	f.Workstation.WriteFile(t, "other.tar.gz", f.Node(t, "cp-3").Sh(t, `unshare --mount sh -ec '
mount --bind /etc/kubernetes/pki/front-proxy-ca.crt /etc/kubernetes/pki/ca.crt
kubeadm-vsphere host backup --out /root/other.tar.gz >&2'; cat /root/other.tar.gz`))
	f.expectUnchanged(t, func() {
		errorIf(t, f.ask(t, restoreArgs("other.tar.gz")...).is([]string{"wrong-cluster other.tar.gz"}, "another certificate authority"))
	})
}

func (f *fleet) changeTimer(t *testing.T) {
	node := f.Node(t, "cp-1")
	list := func(folder string) []string { return strings.Fields(node.Sh(t, "ls "+folder+" || true")) }
	var seen []string
	lab.Within(t, 5*time.Minute, "the first of three archives is pruned", func() error {
		present := list("/var/lib/kubeadm-vsphere/backups/scheduled")
		seen = slices.Compact(slices.Sorted(slices.Values(append(seen, present...))))
		if len(seen) < 3 || !slices.Equal(present, seen[len(seen)-2:]) {
			return fmt.Errorf("it has %q, of %q", present, seen)
		}
		return nil
	})
	if status := f.Workstation.Try(t, "kubeadm-vsphere", "status"); !strings.Contains(status.Stdout, "ago on cp-3") ||
		strings.Contains(status.Stdout, "backup-stale") {
		t.Error(status)
	}

	updates := []string{"node update cp-1", "node update cp-2", "node update cp-3"}
	for _, name := range threeAndOne[:3] {
		f.Node(t, name).Run(t, "mkdir", "/mnt/backups")
	}
	f.edit(t, "backups: {every: 6h, keep: 2, directory: /mnt/backups}")
	f.up(t, updates...)
	lab.Eventually(t, "an archive is in the new folder", func() error {
		if present := list("/mnt/backups"); len(present) != 1 {
			return fmt.Errorf("it has %q", present)
		}
		return nil
	})

	f.settings = slices.DeleteFunc(f.settings, func(setting string) bool { return strings.HasPrefix(setting, "backups:") })
	f.edit(t)
	f.up(t, updates...)
	units := node.Sh(t, "systemctl list-unit-files --no-legend 'kubeadm-vsphere-backup*' || true")
	if units != "" || len(list("/mnt/backups")) != 1 {
		t.Errorf("the units are %q, and the archives %q", units, list("/mnt/backups"))
	}
}

func (f *fleet) killRestoreAt(t *testing.T, text string, args ...string) {
	t.Helper()
	run := f.Workstation.Start(t, append([]string{"kubeadm-vsphere"}, args...)...)
	run.WaitForOutput(t, text)
	run.Kill()
	t.Logf("restore was killed after:\n%s", run.Output())
}

func (f *fleet) restoreInPlace(t *testing.T) {
	seenRevision := f.Kubectl(t, "get", "secret", "after", "-o", "jsonpath={.metadata.resourceVersion}")
	worker := f.Node(t, "w-1")
	fatalIf(t, f.VCenter.UpdateVM(worker.Path, func(vm *vcsim.VM) { vm.Disks = []string{"made-after-the-backup"} }))
	defer func() { errorIf(t, f.VCenter.UpdateVM(worker.Path, func(vm *vcsim.VM) { vm.Disks = nil })) }()

	f.killRestoreAt(t, "cp-1: stopping the control plane", restoreArgs(archiveFile)...)
	if v := f.ask(t, "up", "--yes"); v.ExitCode != 1 || !strings.Contains(v.Stdout, "restore-unfinished") {
		t.Error(v.Result)
	}
	f.killRestoreAt(t, "cp-2: join: Run kubeadm join", restoreArgs(archiveFile)...)
	r := f.restoreArchive(t)
	errorIf(t, r.is(nil, "volume-mismatch", "made-after-the-backup"))
	if !r.Resumed {
		t.Error("it has started over")
	}
	f.expectRestored(t, threeAndOne...)
	f.expectMembers(t, 3)
	for _, name := range threeAndOne[:3] {
		errorIf(t, exists(t, f.Node(t, name), r.Kept[name]+"/etcd-member/snap/db"))
		errorIf(t, exists(t, f.Node(t, name), r.Kept[name]+"/files/etc/kubernetes/pki/apiserver.key"))
	}
	if answer := f.etcdctl(t, "get", "/registry/health", "--rev="+seenRevision); !strings.Contains(answer, "has been compacted") {
		t.Errorf("a revision from after the backup gives %q", answer)
	}
}

func (f *fleet) expectMembers(t *testing.T, count int) {
	t.Helper()
	if health := f.etcdctl(t, "endpoint", "health", "--cluster"); strings.Count(health, "is healthy") != count {
		t.Errorf("want %d healthy members:\n%s", count, health)
	}
}

func (f *fleet) restoreFromSurvivor(t *testing.T) {
	args := []string{"restore", "--from-node", "cp-1", "--confirm", "lab"}
	f.Kubectl(t, "create", "configmap", "in-no-archive")
	f.Node(t, "cp-2").Wipe(t)
	third := f.Node(t, "cp-3")
	third.Run(t, "systemctl", "stop", "ssh")
	errorIf(t, f.ask(t, args...).is([]string{"host-unreachable cp-3", "restore-unsafe cp-3"}))
	third.PowerOff(t)

	f.killRestoreAt(t, "cp-1: restoring etcd's data", args...)
	errorIf(t, f.restore(t, args...).is(nil, "old-member-left"))
	f.Kubectl(t, "get", "configmap", "in-no-archive")
	f.expectMembers(t, 2)
	f.expectReady(t, "cp-1", "cp-2", "w-1")

	third.Wipe(t)
	f.up(t, "host prepare cp-3", "node join cp-3")
	f.expectMembers(t, 3)
	f.expectRestored(t, threeAndOne...)
}

func (f *fleet) restoreOntoNewVM(t *testing.T) {
	f.BootSpec(t, lab.NodeSpec{Name: "w-2", Bare: true})
	fatalIf(t, f.converge(t, "up", "--yes").is(nil))
	for _, name := range threeAndOne[:3] {
		f.Node(t, name).Destroy(t)
	}
	f.Workstation.Run(t, "ssh-keygen", "-R", "cp-1")
	replacement := f.BootSpec(t, lab.NodeSpec{Name: "cp-1", Bare: true, NoNamesakes: true})
	f.SetDNS(t, lab.EndpointName, replacement.IP)
	errorIf(t, f.restoreArchive(t).is(nil, "You vouch that the earlier VMs of"))
	f.expectRestored(t, "cp-1", "w-1", "w-2")
	f.expectMembers(t, 1)
}
