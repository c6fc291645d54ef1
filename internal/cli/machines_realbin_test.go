//go:build realbin

package cli

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

var madeVMs = []string{"cp-1 192.0.2.11", "w-1 192.0.2.21", "w-2 192.0.2.22"}

func TestAnEmptyFolderIsPlannedWhole(t *testing.T) {
	s := newMachineSite(t)
	t.Setenv("KUBECONFIG", os.DevNull)
	s.setWorkers(2, 1)
	s.edit("count: 1 # control", "count: 3 # control")
	s.expectPlan("plan",
		"vm create cp-1", "vm create cp-2", "vm create cp-3", "vm create w-1", "vm update kubeadm-vsphere-prod-control-planes",
		"host prepare cp-1", "host prepare cp-2", "host prepare cp-3", "host prepare w-1",
		"node init cp-1", "node join cp-2", "node join cp-3", "node join w-1")
	if s.asked.Load() {
		t.Error("a node that does not exist was asked")
	}

	// What only the whole plan shows is found before the first clone too.
	s.edit("pools:", "zones: {regionCategory: region, zoneCategory: zone}\npools:")
	s.refuses("up --yes", "zone-missing")
	s.edit("zones: {regionCategory: region, zoneCategory: zone}\n", "")
	must(t, os.Remove("id"))
	s.run("", "plan").expect(t, exitFine, "ssh.identityFile cannot be used")
	s.run("", "up --yes").expect(t, exitUnfinished, "ssh.identityFile cannot be used")
	s.expectVMs()
}

func TestAMistypedNameGetsTheChoices(t *testing.T) {
	s := newMachineSite(t)
	for _, typo := range []struct{ right, wrong, fix string }{
		{"templates/old", "templates/odl", "correct machines.template; this account sees /dc1/vm/templates/old\n"},
		{"name: k8s", "name: k9s", "correct its name under machines.networks; this account sees k8s"},
		{"/dc1/host/a", "/dc1/host/b", "correct machines.placement; this account sees /dc1/host/a"},
		{"datastore: shared", "datastore: shard", "correct machines.placement; this account sees shared\n"},
		{"datastore: shared", "host: esx, datastore: shared", "correct machines.placement; this account sees esx-0, esx-1, esx-2\n"},
	} {
		s.edit(typo.right, typo.wrong)
		s.run("", "plan").expect(t, exitFindings, typo.fix)
		s.edit(typo.wrong, typo.right)
	}
}

func TestRestoreWithoutVMsAsksForBareOnes(t *testing.T) {
	newMachineSite(t).refuses("restore --from-node cp-1 --confirm prod", "no-control-plane", "`kubeadm-vsphere up --vms-only`")
}

func TestDownSaysWhenItKeepsNoDisk(t *testing.T) {
	s := newMachineSite(t)
	s.run("", "up --yes --vms-only").expect(t, exitFine)
	s.run("", "down --confirm prod").expect(t, exitFine, "no disk of theirs is kept")
	s.expectVMs()
}

func TestAPoolGrowsWithOneQuestionAndShrinksOnlyWithPrune(t *testing.T) {
	s := newMachineSite(t, "cp-1")
	s.run("n\n", "up").expect(t, exitUnfinished, "192.0.2.22/24 on k8s", "<the UUID of w-2>", "not confirmed")
	s.expectVMs("cp-1 192.0.2.11")
	s.run("y\n", "up --parallel 1").expect(t, exitFine)
	s.expectRan(t, "w-1 host prepare", "w-2 host prepare", "w-1 join", "w-2 join")
	s.expectVMs(madeVMs...)
	s.run("", "plan --exit-code").expect(t, exitFine, "The cluster is up to date.")

	s.setWorkers(2, 1)
	s.expectPlan("plan", "node remove w-2", "vm destroy w-2")
	s.run("", "plan").expect(t, exitFine, "only `up --prune` removes it", "only `up --prune` destroys it")
	kept := s.run("", "up --yes")
	kept.expect(t, exitFine, "drift  w-2\n  is a VM beyond its pool's count", "up --prune")
	kept.expectNot(t, "is a Node whose VM is in no pool")
	s.expectVMs(madeVMs...)
	pruned := s.run("", "up --yes --prune")
	pruned.expect(t, exitFine, "w-2: is removed, and its VM is destroyed")
	pruned.expectNot(t, "only `up --prune`")
	pruned.expectNot(t, ", and ask")
	pruned.expectNot(t, "etcd member")
	s.expectVMs(madeVMs[:2]...)
	s.run("", "plan --exit-code").expect(t, exitFine, "The cluster is up to date.")
}

