package e2e

import (
	"errors"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestUpMakesAClusterFromATemplateAndDownDestroysIt(t *testing.T) {
	t.Parallel()
	f := &fleet{ward: ward{Lab: lab.NewWithTemplates(t)}, release: newRelease}
	s := steps{t}
	drafted := s.run("config init drafts the file from an empty folder", func(t *testing.T) {
		// The lab has an endpoint and a pod network of its own, and neither the real kube-vip nor Flannel.
		f.draft(t, "--endpoint "+lab.Endpoint)
		f.edit(t, "network: {plugin: null}")
		f.follow(t, "## 3. Read the plan", "192.0.2.31/24 on k8s", "Nothing was changed.")
		errorIf(t, f.converge(t, "plan").lists(firstMachines...))
		if writes := f.VCenter.Writes(); len(writes) > 0 {
			t.Errorf("vCenter got %v", writes)
		}
	})
	up := s.run("up is killed during a clone, a clone's reply is lost, and each VM is made once", f.upDespiteLostClones, drafted)
	s.run("a stranger's VM and a VM with a volume are refused", f.refuseToDestroy, up)
	s.run("down needs no API server, and keeps the volume", f.down, up)
}

var firstMachines = []string{"vm create cp-1", "vm create w-1", "host prepare cp-1", "host prepare w-1", "node init cp-1", "node join w-1"}

// draft lays the tutorial's draft over the lab's cluster.yaml, which adds its package repository and its settings for a busy machine.
func (f *fleet) draft(t *testing.T, flags string) {
	t.Helper()
	f.edit(t, f.tutorialDraft(t, "### From a template", flags))
}

func (f *fleet) clones() int {
	return len(slices.DeleteFunc(f.VCenter.Writes(), func(w vcsim.Write) bool { return w.Method != "CloneVM_Task" }))
}

// expectVMs wants exactly these in the cluster's folder.
func (f *fleet) expectVMs(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, vm := range f.VCenter.VMs() {
		if path.Dir(vm.Path) == lab.Folder {
			got = append(got, path.Base(vm.Path))
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("the folder has the VMs %q, want %q", got, want)
	}
}

func (f *fleet) upDespiteLostClones(t *testing.T) {
	release := f.VCenter.HoldClones()
	defer release()
	killed := f.Workstation.Start(t, "kubeadm-vsphere", "up", "--yes", "--parallel", "1")
	lab.Eventually(t, "the first clone is under way", func() error {
		if _, exists := f.VCenter.VM(lab.Folder + "/cp-1"); !exists {
			return errors.New("there is no cp-1")
		}
		return nil
	})
	killed.Kill()

	f.VCenter.Inject(vcsim.Faults{Method: "CloneVM_Task", Dropped: 1})
	again := f.Workstation.Start(t, slices.Concat([]string{"kubeadm-vsphere", "--yes"}, tutorialArgs(t, "## 4. Make the cluster"))...)
	again.WaitForOutput(t, "cp-1: cloning")
	release()
	result := again.Wait(t)
	t.Log(result)
	if result.ExitCode != 0 || !strings.Contains(result.Stdout, "and the Nodes are Ready") {
		t.Fatal("up has failed")
	}
	f.expectVMs(t, "cp-1", "w-1")
	if f.clones() != 2 {
		t.Errorf("two VMs took %d clones", f.clones())
	}
	f.useKubeconfig(t)
	f.expectReady(t, "cp-1", "w-1")
	f.expectNothingToDo(t)
	f.follow(t, "## 5. Use it", "INTERNAL-IP", "Cluster lab (v1.34.3) is healthy.")

	for _, node := range f.Nodes() {
		if source := node.Run(t, "cloud-id"); strings.TrimSpace(source) != "vmware" {
			t.Errorf("the datasource of %s is %s", node.Name, source)
		}
	}
	if known := f.Workstation.Sh(t, "cat .ssh/known_hosts 2>/dev/null || true"); known != "" {
		t.Errorf("the host keys were to come from vCenter alone, and known_hosts has\n%s", known)
	}
}

func (f *fleet) refuseToDestroy(t *testing.T) {
	worker := f.Node(t, "w-1")
	// A clone made by hand has all the advanced settings of its source, and an identity of its own.
	source, _ := f.VCenter.VM(worker.Path)
	copied := vcsim.VM{Path: lab.Folder + "/w-2", Host: source.Host, ExtraConfig: source.ExtraConfig, PoweredOff: true}
	fatalIf(t, f.VCenter.AddVM(copied))
	writes := len(f.VCenter.Writes())
	errorIf(t, f.ask(t, "remove", "w-2", "--destroy", "--yes").is([]string{"vm-not-ours w-2"}, "it is a copy"))
	errorIf(t, f.ask(t, "up", "--prune", "--yes").is([]string{"vm-not-ours w-2"}))
	errorIf(t, f.ask(t, "down", "--confirm", "lab").is([]string{"vm-not-ours w-2"}))
	fatalIf(t, f.VCenter.DeleteVM(copied.Path))

	fatalIf(t, f.VCenter.AttachDisk(worker.Path, "data"))
	errorIf(t, f.ask(t, "remove", "w-1", "--destroy", "--yes").is([]string{"remove-unsafe w-1"}, "not made with"))
	errorIf(t, f.ask(t, "replace", "w-1", "--yes").is([]string{"remove-unsafe w-1"}))
	if made := f.VCenter.Writes()[writes:]; len(made) > 0 {
		t.Errorf("vCenter got %v", made)
	}
	f.expectReady(t, "cp-1", "w-1")
}

func (f *fleet) down(t *testing.T) {
	if f.VCenter.DiskHolder("data") == "" {
		fatalIf(t, f.VCenter.AttachDisk(lab.Folder+"/w-1", "data"))
	}
	f.Node(t, "cp-1").Crash(t)
	errorIf(t, f.ask(t, tutorialArgs(t, "## 7. Destroy it")...).is(nil, `"id": "data"`, `"finished": true`))
	f.expectVMs(t)
	if _, exists := f.VCenter.Disk("data"); !exists {
		t.Error("the volume is gone")
	}
}