func TestACloneThatIsCutOffEndsAsOneVM(t *testing.T) {
	s := newMachineSite(t, "cp-1")
	s.setWorkers(2, 1)
	release := s.vcenter.HoldClones()
	s.interruptAtClone("w-1", "up --yes")
	s.expectPlan("plan", "vm create w-1", "host prepare w-1", "node join w-1")
	s.refuses("down --confirm prod", "is still being cloned")
	release()
	s.run("", "up --yes").expect(t, exitFine)

	s.setWorkers(1, 2)
	s.vcenter.Inject(vcsim.Faults{Method: "CloneVM_Task", Dropped: 1})
	s.run("", "up --yes").expect(t, exitFine)
	s.expectVMs(madeVMs...)
	clones := slices.DeleteFunc(s.vcenter.Writes(), func(w vcsim.Write) bool { return w.Method != "CloneVM_Task" })
	if len(clones) != 2 {
		t.Errorf("two VMs took %d clones", len(clones))
	}
}

func TestAWorkerThatDoesNotStartStopsNoOtherAndIsResumed(t *testing.T) {
	s := newMachineSite(t, "cp-1")
	guests := s.guests
	s.vcenter.OnPower(func(server *vcsim.Server, event vcsim.Event, vm vcsim.VM) error {
		if strings.HasSuffix(vm.Path, "/w-1") {
			return errors.New("no room on the host")
		}
		return guests(server, event, vm)
	})
	s.run("", "up --yes").expect(t, exitFindings, "node-failed  w-1", "no room on the host")
	s.expectRan(t, "w-2 host prepare", "w-2 join")

	s.vcenter.OnPower(guests)
	must(t, s.vcenter.PowerOff("/dc1/vm/prod/w-1"))
	s.run("", "up --yes").expect(t, exitFine, "resumed")
	s.expectRan(t, "w-1 host prepare", "w-1 join")
	s.expectVMs(madeVMs...)
}

func TestReplaceMakesWhatPlanOnlyReports(t *testing.T) {
	s := newMadeSite(t)
	s.edit("/dc1/vm/templates/old # workers", "library:images/none")
	s.refuses("plan", "template-not-found")
	s.run("", "up --yes --ignore-checks template-not-found").expect(t, exitFine)
	s.refuses("replace w-2 --yes --ignore-checks template-not-found", "template-not-found")
	s.edit("images/none", "images/new")
	s.run("", "plan --exit-code").expect(t, exitFine, "vm-outdated  w-1", "replace w-2", "apart from what the findings name")
	s.refuses("replace cp-1 --yes", "etcd-quorum")
	s.run("", "replace w-9 --yes").expect(t, exitWrongInput, `"w-9"`)
	s.edit(newRelease, "v1.34.4")
	s.refuses("replace w-2 --yes", "change-pending", "node upgrade cp-1")
	s.edit("v1.34.4", newRelease)

	old := s.uuid("w-2")
	s.expectPlan("replace w-2 --dry-run", "node remove w-2", "vm destroy w-2", "vm create w-2", "host prepare w-2", "node join w-2")
	s.run("y\n", "replace w-2").expect(t, exitFine, "Cluster prod at ")
	s.expectVMs(madeVMs...)
	if now := s.uuid("w-2"); now == old || s.node("w-2").Spec.ProviderID != "vsphere://"+now {
		t.Errorf("the VM was %s and is %s, and the Node has %s", old, now, s.node("w-2").Spec.ProviderID)
	}
	if printed := s.run("", "plan --exit-code"); printed.exit != exitFine || strings.Contains(printed.stdout, "vm-outdated  w-2") {
		t.Errorf("got %+v", printed)
	}
}

func TestSomebodyElsesVMIsNeverChanged(t *testing.T) {
	s := newMachineSite(t, "cp-1", "w-1")
	s.setWorkers(2, 0)
	for _, args := range []string{"plan", "up --yes --prune", "replace w-1 --yes", "remove w-1 --destroy --yes", "down --confirm prod"} {
		s.refuses(args, "vm-not-ours  w-1", "this tool did not make it")
	}
	s.refuses("remove w-1 --destroy --yes --ignore-checks vm-not-ours", "vm-not-ours")
	s.run("", "up --yes --prune --ignore-checks vm-not-ours").expect(t, exitFine)
	s.run("", "down --confirm prod --ignore-checks vm-not-ours").expect(t, exitFine, "hold no VM that this tool has made")
	if writes := s.vcenter.Writes(); len(writes) > 0 || s.node("w-1").Spec.Unschedulable {
		t.Errorf("w-1 is cordoned, or vCenter got %v", writes)
	}
}

func TestNoDiskGoesWithAVM(t *testing.T) {
	s := newMadeSite(t)
	must(t, s.vcenter.AttachDisk("/dc1/vm/prod/w-2", "volume-1"))
	s.refuses("remove w-2 --destroy --yes", "remove-unsafe  w-2", "not made with")
	s.refuses("replace w-2 --yes", "remove-unsafe  w-2")
	s.setWorkers(2, 1)
	s.run("", "up --yes --prune").expect(t, exitFindings, "remove-unsafe  w-2")
	s.expectVMs(madeVMs...)

	s.expectPlan("remove w-1 --destroy --dry-run")
	s.run("", "remove w-1 --destroy --yes").expect(t, exitFine, "VM /dc1/vm/prod/w-1 is destroyed", "[etcd] not needed")

	t.Setenv("KUBECONFIG", os.DevNull)
	s.silent = []string{"cp-1", "w-2"}
	s.refuses("down --confirm staging", "wrong-cluster")
	s.expectPlan("down --dry-run", "vm destroy cp-1", "vm destroy w-2")
	s.run("y\n", "down --yes -o json").expectObject(t, exitUnfinished)
	s.expectVMs("cp-1 192.0.2.11", "w-2 192.0.2.22")
	s.run("prod\n", "down").expect(t, exitFine, "These disks are kept", "volume-1")
	s.expectVMs()
	if _, exists := s.vcenter.Disk("volume-1"); !exists {
		t.Error("the volume is gone")
	}
}

func TestUpPowersOnNoNodeThatIsOutOfServiceWithAVolume(t *testing.T) {
	s := newMadeSite(t)
	must(t, s.vcenter.AttachDisk("/dc1/vm/prod/w-2", "volume-1"))
	s.editNode("w-2", func(object *corev1.Node) {
		object.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute}}
	})
	for _, name := range []string{"cp-1", "w-1", "w-2"} {
		s.powerOff(name)
	}
	s.expectPlan("plan", "vm power-on cp-1", "vm power-on w-1", "vm power-on w-2")
	s.run("y\n", "up").expect(t, exitFindings, "power-on-unsafe  w-2")
	s.expectVMs("cp-1 192.0.2.11", "w-1 192.0.2.21", "w-2 off")

	must(t, s.vcenter.DetachDisk("/dc1/vm/prod/w-2", "volume-1"))
	s.run("", "up --yes").expect(t, exitFine, "recover --undo w-2")
	s.expectVMs(madeVMs...)
}

func TestNoSecondClusterIsStartedBesideVMsThatHaveLeftTheFile(t *testing.T) {
	s := newMadeSite(t)
	t.Setenv("KUBECONFIG", os.DevNull)
	s.edit("cp-*", "master-*")
	s.edit("w-*", "node-*")
	s.refuses("up --yes --prune", "cluster-exists  prod", "/dc1/vm/prod/cp-1")

	s.edit("master-*", "cp-*")
	s.edit("folders: [/dc1/vm/prod]", "folders: [/dc1/vm/templates]")
	s.refuses("up --yes", "cluster-exists  prod", "/dc1/vm/prod/cp-1")
	s.run("", "down --confirm prod").expect(t, exitFine, "drift  /dc1/vm/prod/w-2", "outside the cluster's folders")
}

func TestAReplacementThatNeverStartsCanBeGivenUp(t *testing.T) {
	s := newMadeSite(t)
	s.vcenter.OnPower(func(server *vcsim.Server, event vcsim.Event, vm vcsim.VM) error {
		if event == vcsim.PoweredOn {
			return errors.New("no room on the host")
		}
		return s.guests(server, event, vm)
	})
	s.run("", "replace w-2 --yes").expect(t, exitFindings, "no room on the host")
	s.api.Put(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: vsphere-nodes, namespace: kubeadm-vsphere},
  data: {w-2: "vsphere://42000000-0000-0000-0000-000000000099"}}`,
		// Without a Node, remove would look for a member of etcd, which the stand-in lacks.
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system}, data: {ClusterConfiguration:
  "{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, etcd: {external: {endpoints: ['https://192.0.2.5:2379']}}}"}}`)
	s.run("", "remove w-2 --destroy --yes").expect(t, exitFine, "is destroyed")
	s.expectVMs(madeVMs[:2]...)
}

func TestReplaceTakesNoWorkingNodeWhileAnotherIsAway(t *testing.T) {
	s := newMadeSite(t)
	s.silent = []string{"w-1"}
	s.refuses("replace w-2 --yes", "node-unready  w-2", "do not answer: w-1")
}

func TestPruneWaitsUntilExpiredCertificatesAreRenewed(t *testing.T) {
	s := newMadeSite(t)
	s.expire(365*day, "w-1", "w-2")
	s.expire(-day, "cp-1")
	s.refuseEveryone()
	s.setWorkers(2, 1)
	s.run("y\ny\n", "up --prune --context stand-in").expect(t, exitFine, "w-2: is removed, and its VM is destroyed")
	s.expectVMs(madeVMs[:2]...)
}

func TestTheAddressOfANodeThatIsOffIsNotGivenOut(t *testing.T) {
	s := newMachineSite(t, "cp-1", "w-1")
	s.edit("192.0.2.21-192.0.2.40", "192.0.2.12-192.0.2.40")
	must(t, s.vcenter.UpdateVM("/dc1/vm/prod/w-1", func(vm *vcsim.VM) { vm.PoweredOff, vm.NICs = true, vcsim.On("k8s") }))
	s.run("", "plan").expect(t, exitFine, "192.0.2.13/24 on k8s")
	s.run("", "up --yes --vms-only").expect(t, exitFine)
	s.expectVMs("cp-1 192.0.2.11", "w-1 off", "w-2 192.0.2.13")
}

// releasing answers yes, and lets the clones end that are under way.
type releasing func()

func (release releasing) Read(answer []byte) (int, error) {
	release()
	return copy(answer, "y\n"), nil
}

func TestTheAddressOfACloneUnderWayIsNotGivenOutAgain(t *testing.T) {
	s := newMachineSite(t, "cp-1")
	s.edit("192.0.2.11-192.0.2.19", "192.0.2.21-192.0.2.40")
	s.setWorkers(2, 1)
	release := s.vcenter.HoldClones()
	s.interruptAtClone("w-1", "up --yes --vms-only")
	s.edit("count: 1 # control", "count: 2 # control")
	var printed strings.Builder
	exit := Run(t.Context(), Streams{In: releasing(release), Out: &printed, Err: &printed}, strings.Fields("up --vms-only"))
	outcome{exit: exit, stdout: printed.String()}.expect(t, exitUnfinished, "w-1: an earlier run has cloned it with other addresses")
	s.run("", "up --yes --vms-only").expect(t, exitFine)
	s.expectVMs("cp-1 192.0.2.11", "cp-2 192.0.2.22", "w-1 192.0.2.21")
}

func TestARemovedNodeIsNotPoweredOn(t *testing.T) {
	s := newMadeSite(t)
	s.run("", "remove w-2 --yes").expect(t, exitFine)
	s.powerOff("w-2")
	s.run("", "up --yes").expect(t, exitFindings, "power-on-unsafe  w-2", "remove w-2 --destroy")
	s.expectVMs("cp-1 192.0.2.11", "w-1 192.0.2.21", "w-2 off")
}

func TestARuleThatCannotBeRemovedKeepsNoVM(t *testing.T) {
	s := newMachineSite(t)
	t.Setenv("KUBECONFIG", os.DevNull)
	s.edit("count: 1 # control", "count: 3 # control")
	s.run("", "up --yes --vms-only").expect(t, exitFine)
	s.vcenter.Inject(vcsim.Faults{Method: "ReconfigureComputeResource_Task", Reply: &vcsim.Reply{Status: http.StatusForbidden}})
	s.run("", "down --confirm prod").expect(t, exitFine, "anti-affinity-off  /dc1/host/a", "was not removed")
	s.expectVMs()
}
